// What a model learnt, and how.

import { get, unlessRefused } from "../api.js";
import { h, path } from "../dom.js";
import { bytes, cell, count, KINDS, number, percent, signed, units } from "../format.js";
import { TrainingView } from "../train/view.js";
import { card, classLabel, empty, link, pagedTable, table } from "../widgets.js";

const MOST_COLUMNS = 24;

async function prototypes(model) {
  const byImportance = (a, b) => (model.importance[b] ?? 0) - (model.importance[a] ?? 0);
  const names = [
    ...new Set([...model.features.map(({ name }) => name), ...Object.keys(model.importance)]),
  ];
  const worded = new Set(
    model.features.filter(({ type }) => type !== "numeric").map(({ name }) => name),
  );
  const isCut = names.length > MOST_COLUMNS;
  const shown = isCut ? names.sort(byImportance).slice(0, MOST_COLUMNS) : names;
  const columns = [
    { title: "Class", cell: ({ label }) => classLabel(label, model.classes) },
    { title: "Rows nearest", cell: ({ support }) => count(Math.round(support)), style: "number" },
    ...shown.map((name) => ({
      title: name,
      cell: ({ values }) => cell(values[name]),
      style: worded.has(name) ? "" : "number",
    })),
  ];
  const explanation = `Typical rows, in your own units. A new row takes the class of the nearest one.${isCut ? ` These are the ${MOST_COLUMNS} columns that matter most.` : ""}`;
  return card(
    "Prototypes",
    explanation,
    await pagedTable(path`v1/models/${model.id}/prototypes`, columns, null, 20),
  );
}

async function rules(model) {
  const columns = [
    { title: "When", cell: ({ feature }) => feature, style: "wrap" },
    { title: "Class", cell: ({ label }) => classLabel(label, model.classes) },
    { title: "Weight", cell: ({ weight }) => signed(weight), style: "number" },
    { title: "Seen", cell: ({ empirical }) => number(empirical), style: "number" },
    { title: "Expected", cell: ({ expected }) => number(expected), style: "number" },
  ];
  const none = empty(
    "No rules",
    "No column told the classes apart, so the model gives every row the same answer.",
  );
  const list = await pagedTable(path`v1/models/${model.id}/weights`, columns, none, 20);
  return card(
    "Rules and weights",
    "Each adds its weight to a class's score. Training makes what the model expects match what was seen.",
    list,
  );
}

const parameters = (model) =>
  card(
    KINDS[model.kind].name,
    `It has ${units(model.kind, model.size.units)} and ${count(model.size.parameters)} parameters, which mean little one by one. “Predict” explains any single answer.`,
  );

const MEMBER_COLUMNS = [
  { title: "Kind", cell: ({ kind }) => KINDS[kind].name },
  { title: "Weight", cell: ({ weight }) => percent(weight), style: "number" },
  { title: "Made of", cell: ({ kind, size }) => units(kind, size.units) },
  { title: "Size", cell: ({ size }) => bytes(size.bytes), style: "number" },
];

const members = (model) =>
  card(
    "Members",
    "Their answers are pooled, with the weights that did best on held-out rows. “Predict” explains any single answer.",
    table(MEMBER_COLUMNS, model.members),
  );

const LEARNT = { prototype: prototypes, maxent: rules, committee: members };

export async function insideView(model) {
  const [learnt, trace] = await Promise.all([
    (LEARNT[model.kind] ?? parameters)(model),
    get(path`v1/models/${model.id}/trace`).catch(unlessRefused),
  ]);
  const training = new TrainingView();
  if (trace) training.showTrace(trace);
  const origin = [
    link(path`#/datasets/${model.dataset_id}`, "Its dataset"),
    " · ",
    link(path`#/jobs/${model.job_id}`, "Its job"),
  ];
  const settings = h(
    "details",
    h("summary", "As JSON"),
    h("pre", JSON.stringify({ asked: model.settings, chosen: model.algorithm }, null, 2)),
  );
  return [
    learnt,
    training.element,
    card(
      "Settings",
      model.job_id ? origin : "It was imported from a file, which holds no record of training.",
      settings,
    ),
  ];
}
