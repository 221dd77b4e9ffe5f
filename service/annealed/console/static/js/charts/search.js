// The candidates that a search tried.

import { kinds, madeOf } from "../capabilities.js";
import { bytes } from "../format.js";
import { criterionValue, isShare, metricText, metricTitle } from "../metrics.js";
import { classColor, color } from "../theme.js";
import { axis, chart, line, logAxis, percentAxis } from "./chart.js";

export const SIZE_CHART_EXPLAINED =
  "Each dot is a candidate; a star marks the choice. The line joins the best.";

/** The candidates that no smaller one matches. */
function frontier(candidates) {
  const best = [];
  for (const candidate of candidates.toSorted((a, b) => a.bytes - b.bytes || a.loss - b.loss)) {
    if (!best.length || candidate.loss < best.at(-1).loss) best.push(candidate);
  }
  return best;
}

function dots(kind, position, candidates, criterion) {
  const own = candidates.filter((candidate) => candidate.kind === kind);
  return {
    name: kinds[kind].title,
    x: own.map((candidate) => candidate.bytes),
    y: own.map((candidate) => candidate.value),
    text: own.map(
      (candidate) =>
        `${madeOf(candidate)}, ${bytes(candidate.bytes)}: ${metricText(candidate.value, criterion)}`,
    ),
    hoverinfo: "text",
    mode: "markers",
    cliponaxis: false,
    marker: { size: 9, opacity: 0.8, color: classColor(position + 4) },
  };
}

const star = (chosen) => ({
  name: "chosen",
  x: chosen.map((candidate) => candidate.bytes),
  y: chosen.map((candidate) => candidate.value),
  hoverinfo: "skip",
  showlegend: false,
  mode: "markers",
  cliponaxis: false,
  marker: { size: 19, symbol: "star-open", color: color("ink") },
});

/** `currentSearch` gives the candidates, and the criterion that they are chosen by. */
export const sizeChart = (currentSearch) =>
  chart("Held-out quality against file size", () => {
    const { candidates: tried, criterion } = currentSearch();
    const candidates = tried.map((one) => ({ ...one, value: criterionValue(one, criterion) }));
    const best = frontier(candidates);
    const edge = line(
      "best",
      best.map((one) => one.bytes),
      best.map((one) => one.value),
      color("line-strong"),
      { shape: "hv", width: 1.5 },
    );
    return {
      traces: [
        { ...edge, showlegend: false, hoverinfo: "skip" },
        ...Object.keys(kinds).map((kind, i) => dots(kind, i, candidates, criterion)),
        star(candidates.filter(({ chosen }) => chosen)),
      ],
      layout: {
        showlegend: true,
        xaxis: logAxis(
          "bytes",
          candidates.map((one) => one.bytes),
          { tickformat: "~s" },
        ),
        yaxis: (isShare(criterion) ? percentAxis : axis)(metricTitle(criterion)),
      },
    };
  });
