// A model's own columns, in tables of rows.

import { h } from "../dom.js";
import { cell, date } from "../format.js";

export const MOST_COLUMNS = 24;
const LONGEST_VALUE = 60;

const STYLES = { numeric: "number", text: "prose", categorical: "", datetime: "" };

const typeOf = ({ features }, name) =>
  features.find((feature) => feature.name === name)?.type ?? "numeric";

/** A value of one of the model's columns, as people read it. */
const valueText = (model, name, value) =>
  typeOf(model, name) === "datetime" ? date(value) : cell(value);

/** A column with its value, as a reason names them. */
export function columnWithValue(model, name, value) {
  if (value == null) return `${name} is missing`;
  const text = valueText(model, name, value);
  return `${name} = ${text.length > LONGEST_VALUE ? `${text.slice(0, LONGEST_VALUE)}…` : text}`;
}

/** As many as a table can show. Of a sparse block only the important ones have names. */
export function columnsByImportance({ features, importance }) {
  const names = new Set([...features.map(({ name }) => name), ...Object.keys(importance)]);
  const byImportance = (a, b) => (importance[b] ?? 0) - (importance[a] ?? 0);
  return [...names].sort(byImportance).slice(0, MOST_COLUMNS);
}

/** For `table`. `rowOf` gives an item's values by column. */
export function valueColumn(model, name, rowOf) {
  const text = (item) => valueText(model, name, rowOf(item)?.[name]);
  return {
    title: name,
    cell: (item) => h("span", { title: text(item) }, text(item)),
    style: STYLES[typeOf(model, name)],
  };
}
