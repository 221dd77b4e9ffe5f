// How a model did on some rows, be they held out in training or those of an evaluation.

import {
  calibrationChart,
  confusion,
  gainsChart,
  isMatrixShown,
  precisionRecallChart,
} from "../charts/quality.js";
import { h } from "../dom.js";
import { count, percent } from "../format.js";
import { guessText, intervalText, metricText, metricTitle } from "../metrics.js";
import { card, classColumn, stat, table } from "../widgets.js";

const MOST_CURVES = 4;

const likely = (interval, metric) => interval && `likely ${intervalText(interval, metric)}`;

function otherStats(metrics) {
  const figure = (name, note) =>
    name !== metrics.headline?.metric &&
    metrics[name] != null &&
    stat(metricTitle(name), metricText(metrics[name], name), note);
  const positive = `“${metrics.positive_class}”`;
  return [
    figure("error", "of the answers are wrong"),
    metrics.recall == null && figure("macro_f1", "every class counting the same"),
    figure("recall", `of the ${positive} rows are found`),
    figure("precision", `of the ${positive} answers are right`),
    metrics.coverage < 1 && figure("coverage", "of the rows get an answer, and only those count"),
  ];
}

/** The headline beside a guess, then the plainer figures. `rows` says which rows they are of. */
export function qualityStats(metrics, rows) {
  const { metric, value, interval, baseline, higher_is_better: isGain } = metrics.headline ?? {};
  const direction = `${isGain ? "higher" : "lower"} is better`;
  return h(
    "dl.stats",
    metric && [
      stat(
        metricTitle(metric),
        metricText(value, metric),
        [`on ${rows}`, likely(interval, metric)].filter(Boolean).join(", "),
      ),
      stat(
        "The best guess",
        metricText(baseline, metric),
        `${guessText(metrics.headline)}; ${direction}`,
      ),
    ],
    otherStats(metrics),
  );
}

const perClass = (classes) => [
  classColumn(classes),
  { title: "Precision", cell: ({ precision }) => percent(precision), style: "number" },
  { title: "Recall", cell: ({ recall }) => percent(recall), style: "number" },
  { title: "Rows", cell: ({ support }) => count(Math.round(support)), style: "number" },
];

function liftCard({ gains, lift }, classes, whichClasses) {
  if (!gains)
    return card(
      "Lift",
      "The release that measured these rows kept no lift. Evaluate on a file to see it.",
    );
  const tenth = `The likeliest tenth of the rows holds ${metricText(lift, "lift")} its share of ${gains.length === 1 ? `“${gains[0].label}”` : "a class, on average"}.`;
  return (
    gains.length > 0 &&
    card(
      "Lift",
      `${tenth} The dotted line is a random order.${whichClasses}`,
      gainsChart(gains.slice(0, MOST_CURVES), classes),
    )
  );
}

export function qualityCards(metrics, classes) {
  const hasMany = classes.length > MOST_CURVES;
  const whichClasses = hasMany ? " These are the rarest classes." : "";
  const byRecall = (a, b) => (a.recall ?? 1) - (b.recall ?? 1);
  return [
    isMatrixShown(metrics)
      ? card(
          "Confusion matrix",
          "Each row is a true class; each column is what the model said.",
          confusion(metrics),
        )
      : card("Commonest errors", "There are too many classes for a matrix.", confusion(metrics)),
    card(
      "Classes",
      `Precision is how often the label is right; recall is how much of the class is found.${hasMany ? " The least found come first." : ""}`,
      table(perClass(classes), hasMany ? metrics.per_class.toSorted(byRecall) : metrics.per_class),
    ),
    liftCard(metrics, classes, whichClasses),
    metrics.precision_recall?.length > 0 &&
      card(
        "Precision and recall",
        `Finding more of a class costs precision.${whichClasses}`,
        precisionRecallChart(metrics.precision_recall.slice(0, MOST_CURVES), classes),
      ),
    metrics.reliability &&
      card(
        "Calibration",
        `On the dotted line, “90% sure” is right 90% of the time. Larger dots hold more rows. The mean gap is ${percent(metrics.calibration_error)}.`,
        calibrationChart(metrics.reliability),
      ),
  ];
}
