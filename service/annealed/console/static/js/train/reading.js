// How a file is read: what the server worked out, and a way to overrule it.

import { h } from "../dom.js";
import { words } from "../format.js";
import { field } from "../forms.js";
import { amount, choice, line, named, shaped } from "../inputs.js";
import { facts } from "../widgets.js";
import { LABELS } from "../wording.js";

const yesOrNo = (yes) => [
  [true, yes],
  [false, "is data"],
];

// The options that have a few values, and the words for each.
const CHOICES = {
  decimal: [
    [".", "point: 1.5"],
    [",", "comma: 1,5"],
  ],
  date_order: [
    ["dmy", "day first"],
    ["mdy", "month first"],
    ["ymd", "year first"],
  ],
  header: yesOrNo("names the columns"),
  delimiter: [
    [",", "comma"],
    [";", "semicolon"],
    ["\t", "tab"],
    ["|", "bar"],
    [" ", "spaces"],
  ],
  totals_row: yesOrNo("holds totals"),
  units_row: yesOrNo("holds units"),
  quote: [
    ['"', "double"],
    ["'", "single"],
    ["", "none"],
  ],
  format: named(["csv", "workbook", "parquet", "json", "arff", "libsvm", "lvq"]),
};

const wordList = () =>
  shaped(
    line({ placeholder: "such as -999; none" }),
    (text) => text.split(";").map((word) => word.trim()),
    (list) => list.join("; "),
  );

const TYPED = {
  missing: wordList,
  sheet: () => line({ placeholder: "automatic" }),
  skip_rows: () => amount({ min: 0, max: 10_000, step: 1, placeholder: "automatic" }),
  encoding: () => line({ placeholder: "automatic" }),
};

/** The options that apply to stored cells. The others need the file itself. */
export const CELL_OPTIONS = ["decimal", "date_order", "missing"];
const FILE_OPTIONS = [
  "header",
  "delimiter",
  "sheet",
  "skip_rows",
  "totals_row",
  "units_row",
  "encoding",
  "quote",
  "format",
];

function spelt(name, value) {
  if (Array.isArray(value)) return value.join("; ");
  if (typeof value === "object")
    return Object.entries(value)
      .map(([column, own]) => `${spelt(name, own)} in ${column}`)
      .join(", ");
  const said = CHOICES[name]?.find(([own]) => own === value)?.[1];
  return said ?? { true: "yes", false: "no" }[value] ?? String(value);
}

export const readingFacts = (readAs) =>
  facts(
    Object.entries(readAs)
      .filter(([name, value]) => value != null && spelt(name, value))
      .map(([name, value]) => [LABELS[`options.${name}`] ?? words(name), spelt(name, value)]),
  );

/** Fields whose `read` gives the `options` of a dataset, and whose `write` takes them. */
export function readingFields(names = [...CELL_OPTIONS, ...FILE_OPTIONS]) {
  const controls = names.map((name) => {
    const control = TYPED[name]?.() ?? choice([[undefined, "automatic"], ...CHOICES[name]]);
    return [name, Object.assign(control, { name: `options.${name}` })];
  });
  const fields = controls.map(([, control]) => field(LABELS[control.name], control));
  return Object.assign(h("div.fields", fields), {
    read: () => Object.fromEntries(controls.map(([name, control]) => [name, control.read()])),
    write: (options) => controls.forEach(([name, control]) => control.write(options[name])),
  });
}

/** The same, folded away. */
export function readingOptions() {
  const fields = readingFields();
  const element = h("details", h("summary", "Reading options"), fields);
  return Object.assign(element, { read: fields.read, reset: () => fields.write({}) });
}
