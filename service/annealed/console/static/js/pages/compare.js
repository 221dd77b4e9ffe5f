// The versions of one name, side by side.

import { get } from "../api.js";
import { h, path } from "../dom.js";
import { bytes, columnCount, count, decimal, KINDS, madeOf, moment, percent } from "../format.js";
import { aliasBadges, link, modelLink, pageHead } from "../widgets.js";

const MOST_VERSIONS = 12;

const heldOut = (name) => (model) => model.metrics.validation?.[name];
const dataset = (id) => (id ? link(path`#/datasets/${id}`, `…${id.slice(-8)}`) : "–");

// `best` picks the value to highlight, where one is better than another.
const ROWS = [
  { title: "Held-out error", value: heldOut("error"), format: percent, best: Math.min },
  { title: "Baseline error", value: heldOut("baseline_error"), format: percent },
  {
    title: "Balanced accuracy",
    value: heldOut("balanced_accuracy"),
    format: percent,
    best: Math.max,
  },
  { title: "Macro F1", value: heldOut("macro_f1"), format: percent, best: Math.max },
  { title: "AUC", value: heldOut("auc"), format: decimal, best: Math.max },
  { title: "Log loss", value: heldOut("log_loss"), format: decimal, best: Math.min },
  {
    title: "Calibration error",
    value: heldOut("calibration_error"),
    format: percent,
    best: Math.min,
  },
  { title: "Training error", value: (model) => model.metrics.train?.error, format: percent },
  { title: "File size", value: (model) => model.size.bytes, format: bytes, best: Math.min },
  { title: "Kind", value: (model) => KINDS[model.kind].name },
  { title: "Made of", value: madeOf },
  { title: "Target", value: (model) => model.target },
  { title: "Columns", value: columnCount, format: count },
  { title: "Dataset", value: (model) => model.dataset_id, format: dataset },
  { title: "Created", value: (model) => model.created_at, format: moment },
];

function row({ title, value, format = String, best }, versions) {
  const values = versions.map(value);
  const known = values.filter((entry) => entry != null);
  if (!known.length) return null;
  const winner = best && new Set(known).size > 1 ? best(...known) : NaN;
  const cells = values.map((entry) =>
    h(entry === winner ? "td.number.best" : "td.number", [format(entry)]),
  );
  return h("tr", h("th.muted", { scope: "row" }, title), cells);
}

export async function comparePage(_, name) {
  const { items: versions, next } = await get("v1/models", { name, limit: MOST_VERSIONS });
  if (!versions.length) throw { status: 404, message: `No model is named “${name}”.` };
  const head = versions.map((model) =>
    h("th.number", { scope: "col" }, aliasBadges(model), modelLink(model)),
  );
  const differ = (field) => new Set(versions.map((model) => model[field])).size > 1;
  return [
    pageHead({
      eyebrow: link("#/models", "Models"),
      title: `Versions of ${name}`,
      subtitle: next && `The latest ${MOST_VERSIONS}.`,
    }),
    versions.length === 1 &&
      h(
        "p.notice.info",
        "There is one version so far. Train again under this name and the next will stand beside it.",
      ),
    (differ("dataset_id") || differ("target")) &&
      h(
        "p.notice",
        "These versions were measured on different datasets, so a better figure need not mean a better model.",
      ),
    h(
      "div.card",
      h(
        "div.scroll.whole",
        h(
          "table.comparison",
          h("thead", h("tr", h("td"), head)),
          h(
            "tbody",
            ROWS.map((entry) => row(entry, versions)),
          ),
        ),
      ),
    ),
  ];
}
