// Models side by side. A figure is marked best only among models that were measured alike.

import { kinds, madeOf } from "../capabilities.js";
import { h, path } from "../dom.js";
import { bytes, columnCount, count, moment } from "../format.js";
import { metricText, metricTitle } from "../metrics.js";
import { aliasBadges, link, modelLink } from "../widgets.js";
import { promoteButton } from "./aliases.js";
import { thresholdText } from "./decision.js";

// A contender is {model, metrics, hasLearnt}, and lacks metrics if it has not been measured.
const agree = (contenders, read) =>
  new Set(contenders.map((each) => JSON.stringify(read(each)))).size < 2;

const costs = ({ model }) => model.decision?.costs ?? model.settings.costs ?? null;
const positive = ({ model }) => model.positive_class;
// Those that abstain are measured on the rows that they answered, which are not the same.
const answered = ({ model, metrics }) => (metrics.coverage < 1 ? model.id : null);

// Each with what picks its best value, and what else the models must share for that to be fair.
const FIGURES = {
  error: [Math.min, answered],
  mean_cost: [Math.min, answered, costs],
  balanced_accuracy: [Math.max, answered],
  macro_f1: [Math.max, answered],
  precision: [Math.max, answered, positive],
  recall: [Math.max, answered, positive],
  auc: [Math.max],
  average_precision: [Math.max, positive],
  log_loss: [Math.min],
  calibration_error: [Math.min],
};

function decisionText({ decision, settings }) {
  if (decision?.threshold != null) return `threshold ${thresholdText(decision.threshold)}`;
  if (decision?.costs || settings.costs) return "least cost";
  return settings.class_weight ? "class weights" : "its own fit";
}

const FACTS = {
  "Tuned for": ({ headline }) => (headline ? metricTitle(headline.metric) : "–"),
  "Decides by": decisionText,
  Kind: ({ kind }) => kinds[kind].title,
  "Made of": madeOf,
  Columns: (model) => count(columnCount(model)),
  "File size": ({ size }) => bytes(size.bytes),
  "Trained on": ({ dataset_id: id }) =>
    id ? link(path`#/datasets/${id}`, `…${id.slice(-8)}`) : "–",
  Created: ({ created_at: at }) => moment(at),
};

/** What settles which rows are held out, how they are labelled and what they weigh. */
function heldOutRows({ model: { dataset_id: dataset, target, settings }, metrics }) {
  const { validation, seed, labels, weight_column: weights } = settings;
  return [dataset, target, validation, seed, labels, weights, metrics.rows, metrics.split];
}

/** Why the figures of these contenders cannot be ranked, or null if they can. */
export function whyUnranked(contenders, datasetId) {
  const measured = contenders.filter(({ metrics }) => metrics);
  if (!agree(measured, ({ model }) => model.target)) return "They predict different columns.";
  if (!datasetId)
    return agree(measured, heldOutRows)
      ? null
      : "They were measured on different rows, so a better figure need not mean a better model. Measure them on one file.";
  if (measured.some(({ hasLearnt }) => hasLearnt))
    return "Some of them learnt from this dataset, which flatters them. Measure them on a file that none has met.";
  return agree(measured, ({ metrics }) => [metrics.rows, metrics.unknown_class_rows])
    ? null
    : "They do not know the same classes, so their figures are not of the same rows.";
}

const row = (title, cells) => h("tr", h("th.muted", { scope: "row" }, title), cells);

function figureRow(name, contenders, isFair) {
  const [best, ...shared] = FIGURES[name];
  const known = contenders.filter(({ metrics }) => metrics?.[name] != null);
  if (!known.length || (shared.includes(costs) && !known.some(costs))) return null;
  const text = ({ metrics }) => metricText(metrics?.[name], name);
  const isRanked = isFair && !agree(known, text) && shared.every((read) => agree(known, read));
  const winner = isRanked && metricText(best(...known.map(({ metrics }) => metrics[name])), name);
  const cell = (each) =>
    text(each) === winner
      ? h("td.number.best", text(each), h("span.offscreen", " (best)"))
      : h("td.number", text(each));
  const isOwn = shared.includes(costs) && !agree(known, costs);
  return row(metricTitle(name) + (isOwn ? ", each by its own costs" : ""), contenders.map(cell));
}

export function comparisonTable(contenders, name, isFair) {
  const cells = (read) => contenders.map((each) => h("td.number", [read(each)]));
  const promotion = ({ model }) =>
    model.name === name && !model.aliases.includes("production") && promoteButton(model);
  const head = contenders.map(({ model }) =>
    h("th.number", { scope: "col" }, aliasBadges(model), modelLink(model)),
  );
  const body = [
    row(
      "Rows",
      cells(({ metrics }) => (metrics ? count(metrics.rows) : "not measured")),
    ),
    contenders.some(({ metrics }) => metrics?.coverage < 1) &&
      row(
        "Rows answered",
        cells(({ metrics }) => metricText(metrics?.coverage)),
      ),
    Object.keys(FIGURES).map((figure) => figureRow(figure, contenders, isFair)),
    Object.entries(FACTS).map(([title, read]) =>
      row(
        title,
        cells(({ model }) => read(model)),
      ),
    ),
    row("", cells(promotion)),
  ];
  return h(
    "div.scroll.whole",
    h("table.comparison", h("thead", h("tr", h("td"), head)), h("tbody", body)),
  );
}
