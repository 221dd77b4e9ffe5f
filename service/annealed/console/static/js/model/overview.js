// How good a model is, beside what guessing would achieve.

import { get, unlessRefused } from "../api.js";
import { calibrationChart, confusion, precisionRecallChart } from "../charts/quality.js";
import { SIZE_CHART_EXPLAINED, sizeChart } from "../charts/search.js";
import { h, path } from "../dom.js";
import { bytes, count, madeOf, percent } from "../format.js";
import { bars, card, classLabel, stat, table, warnings } from "../widgets.js";

const MOST_COLUMNS = 10;
const MOST_CURVES = 4;

function headline(model, metrics) {
  const [low, high] = metrics.error_interval ?? [];
  return h(
    "dl.stats",
    stat(
      model.metrics.validation ? "Error on held-out rows" : "Error on training rows",
      percent(metrics.error),
      `likely between ${percent(low)} and ${percent(high)}`,
    ),
    stat("Baseline error", percent(metrics.baseline_error), "guessing the commonest class"),
    stat("Macro F1", percent(metrics.macro_f1), "every class counting the same"),
    stat("Size", bytes(model.size.bytes), madeOf(model)),
  );
}

/** Shuffled rows flatter a table with dates or repeated identifiers, so those are scored too. */
function stricterSplits({ validation_by_time: byTime, validation_by_group: byGroup }) {
  const figures = [
    byTime && `${percent(byTime.error)} on the latest rows`,
    byGroup && `${percent(byGroup.error)} on unseen groups`,
  ].filter(Boolean);
  return (
    figures.length > 0 &&
    h("p.notice.info", `Under a stricter test the error is ${figures.join(" and ")}.`)
  );
}

function importance(shares) {
  const entries = Object.entries(shares)
    .sort(([, a], [, b]) => b - a)
    .slice(0, MOST_COLUMNS);
  return bars(
    entries.map(([name, share]) => ({
      name,
      share: share / (entries[0][1] || 1),
      text: percent(share),
    })),
  );
}

const perClass = (classes) => [
  { title: "Class", cell: ({ label }) => classLabel(label, classes) },
  { title: "Precision", cell: ({ precision }) => percent(precision), style: "number" },
  { title: "Recall", cell: ({ recall }) => percent(recall), style: "number" },
  { title: "Rows", cell: ({ support }) => count(support), style: "number" },
];

export async function overview(model) {
  const metrics = model.metrics.validation ?? model.metrics.train;
  if (!metrics)
    return h("p.notice.info", "This model was imported from a file, and came without metrics.");
  const candidates =
    (await get(path`v1/models/${model.id}/trace`).catch(unlessRefused))?.candidates ?? [];
  return [
    headline(model, metrics),
    !model.metrics.validation &&
      h(
        "p.notice",
        "No rows were held out. Expect more errors on new rows than these figures show.",
      ),
    stricterSplits(model.metrics),
    warnings(model.warnings),
    h(
      "div.pair",
      card(
        "Confusion matrix",
        "Each row is a true class; each column is what the model said.",
        confusion(metrics),
      ),
      card(
        "Calibration",
        `On the dotted line, “90% sure” is right 90% of the time. Larger dots hold more rows. The mean gap is ${percent(metrics.calibration_error)}.`,
        calibrationChart(metrics.reliability),
      ),
      candidates.length > 1 &&
        card(
          "Error against size",
          SIZE_CHART_EXPLAINED,
          sizeChart(() => candidates),
        ),
      card(
        "Precision and recall",
        `Finding more of a class costs precision.${model.classes.length > MOST_CURVES ? " These are the rarest classes." : ""}`,
        precisionRecallChart(metrics.precision_recall.slice(0, MOST_CURVES), model.classes),
      ),
      card(
        "Columns that matter",
        "Each one's share in the model's decisions.",
        importance(model.importance),
      ),
      card(
        "Classes",
        "Precision is how often the label is right; recall is how much of the class is found.",
        table(perClass(model.classes), metrics.per_class),
      ),
    ),
  ];
}
