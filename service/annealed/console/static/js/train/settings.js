// The fields of the training form, by their names in a job's request.

import { formats, kinds } from "../capabilities.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import {
  amount,
  choice,
  keyed,
  line,
  NAME,
  named,
  oneOf,
  percentage,
  rows,
  shaped,
} from "../inputs.js";

const MOST_SEGMENT_COLUMNS = 10;
const PLACEHOLDER = /^(na|n\/a|#n\/a|nan|null|\?)$/i;
const LARGEST = 1e12;

const fallback = (text, choices) => choice([[undefined, text], ...choices]);
const required = (label) => ({ "aria-label": label, required: true });
const hasTwoClasses = ({ classes }) => classes.isComplete && classes.known.length === 2;
const method = ({ request }) => request.validation?.method ?? "auto";
const splitsRows = (form) => !["dataset", "none"].includes(method(form));
const isAuto = ({ request }) => request.algorithm.kind === "auto";
const otherColumns = ({ dataset, request }) =>
  dataset.columns.map(({ name }) => name).filter((name) => name !== request.target);
const usedAs = (types) => (form) =>
  form.usedColumns.filter(({ type }) => types.includes(type)).map(({ name }) => name);

function skippedLabels(labels) {
  const placeholders = labels.filter((label) => PLACEHOLDER.test(label));
  const skips = [...(placeholders.length > 1 ? [placeholders] : []), ...labels.map((one) => [one])];
  const choices = skips.map((skip) => [skip, `Skip rows labelled ${skip.join(" or ")}`]);
  return fallback("Ask me", [[[], "Are classes"], ...choices]);
}

const GOALS = {
  recall: ["Catch most of them", "Catch at least this percent", 90],
  precision: ["Be right about those flagged", "Be right about at least this percent", 80],
  rate: ["Flag a share of all rows", "Flag this percent", 10],
  threshold: ["Flag from a probability up", "Flag from this percent up", 50],
};

function goal() {
  const goals = Object.entries(GOALS).map(([kind, [text]]) => [kind, text]);
  const kind = choice([[undefined, "Fewest or cheapest errors"], ...goals], {
    "aria-label": "Kind of goal",
    onchange: () => show(GOALS[kind.read()]?.[2] / 100),
  });
  const level = percentage({ min: 0.01, required: true });
  const caption = h("span");
  const target = h("label.beside", caption, level);
  function show(value) {
    target.hidden = level.disabled = !kind.read();
    caption.textContent = GOALS[kind.read()]?.[1];
    level.write(value);
  }
  return Object.assign(h("div.stack.tight", kind, target), {
    read() {
      if (!kind.read() || !level.read()) return undefined;
      const asked = { [kind.read()]: level.read() };
      return asked.threshold ? asked : { goal: asked };
    },
    write(decision) {
      const [name, value] = Object.entries(decision?.goal ?? {})[0] ?? [];
      kind.write(name ?? (decision?.threshold ? "threshold" : undefined));
      show(value ?? decision?.threshold);
    },
  });
}

function nested(triples) {
  const costs = [...Map.groupBy(triples, ([truth]) => truth)];
  const byAnswer = (own) => Object.fromEntries(own.map(([, answer, cost]) => [answer, cost]));
  return Object.fromEntries(costs.map(([truth, own]) => [truth, byAnswer(own)]));
}

function costs(classes) {
  const cost = (attributes) => amount({ min: 0, max: LARGEST, ...attributes });
  if (hasTwoClasses({ classes })) {
    const error = (truth, answer) => [
      truth,
      `${truth} taken for ${answer}`,
      shaped(
        cost({ placeholder: 1 }),
        (value) => ({ [answer]: value }),
        (own) => own[answer],
      ),
    ];
    return keyed([error(...classes.known), error(...classes.known.toReversed())]);
  }
  const makeRow = () => [
    oneOf(classes, required("True class"), "true class"),
    oneOf(classes, required("Taken for"), "taken for"),
    cost({ ...required("Cost"), placeholder: "cost" }),
  ];
  const flat = (all) =>
    Object.entries(all).flatMap(([truth, own]) =>
      Object.entries(own).map((one) => [truth, ...one]),
    );
  return shaped(rows("Add a cost", makeRow), nested, flat);
}

function ownWeights(classes) {
  const weight = (attributes) => amount({ min: 1e-6, max: LARGEST, ...attributes });
  if (classes.isComplete)
    return keyed(classes.known.map((label) => [label, label, weight({ placeholder: 1 })]));
  const makeRow = () => [
    oneOf(classes, required("Class"), "class"),
    weight({ ...required("Weight"), placeholder: "weight" }),
  ];
  return shaped(rows("Add a weight", makeRow), Object.fromEntries, Object.entries);
}

function classWeights(classes) {
  const weightings = [
    [undefined, "Every row counts the same"],
    ["balanced", "Every class counts the same"],
    ["own", "My own weights"],
  ];
  const kind = choice(weightings, { "aria-label": "Kind of class weights", onchange: show });
  const weights = ownWeights(classes);
  const group = h("fieldset", weights);
  function show() {
    group.hidden = group.disabled = kind.read() !== "own";
  }
  return Object.assign(h("div.stack.tight", kind, group), {
    read: () => (kind.read() === "own" ? weights.read() : kind.read()),
    write(value) {
      const isOwn = typeof value === "object";
      kind.write(isOwn ? "own" : value);
      weights.write(isOwn ? value : undefined);
      show();
    },
  });
}

const column = (names, label) =>
  oneOf({ known: names, isComplete: true }, required(label), "column");

function monotone({ names, positive }) {
  const directions = [
    ["increasing", `never lowers the chance of ${positive}`],
    ["decreasing", `never raises the chance of ${positive}`],
  ];
  const makeRow = () => [
    column(names, "Monotone column"),
    choice(directions, { "aria-label": "As it rises, it" }),
  ];
  return shaped(rows("Add a direction", makeRow), Object.fromEntries, Object.entries);
}

function segments(names) {
  const list = rows("Add a segment", () => [column(names, "Segment by")], MOST_SEGMENT_COLUMNS);
  return shaped(
    list,
    (all) => [...new Set(all.flat())],
    (all) => all.map((name) => [name]),
  );
}

function encoders({ texts, added }) {
  const reading = () => fallback("Automatic", [[null, "Words only"], ...named(added)]);
  return keyed(texts.map((name) => [name, `Encoder of ${name}`, reading()]));
}

/**
 * In the order in which they are read, so that each can depend on those above it. `control` is given
 * what `from` takes from the form, and is made anew when that changes. A field is hidden unless `when`
 * holds, and greyed unless `enabled` does. One that is `ofTarget` starts afresh with another target.
 */
export const SETTINGS = {
  target: {
    from: ({ dataset }) => dataset.columns.map(({ name }) => name),
    control: (all) => choice(named(all)),
  },
  "labels.case": {
    ofTarget: true,
    control: () =>
      fallback("Ask me", [
        ["fold", "Are one class"],
        ["keep", "Are two classes"],
      ]),
  },
  "labels.missing": { ofTarget: true, from: ({ labels }) => labels, control: skippedLabels },
  positive_class: {
    ofTarget: true,
    when: hasTwoClasses,
    from: ({ classes }) => classes.known,
    control: (known) => fallback(`The rarer: ${known.at(-1)}`, named(known)),
  },
  "validation.method": {
    control: () =>
      fallback("Automatic", [
        ["holdout", "A share of the rows"],
        ["folds", "Each row in turn, by folds"],
        ["dataset", "Another dataset"],
        ["none", "Nothing"],
      ]),
    hint: "The model is chosen and measured on these rows.",
  },
  "validation.fraction": {
    when: (form) => method(form) === "holdout",
    control: () => percentage({ min: 0.01, max: 99, placeholder: 20 }),
  },
  "validation.folds": {
    when: (form) => method(form) === "folds",
    control: () => amount({ min: 2, max: 20, step: 1, placeholder: 5 }),
  },
  "validation.dataset_id": {
    when: (form) => method(form) === "dataset",
    from: ({ otherDatasets }) =>
      otherDatasets.map(({ id, name, row_count: n }) => [id, `${name} (${count(n)} rows)`]),
    control: (all) => choice([[undefined, "choose…"], ...all], { required: true }),
  },
  "validation.group_by": {
    when: splitsRows,
    from: otherColumns,
    control: (names) => fallback("No column", named(names)),
    hint: "Such as a customer who has several rows.",
  },
  "validation.order_by": {
    when: splitsRows,
    enabled: ({ request }) => !request.validation?.group_by,
    from: otherColumns,
    control: (names) => fallback("No column", named(names)),
    hint: "Such as a date, if the model is to predict later rows.",
  },
  segment_by: {
    from: otherColumns,
    control: segments,
    hint: "The model is also measured on each value of these columns.",
  },
  decision: { ofTarget: true, when: hasTwoClasses, control: goal },
  costs: {
    ofTarget: true,
    from: ({ classes }) => classes,
    control: costs,
    hint: "Any other error costs 1.",
  },
  class_weight: { ofTarget: true, from: ({ classes }) => classes, control: classWeights },
  weight_column: {
    from: (form) => otherColumns(form).filter((name) => form.typeOf(name) === "numeric"),
    control: (names) => fallback("No column", named(names)),
  },
  optimize: {
    when: (form) => method(form) !== "none",
    control: () =>
      fallback("Automatic", [
        ["error", "Fewest errors"],
        ["cost", "Least cost"],
        ["macro_f1", "Macro F1"],
        ["log_loss", "Log loss"],
        ["auc", "AUC"],
        ["average_precision", "Average precision"],
      ]),
  },
  "features.monotone": {
    ofTarget: true,
    when: hasTwoClasses,
    from: (form) => ({
      names: usedAs(["numeric", "datetime"])(form),
      positive: form.request.positive_class ?? form.classes.known.at(-1),
    }),
    control: monotone,
    hint: "What a rise in the column does, whatever the rest of the row.",
  },
  "features.encoders": {
    when: (form) => usedAs(["text"])(form).length > 0,
    from: (form) => ({ texts: usedAs(["text"])(form), added: form.encoders }),
    control: encoders,
    hint: [
      "An ",
      h("a", { href: "#/encoders" }, "encoder"),
      " reads a text's meaning as well as its words. Once you name one, columns left on automatic get none.",
    ],
  },
  model_name: {
    control: () => line({ ...NAME, placeholder: "from the dataset" }),
    hint: "Use a name again to make its next version.",
  },
  "algorithm.kind": {
    control: () =>
      choice([
        ["auto", "Try them all"],
        ...Object.entries(kinds).map(([kind, { title }]) => [kind, title]),
      ]),
    hint: "Only “Try them all” can keep to a size or an export.",
  },
  "algorithm.export": {
    enabled: isAuto,
    control: () =>
      fallback(
        "Anything",
        Object.entries(formats)
          .filter(([, format]) => format.is_export)
          .map(([name, { title }]) => [name, title]),
      ),
  },
  "algorithm.max_bytes": {
    enabled: isAuto,
    control: () => amount({ unit: 1000, min: 0.001, step: 0.001, placeholder: "none" }),
  },
  time_limit_s: { control: () => amount({ min: 0.1, placeholder: "none" }) },
  seed: { control: () => amount({ min: 0, max: 2 ** 32 - 1, step: 1, placeholder: 0 }) },
};
