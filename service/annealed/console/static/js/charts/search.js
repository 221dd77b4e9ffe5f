// The candidates that a search tried.

import { bytes, KINDS, madeOf, percent } from "../format.js";
import { classColor, color } from "../theme.js";
import { chart, line, logAxis, percentAxis } from "./chart.js";

export const SIZE_CHART_EXPLAINED =
  "Each dot is a candidate; a star marks the choice. The line joins the best.";

/** The candidates that no smaller one matches. */
function frontier(candidates) {
  const best = [];
  for (const candidate of candidates.toSorted((a, b) => a.bytes - b.bytes || a.error - b.error)) {
    if (!best.length || candidate.error < best.at(-1).error) best.push(candidate);
  }
  return best;
}

function dots(kind, position, candidates) {
  const own = candidates.filter((candidate) => candidate.kind === kind);
  return {
    name: KINDS[kind].name,
    x: own.map((candidate) => candidate.bytes),
    y: own.map((candidate) => candidate.error),
    text: own.map(
      (candidate) =>
        `${madeOf(candidate)}, ${bytes(candidate.bytes)}: ${percent(candidate.error)}`,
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
  y: chosen.map((candidate) => candidate.error),
  hoverinfo: "skip",
  showlegend: false,
  mode: "markers",
  cliponaxis: false,
  marker: { size: 19, symbol: "star-open", color: color("ink") },
});

export const sizeChart = (currentCandidates) =>
  chart("Held-out error against file size", () => {
    const candidates = currentCandidates();
    const best = frontier(candidates);
    const edge = line(
      "best",
      best.map((one) => one.bytes),
      best.map((one) => one.error),
      color("line-strong"),
      { shape: "hv", width: 1.5 },
    );
    return {
      traces: [
        { ...edge, showlegend: false, hoverinfo: "skip" },
        ...Object.keys(KINDS).map((kind, i) => dots(kind, i, candidates)),
        star(candidates.filter(({ chosen }) => chosen)),
      ],
      layout: {
        showlegend: true,
        xaxis: logAxis(
          "bytes",
          candidates.map((one) => one.bytes),
          { tickformat: "~s" },
        ),
        yaxis: percentAxis("held-out error", { rangemode: "tozero" }),
      },
    };
  });
