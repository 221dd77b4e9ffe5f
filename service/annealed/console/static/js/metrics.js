// Metrics in words.

import { count, decimal, percent, words } from "./format.js";

const TITLES = { auc: "AUC", macro_f1: "Macro F1", f1: "F1", brier_score: "Brier score" };

const cost = (value) => (value >= 100 ? count(Math.round(value)) : value.toPrecision(3));
const FORMATS = {
  cost,
  auc: decimal,
  average_precision: decimal,
  brier_score: decimal,
  log_loss: decimal,
  mean_cost: cost,
  weighted_cost: cost,
  lift: (value) => `${value.toFixed(1)}×`,
};

export const metricTitle = (name) => TITLES[name] ?? name[0].toUpperCase() + words(name.slice(1));

export const isShare = (name) => !(name in FORMATS);

export const metricText = (value, name) =>
  value == null ? "–" : (FORMATS[name] ?? percent)(value);

export const intervalText = (interval, name) =>
  interval?.map((end) => metricText(end, name)).join(" to ");

// A search's loss is how far these fall short of 1.
const SHORTFALLS = ["macro_f1", "auc", "average_precision"];

/** A candidate's figure in the criterion that its search chose by. */
export const criterionValue = ({ loss }, criterion) =>
  SHORTFALLS.includes(criterion) ? 1 - loss : loss;

/** How a headline's baseline is reached. */
export function guessText({ metric, guess }) {
  if (guess !== null) return `always answering “${guess}”`;
  return metric === "log_loss" ? "giving every row the classes’ shares" : "guessing at random";
}

export function headlineText(headline) {
  const { metric, value, baseline } = headline;
  return `${metricTitle(metric)} ${metricText(value, metric)}, against ${metricText(baseline, metric)} by ${guessText(headline)}.`;
}
