// The request for a model: a target and a goal, and settings that stay folded away.

import { post } from "../api.js";
import { fill, h, path, reload } from "../dom.js";
import { plural } from "../format.js";
import { field, form, modal } from "../forms.js";
import { dropDraft, saveDraft } from "./draft.js";
import { SettingField } from "./field.js";
import { beyond, describeOverlap, merged, parseMore, put, valueAt } from "./request.js";
import { SETTINGS } from "./settings.js";

const LIKELY_TARGET = /^(label|class|target|outcome|y)$/i;
const FEW_CLASSES = 30;
const EXAMPLE_CLASSES = 4;

const FOLDS = {
  "Costs and weights": ["costs", "class_weight", "weight_column", "optimize"],
  "Validation and segments": [
    ...Object.keys(SETTINGS).filter((name) => name.startsWith("validation.")),
    "segment_by",
  ],
  "Columns and labels": ["features.monotone", "features.encoders", "labels.case", "labels.missing"],
  "Advanced settings": ["model_name", "algorithm.kind", "algorithm.export", "seed"],
};

// A column that one of these names is no feature, unless it is ticked.
const COLUMN_JOBS = {
  weight_column: "weighs the rows",
  "validation.group_by": "groups the rows",
  "validation.order_by": "orders the rows",
};

const jobsIn = (request) =>
  new Map(Object.entries(COLUMN_JOBS).map(([name, job]) => [valueAt(request, name), job]));

/** A column named like a label, or else the last with few values. */
function guessTarget(columns) {
  const plausible = columns.filter(({ distinct }) => distinct >= 2 && distinct <= FEW_CLASSES);
  const guess =
    plausible.find(({ name }) => LIKELY_TARGET.test(name)) ?? plausible.at(-1) ?? columns.at(-1);
  return guess.name;
}

/** The target's classes as far as its profile lists them, commonest first. */
function classesOf({ frequent, distinct }, { case: letterCase, missing = [] } = {}) {
  const key = (label) => (letterCase === "fold" ? label.toLowerCase() : label);
  const skipped = new Set(missing.map(key));
  const spellings = Map.groupBy(frequent ?? [], ({ value }) => key(value));
  const rows = (same) => same.reduce((sum, { count }) => sum + count, 0);
  const known = [...spellings]
    .filter(([label]) => !skipped.has(label))
    .sort(([first, a], [second, b]) => rows(b) - rows(a) || (first < second ? -1 : 1))
    .map(([, [commonest]]) => commonest.value);
  const unlisted = Math.max(distinct - (frequent?.length ?? 0), 0);
  return { known, isComplete: !unlisted, count: known.length + unlisted };
}

function describeClasses({ known, count }) {
  const examples = known.slice(0, EXAMPLE_CLASSES).join(", ");
  const rest = count > EXAMPLE_CLASSES ? "…" : "";
  return [plural(count, "class", "classes"), examples && `: ${examples}${rest}`];
}

/** What a setting may depend on, as the fields above it have left `request`. */
function formState(request, choices, offered) {
  const target = () => offered.dataset.columns.find(({ name }) => name === request.target);
  return {
    ...offered,
    request,
    typeOf: choices.typeOf,
    get labels() {
      return (target().frequent ?? []).map(({ value }) => value);
    },
    get classes() {
      return classesOf(target(), request.labels);
    },
    get usedColumns() {
      return choices.used();
    },
  };
}

/** Submit a job. If the target does not look like classes, the user may say that it is. */
async function submit(makeRequest, choices) {
  try {
    return await post("v1/jobs", makeRequest());
  } catch (error) {
    if (!["continuous_target", "multilabel_target"].includes(error.code)) throw error;
    if (!(await modal("Are these classes?", "Each value is a class", h("p", error.message))))
      throw error;
    choices.declareClasses();
    return post("v1/jobs", makeRequest());
  }
}

