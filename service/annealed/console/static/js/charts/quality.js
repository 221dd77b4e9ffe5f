// Charts of a finished model's metrics.

import { h } from "../dom.js";
import { count, percent } from "../format.js";
import { metricText } from "../metrics.js";
import { classColor, color } from "../theme.js";
import { badge, legend, table, wrappable } from "../widgets.js";
import { chart, line, percentAxis } from "./chart.js";

const LARGEST_MATRIX = 26;
const LONGEST_HEADING = 48; // Characters in all the columns' headings, past which they are numbered.
const UNIT = { range: [-0.02, 1.02] };

const diagonal = () => ({
  ...line("", [0, 1], [0, 1], color("line-strong"), { dash: "dot", width: 1.5 }),
  hoverinfo: "skip",
});

const unitSquare = (xTitle, yTitle) => ({
  showlegend: false,
  xaxis: percentAxis(xTitle, UNIT),
  yaxis: percentAxis(yTitle, UNIT),
});

/** Plotly's own legend would cut a long name. */
const curveLegend = (curves, classes) => legend(curves.map(({ label }) => label), classes);

export const calibrationChart = ({ confidence, accuracy, share }) =>
  chart("Accuracy against stated confidence", () => ({
    traces: [
      diagonal(),
      {
        x: confidence,
        y: accuracy,
        mode: "markers",
        cliponaxis: false,
        marker: {
          color: color("cool"),
          opacity: 0.85,
          size: share.map((part) => 6 + 22 * Math.sqrt(part)),
        },
        text: share.map(
          (part, i) =>
            `says ${percent(confidence[i])}, is right ${percent(accuracy[i])} (${percent(part)} of rows)`,
        ),
        hoverinfo: "text",
      },
    ],
    layout: unitSquare("stated confidence", "answers that were right"),
  }));

/** Steps from zero recall, whose area is the average precision. */
function steppedCurve({ label, recall, precision }, classes) {
  const points = recall
    .map((x, i) => [x, precision[i]])
    .sort(([x1, y1], [x2, y2]) => x1 - x2 || y2 - y1);
  const [x, y] = [
    [0, ...points.map(([x]) => x)],
    [points[0]?.[1], ...points.map(([, y]) => y)],
  ];
  return line(label, x, y, classColor(classes.indexOf(label)), { shape: "vh" });
}

export const precisionRecallChart = (curves, classes) => [
  curveLegend(curves, classes),
  chart("Precision against recall", () => ({
    traces: curves.map((curve) => steppedCurve(curve, classes)),
    layout: unitSquare("recall", "precision"),
  })),
];

function gainCurve({ label, share, gain, lift }, classes) {
  const text = share.map(
    (part, i) =>
      `the top ${percent(part)} hold ${percent(gain[i])}: lift ${metricText(lift[i], "lift")}`,
  );
  return {
    ...line(label, [0, ...share], [0, ...gain], classColor(classes.indexOf(label))),
    text: ["", ...text],
    hoverinfo: "text",
  };
}

export const gainsChart = (curves, classes) => [
  curveLegend(curves, classes),
  chart("The share of a class that the likeliest rows hold", () => ({
    traces: [diagonal(), ...curves.map((curve) => gainCurve(curve, classes))],
    layout: unitSquare("rows taken, likeliest first", "share of the class found"),
  })),
];

const className = (label) => label ?? "(unknown class)";

const CONFUSED_COLUMNS = [
  { title: "Truly", cell: (pair) => wrappable(className(pair.true)), style: "words" },
  { title: "Taken for", cell: (pair) => wrappable(className(pair.predicted)), style: "words" },
  { title: "Rows", cell: (pair) => count(Math.round(pair.count)), style: "number" },
];

export const isMatrixShown = (metrics) => metrics.confusion_matrix.labels.length <= LARGEST_MATRIX;

/** A table, so that it can be read aloud and its labels stay text. */
export function confusion(metrics) {
  if (!isMatrixShown(metrics)) return table(CONFUSED_COLUMNS, metrics.top_confusions);
  const { labels, counts } = metrics.confusion_matrix;
  const names = labels.map(className);
  const isNumbered =
    Math.max(...names.map(({ length }) => length)) * names.length > LONGEST_HEADING;
  const rows = counts.map((cells, truth) => {
    const total = cells.reduce((sum, n) => sum + n, 0);
    const shaded = (n, guess) => {
      const strength = n ? 10 + (45 * n) / total : 0;
      const background = `color-mix(in srgb, var(--${guess === truth ? "cool" : "hot"}) ${strength}%, var(--sunken))`;
      return h(n ? "td" : "td.muted", { style: { background } }, count(Math.round(n)));
    };
    const heading = h("span", wrappable(names[truth]), isNumbered && [" ", badge(truth + 1)]);
    return h("tr", h("th", { scope: "row" }, heading), cells.map(shaded));
  });
  const style = { width: `${80 / labels.length}%` };
  const head = h(
    "tr",
    h("td"),
    names.map((name, i) =>
      h("th", { scope: "col", title: name, style }, isNumbered ? badge(i + 1) : name),
    ),
  );
  const size = labels.length <= 4 ? "roomy" : "";
  return h("div.scroll.whole", h(`table.confusion.${size}`, h("thead", head), h("tbody", rows)));
}
