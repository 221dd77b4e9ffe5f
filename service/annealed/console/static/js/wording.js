// The server's refusals and warnings name the fields of the API. Here they get the console's words.

/** What the pages call each field of a request. */
export const LABELS = {
  target: "Column to predict",
  positive_class: "Class to find",
  decision: "Goal",
  "decision.goal": "Goal",
  "decision.threshold": "Threshold",
  "decision.costs": "Costs of errors",
  time_limit_s: "Time limit in seconds",
  "algorithm.max_bytes": "Size limit in kB",
  costs: "Costs of errors",
  class_weight: "Class weights",
  weight_column: "Row weights",
  optimize: "Aim for",
  "validation.method": "Hold out",
  "validation.fraction": "Percent held out",
  "validation.folds": "Number of folds",
  "validation.dataset_id": "Dataset to validate on",
  "validation.group_by": "Keep rows together by",
  "validation.order_by": "Hold out the latest by",
  segment_by: "Segments",
  "features.include": "Use",
  "features.exclude": "Use",
  "features.types": "Type",
  "features.monotone": "Monotone columns",
  "features.encoders": "Text encoders",
  "labels.case": "Labels such as Yes and yes",
  "labels.missing": "Labels such as NA",
  model_name: "Model name",
  "algorithm.kind": "Method",
  "algorithm.export": "Must export as",
  seed: "Seed",
  "options.decimal": "Decimal mark",
  "options.date_order": "Dates",
  "options.missing": "Words for a missing value",
  "options.types": "Type",
  "options.format": "Format",
  "options.header": "First row",
  "options.delimiter": "Delimiter",
  "options.quote": "Quotes",
  "options.sheet": "Sheet",
  "options.skip_rows": "Rows above the table",
  "options.totals_row": "Last row",
  "options.units_row": "Row below the names",
  "options.encoding": "Encoding",
  absent: "A column that some lack",
  expires_at: "Expires",
};

// Advice that is written as JSON or as a call, and what to do on a page instead. `{name}` is a field.
const ADVICE = [
  [/Give "labels": \{"case".*/, "Say which under {labels.case}."],
  [/Give "labels": \{"missing".*/, "Say which under {labels.missing}."],
  [/train with "labels": \{"missing": \[\]\}/, "train with {labels.missing} as classes"],
  [/To leave those cells empty, say "absent".*/, "To leave those cells empty, change {absent}."],
  [/ It goes with an upload, or with a concat of this one dataset\./, ""],
  [/make the target categorical in features\.types/, "set its {features.types} to category"],
  [/features\.include keeps them/, "Tick them under “Columns” to keep them"],
  [/leave it out with features\.exclude/, "untick it under “Columns”"],
  [/No model fits max_bytes of ([\d,]+)/, "No model fits in $1 bytes"],
  [/a time_limit_s of about ([\d,]+)/, "a time limit of about $1 seconds"],
  [/ Give an id, a name, name@VERSION or name@ALIAS\./, ""],
  [/The body is larger than this route's/, "It is larger than the server's limit of"],
  [/The job [0-9a-f]{32} needs [0-9a-f]{32}/, "A job that has not ended needs it"],
  [/the model [0-9a-f]{32}/, "a model"],
  [/ \([0-9a-f]{32}\)|, such as [0-9a-f]{32}/g, ""],
  [/\b(?:Input|String) should/g, "It should"],
  [/\b([Gg])ive (?=the option)/g, (_, initial) => (initial === "G" ? "Set " : "set ")],
  [/\b[Tt]he option "?(\w+)"?(?:: (?:(?:"[^"]*"|true|false)(?:, | or )?)+)?/g, "{options.$1}"],
];

// Users' own names and values come in single quotes, and stay as they are.
const QUOTED = /((?<!\w)'(?:[^'\\]|\\.)*'(?!\w))/;
const PATTERN = /String should match pattern '.*?'(?=; |$)/g;
// A field is known by a dot or an underscore in its name, by braces, or by opening a complaint.
const FIELD = /\{([a-z_.]+)\}|(?<=^|; )([a-z][\w.]*)(?=: | names )|\b([a-z]+(?:[._][a-z]+)+)\b/g;

/** The field that `name` is, is a part of, or is short for, as `max_bytes` is. */
function fieldOf(name, labels) {
  const fields = Object.keys(labels);
  return (
    fields.find((field) => field === name) ??
    fields.findLast((field) => name.startsWith(`${field}.`)) ??
    fields.find((field) => field.endsWith(`.${name}`))
  );
}

/** A message of the server's as {text, fields}: in the pages' words, and which fields it names. */
export function reword(detail, ownLabels = {}) {
  const labels = { ...LABELS, ...ownLabels };
  const fields = [];
  const label = (whole, ...names) => {
    const name = names.slice(0, 3).find(Boolean);
    const field = fieldOf(name, labels);
    if (!field) return whole.startsWith("{") ? name : whole;
    fields.push(field);
    return `“${labels[field]}”`;
  };
  const rewrite = (part) =>
    ADVICE.reduce((text, [advice, own]) => text.replace(advice, own), part).replace(FIELD, label);
  const text = detail
    .replace(PATTERN, "It has characters that are not allowed")
    .split(QUOTED)
    .map((part, place) => (place % 2 ? part : rewrite(part)))
    .join("");
  return { text, fields };
}
