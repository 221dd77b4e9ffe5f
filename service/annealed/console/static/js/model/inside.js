// What a model learnt, and how.

import { get, unlessRefused } from "../api.js";
import { kinds, madeOf } from "../capabilities.js";
import { h, path } from "../dom.js";
import { bytes, columnCount, count, number, percent, plural, signed } from "../format.js";
import { TrainingView } from "../train/view.js";
import { bars, card, classColumn, empty, link, pagedTable } from "../widgets.js";
import { columnsByImportance, MOST_COLUMNS, valueColumn } from "./columns.js";
import { effectsCard } from "./effects.js";

async function prototypes(model) {
  const url = path`v1/models/${model.id}/prototypes`;
  const list = (names, rowOf) => {
    const columns = [
      classColumn(model.classes),
      { title: "Rows nearest", cell: ({ support }) => count(support), style: "number" },
      ...names.map((name) => valueColumn(model, name, rowOf)),
    ];
    return pagedTable(url, columns, null, 20);
  };
  const names = columnsByImportance(model);
  const median = (await get(url, { limit: 20 })).items.find((item) => item.median)?.median ?? {};
  const summarised = names.filter((name) => Object.hasOwn(median, name));
  const cut =
    columnCount(model) > MOST_COLUMNS
      ? ` These are the ${MOST_COLUMNS} columns that matter most.`
      : "";
  const caveat =
    "They are placed to tell the classes apart, so they may have values that no real row has.";
  const points = await list(names, (item) => item.values);
  if (!summarised.length)
    return card(
      "Prototypes",
      `A new row takes the class of the nearest one. ${caveat}${cut}`,
      points,
    );
  return card(
    "Typical rows",
    `A new row takes the class of the nearest prototype. Here, for each, is the median or the commonest value among its rows of that class.${cut}`,
    await list(summarised, (item) => item.median),
    h("details", h("summary", "The prototypes themselves"), h("p.muted.small", caveat), points),
  );
}

async function rules(model) {
  const columns = [
    { title: "When", cell: ({ feature }) => feature, style: "wrap" },
    classColumn(model.classes),
    { title: "Weight", cell: ({ weight }) => signed(weight), style: "number" },
    { title: "Seen", cell: ({ empirical }) => number(empirical), style: "number" },
    { title: "Expected", cell: ({ expected }) => number(expected), style: "number" },
  ];
  const none = empty(
    "No rules",
    "No column told the classes apart, so the model gives every row the same answer.",
  );
  return card(
    "Rules and weights",
    "Each adds its weight to a class's score. Training makes what the model expects match what was seen.",
    await pagedTable(path`v1/models/${model.id}/weights`, columns, none, 20),
  );
}

const members = (model) =>
  card(
    "Members",
    "Their answers are pooled, with the weights that did best on held-out rows.",
    bars(
      model.members.map(({ kind, weight, unit, size }) => ({
        name: [
          kinds[kind].title,
          h("span.muted.small", ` · ${plural(size.units, unit)}, ${bytes(size.bytes)}`),
        ],
        share: weight,
        text: percent(weight),
      })),
    ),
  );

const LISTS_BY_UNIT = { prototype: prototypes, feature: rules };

/** What the model is made of, where the server can list that. */
function learntCard(model) {
  const { unit_name: unit, is_committee: isCommittee } = kinds[model.kind];
  if (isCommittee) return members(model);
  return LISTS_BY_UNIT[unit]?.(model).catch((error) => {
    if (error.code !== "wrong_model_kind") throw error;
  });
}

function settingsCard(model) {
  const size = `${madeOf(model)} and ${count(model.size.parameters)} parameters, in ${bytes(model.size.bytes)}. `;
  const origin = [
    link(path`#/datasets/${model.dataset_id}`, "Its dataset"),
    " · ",
    link(path`#/jobs/${model.job_id}`, "Its job"),
  ];
  const settings = JSON.stringify({ asked: model.settings, chosen: model.algorithm }, null, 2);
  return card(
    "Settings",
    [size, model.job_id ? origin : "It came from a model file, which holds no record of training."],
    h("details", h("summary", "As JSON"), h("pre", settings)),
  );
}

export async function insideView(model) {
  const [effects, learnt, trace] = await Promise.all([
    effectsCard(model),
    learntCard(model),
    get(path`v1/models/${model.id}/trace`).catch(unlessRefused),
  ]);
  const training = new TrainingView();
  if (trace) training.showTrace(trace);
  return [effects, learnt, training.element, settingsCard(model)];
}
