// The fields of one row. Each can `write` its part of a row, and `read` it as [name, value] pairs.

import { h } from "../dom.js";
import { field } from "../forms.js";
import { suggest } from "../inputs.js";
import { wrappable } from "../widgets.js";

const MOST_IN_VIEW = 16; // More fields scroll, so the important ones come first.
const PLAIN_NUMBER = /^-?\d+(\.\d+)?(e[+-]?\d+)?$/;

/** Anything less plain goes as text, for the server to read as it read the training file. */
const numberIfPlain = (text) =>
  PLAIN_NUMBER.test(text) && Number.isFinite(Number(text)) ? Number(text) : text;

/** Midnight in UTC is what a day alone means. */
const plainDate = (text) => text?.replace(/T00:00:00Z$/, "");

function namedInput({ name, type }, schema) {
  const categories = type === "categorical" ? (schema.properties[name]?.examples ?? []) : [];
  const tag = type === "text" ? "textarea" : "input";
  const control = h(tag, { placeholder: "missing", autocomplete: "off" });
  const suggestions = categories.length > 0 && suggest(control, categories);
  return {
    element: [field(wrappable(name), control), suggestions],
    write: (row) =>
      (control.value = (type === "datetime" ? plainDate(row[name]) : row[name]) ?? ""),
    read() {
      const text = control.value.trim() || null;
      return [[name, type === "numeric" ? numberIfPlain(text) : text]];
    },
  };
}

function sparseInput({ sparse_features: { first, last } }) {
  const control = h("textarea.code", { rows: 4 });
  const isSparse = ([name]) => name.replace(/\d+$/, "") === first.replace(/\d+$/, "");
  return {
    element: field(
      `${first} to ${last}`,
      control,
      `Pairs such as ${first}=1. A column that is left out is zero.`,
    ),
    write: (row) =>
      (control.value = Object.entries(row)
        .filter(isSparse)
        .map((pair) => pair.join("="))
        .join(" ")),
    read: () =>
      (control.value.match(/\S+/g) ?? [])
        .map((pair) => pair.split("="))
        .map(([name, text = ""]) => [name, numberIfPlain(text)]),
  };
}

export function rowInputs(model, schema) {
  const { features, importance } = model;
  const byImportance = (a, b) => (importance[b.name] ?? 0) - (importance[a.name] ?? 0);
  const ordered = features.length > MOST_IN_VIEW ? features.toSorted(byImportance) : features;
  const named = ordered.map((feature) => namedInput(feature, schema));
  return model.sparse_features ? [...named, sparseInput(model)] : named;
}