/** `offered` is {dataset, otherDatasets, encoders}, and `choices` the table of its columns. */
export function trainForm(offered, choices, draft) {
  const { dataset } = offered;
  const fields = new Map(
    Object.entries(SETTINGS).map(([name, setting]) => [name, new SettingField(name, setting)]),
  );
  const more = h("textarea.code", { name: "more", rows: 4, spellcheck: "false" });
  const overlap = h("p.notice", { role: "status" });
  const classes = h("p.muted.small");
  const tallies = Object.values(FOLDS).map(() => h("span.badge.alias"));
  let target = null;
  let suggestion = draft.suggestion;

  /** Bring each field up to date, with the values of `given` if any, and return the request. */
  function refresh(given) {
    const request = {};
    const state = formState(request, choices, offered);
    for (const [name, field] of fields) {
      field.update(state);
      if (given) field.value = valueAt(given, name);
      else if (field.setting.ofTarget && request.target !== target) field.value = undefined;
      put(request, name, field.value);
      if (name === "target" || name in COLUMN_JOBS)
        choices.arrange(request.target, jobsIn(request));
    }
    target = request.target;
    // These were asked about the class on show, and with weights another may be the rarer.
    if (request.decision || request.features?.monotone)
      request.positive_class ??= state.classes.known.at(-1);
    for (const [name, value] of Object.entries(choices.read()))
      put(request, `features.${name}`, value);
    fill(classes, describeClasses(state.classes));
    return request;
  }

  function remember() {
    const settings = refresh();
    Object.values(FOLDS).forEach((names, place) => {
      const isSet = (name) => ![undefined, "auto"].includes(valueAt(settings, name));
      const isLast = place === tallies.length - 1;
      const set = names.filter(isSet).length + (isLast && more.value.trim() !== "");
      fill(tallies[place], `${set} set`).hidden = !set;
    });
    fill(overlap, describeOverlap(settings, more.value)).hidden = !overlap.textContent;
    saveDraft(dataset.id, { settings, more: more.value, suggestion });
    return settings;
  }

  async function train() {
    const request = () => merged({ dataset_id: dataset.id, ...remember() }, parseMore(more.value));
    location.hash = path`/jobs/${(await submit(request, choices)).id}`;
  }

  const { features: { include, exclude, types, ...features } = {}, ...others } = draft.settings;
  const given = { target: guessTarget(dataset.columns), ...others, features };
  choices.write({ include, exclude, types }, given.target);
  // What no field can hold is shown as JSON, so that nothing is dropped unseen.
  const unheld = beyond(given, refresh(given));
  more.value = draft.more ?? (suggestion = unheld ? JSON.stringify(unheld) : "");

  fields.get("algorithm.kind").element.addEventListener("change", () => {
    // Options that came with a sample or a job belong to its method.
    if (more.value !== suggestion) return;
    const { algorithm, ...rest } = parseMore(more.value);
    more.value = suggestion = Object.keys(rest).length ? JSON.stringify(rest) : "";
  });

  const shown = (...names) => names.map((name) => fields.get(name).element);
  const folds = Object.entries(FOLDS).map(([title, names], place) =>
    h("details", h("summary", title, " ", tallies[place]), h("div.stack", shown(...names))),
  );
  const hint = "Any other fields of POST /v1/jobs, as JSON.";
  folds.at(-1).lastChild.append(field("More settings", more, hint), overlap);
  const startOver = () => {
    dropDraft(dataset.id);
    reload();
  };
  const content = [
    h(
      "div.row.apart",
      h("h2", "Train a model"),
      h("button.quiet.compact", { type: "button", onclick: startOver }, "Start over"),
    ),
    h("div.stack.tight", shown("target"), classes),
    shown("positive_class", "decision"),
    h("div.stack.tight.limits", shown("time_limit_s", "algorithm.max_bytes")),
    h("div.folds", folds),
  ];
  const element = form("form.card.side", content, h("button.primary.large", "Train"), train);
  for (const part of [element, choices]) part.addEventListener("change", remember);
  // A number that is still being typed has had no `change` when the user goes Back.
  element.addEventListener("input", ({ target }) => target.matches("select") || remember());
  remember();
  return element;
}
