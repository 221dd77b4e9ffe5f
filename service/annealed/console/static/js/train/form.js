// The request for a model: a target, and settings that stay folded away.

import { post } from "../api.js";
import { fill, h, path } from "../dom.js";
import { KINDS, plural } from "../format.js";
import { field, form, select } from "../forms.js";

const LIKELY_TARGET = /^(label|class|target|outcome|y)$/i;
const FEW_CLASSES = 30;
const METHODS = [
  ["auto", "Try them all"],
  ...Object.entries(KINDS).map(([kind, { name }]) => [kind, name]),
];
const GOALS = [
  ["", "Automatic"],
  ["error", "Fewest errors"],
  ["macro_f1", "Macro F1"],
  ["log_loss", "Log loss"],
  ["auc", "AUC"],
  ["average_precision", "Average precision"],
];

/** A column named like a label, or else the last with few values. */
function guessTarget(columns) {
  const plausible = columns.filter(({ distinct }) => distinct >= 2 && distinct <= FEW_CLASSES);
  const guess =
    plausible.find(({ name }) => LIKELY_TARGET.test(name)) ?? plausible.at(-1) ?? columns.at(-1);
  return guess.name;
}

function parseObject(text) {
  try {
    const value = JSON.parse(text.trim() || "{}");
    if (value?.constructor === Object) return value;
  } catch (error) {
    throw new Error(`“More settings” is not JSON: ${error.message}`);
  }
  throw new Error(`“More settings” must be an object, such as {"seed": 1}.`);
}

function advancedSettings({ algorithm: { kind = "auto", ...options } = {}, time_limit_s: limit }) {
  const extra = h("textarea.code", { rows: 4, spellcheck: "false", placeholder: '{"seed": 1}' });
  const suggestion = Object.keys(options).length ? JSON.stringify({ algorithm: options }) : "";
  extra.value = suggestion;
  function onchange() {
    // A sample's options belong to its method.
    if (extra.value === suggestion) extra.value = "";
    kilobytes.disabled = method.value !== "auto";
  }
  const method = select(METHODS, kind, { onchange });
  const name = h("input", { placeholder: "from the dataset" });
  const seconds = h("input", {
    type: "number",
    min: 1,
    step: "any",
    placeholder: "none",
    value: limit,
  });
  const kilobytes = h("input", { type: "number", min: 1, step: "any", placeholder: "none" });
  kilobytes.disabled = kind !== "auto";
  const goal = select(GOALS);
  const balance = select([
    ["", "As they come"],
    ["balanced", "Count as much as common ones"],
  ]);
  const letterCase = select([
    ["", "Ask me"],
    ["fold", "Are one class"],
    ["keep", "Are two classes"],
  ]);
  const blanks = h("select");

  const element = h(
    "details",
    h("summary", "Advanced settings"),
    h(
      "div.stack.tight",
      field("Model name", name, "Use a name again to make its next version."),
      field("Method", method),
      field("Time limit in seconds", seconds),
      field("Size limit in kB", kilobytes, "A small model then learns from a committee."),
      field("Aim for", goal),
      field("Rare classes", balance),
      field("Labels such as Yes and yes", letterCase),
      field("Labels such as NA", blanks),
      field("More settings", extra, "Any other fields of POST /v1/jobs, as JSON."),
    ),
  );
  return Object.assign(element, {
    setTarget({ frequent }) {
      const skippable = (frequent ?? []).map(({ value }) => [
        JSON.stringify([value]),
        `Skip rows labelled ${value}`,
      ]);
      fill(blanks, [...select([["", "Ask me"], ["[]", "Are classes"], ...skippable]).options]);
      blanks.value = "";
    },
    read(features) {
      const more = parseObject(extra.value);
      return {
        model_name: name.value.trim() || undefined,
        time_limit_s: Number(seconds.value) || undefined,
        optimize: goal.value || undefined,
        class_weight: balance.value || undefined,
        ...more,
        algorithm: {
          kind: method.value,
          max_bytes: (!kilobytes.disabled && Math.round(1000 * kilobytes.value)) || undefined,
          ...more.algorithm,
        },
        features: {
          ...more.features,
          exclude: features.exclude.concat(more.features?.exclude ?? []),
          types: { ...features.types, ...more.features?.types },
        },
        labels: {
          case: letterCase.value || undefined,
          missing: blanks.value ? JSON.parse(blanks.value) : undefined,
          ...more.labels,
        },
      };
    },
  });
}

/** `suggested` holds a sample's settings, or nothing. */
export function trainForm(dataset, choices, suggested) {
  const names = dataset.columns.map(({ name }) => name);
  const target = select(names, suggested.target ?? guessTarget(dataset.columns), {
    onchange: showTarget,
  });
  const classes = h("p.muted.small");
  const advanced = advancedSettings(suggested);

  function showTarget() {
    const column = dataset.columns[target.selectedIndex];
    const examples = column.frequent
      ?.slice(0, 4)
      .map(({ value }) => value)
      .join(", ");
    const more = column.distinct > 4 ? "…" : "";
    fill(classes, plural(column.distinct, "class", "classes"), examples && `: ${examples}${more}`);
    choices.setTarget(column.name);
    advanced.setTarget(column);
  }

  async function train() {
    const request = {
      dataset_id: dataset.id,
      target: names[target.selectedIndex],
      ...advanced.read(choices.read()),
    };
    const job = await post("v1/jobs", request).catch((error) => {
      advanced.open ||= error.code === "ambiguous_labels";
      throw error;
    });
    location.hash = path`/jobs/${job.id}`;
  }

  showTarget();
  const fields = [
    h("h2", "Train a model"),
    h("div.stack.tight", field("Column to predict", target), classes),
    advanced,
  ];
  return form("form.card.side", fields, h("button.primary.large", "Train"), train);
}
