// Figures over time.

import { h } from "../dom.js";
import { classColor, color } from "../theme.js";
import { classLabel } from "../widgets.js";
import { axis, chart, line, plain } from "./chart.js";

const FEW_DAYS = 7;

/** `series` are {name, points: [{at, value, text}]}. A dotted line lies at `rule`. */
export function timeline(title, series, { rule, tickformat } = {}) {
  const names = series.map(({ name }) => name);
  const times = [...new Set(series.flatMap(({ points }) => points.map(({ at }) => at)))];
  const trace = ({ name, points }, position) => ({
    ...line(
      name,
      points.map(({ at }) => at),
      points.map(({ value }) => value),
      classColor(position),
    ),
    mode: "lines+markers",
    cliponaxis: false,
    text: points.map(({ text }) => plain(`${name}: ${text}`)),
    hoverinfo: "x+text",
  });
  const ruled = (y) => ({
    type: "line",
    xref: "paper",
    x0: 0,
    x1: 1,
    y0: y,
    y1: y,
    line: { color: color("muted"), width: 1, dash: "dot" },
  });
  // Between a few days, Plotly would count hours.
  const areDays = times.every((at) => at.includes("T00:00:00"));
  const ticks =
    areDays && times.length <= FEW_DAYS ? { tickvals: times, tickformat: "%b %-d" } : {};
  return [
    h(
      "div.legend",
      names.map((name) => classLabel(name, names)),
    ),
    chart(`${title} over time`, () => ({
      traces: series.map(trace),
      layout: {
        showlegend: false,
        shapes: rule == null ? [] : [ruled(rule)],
        xaxis: axis("UTC", { type: "date", ...ticks }),
        yaxis: axis(title, { rangemode: "tozero", tickformat }),
      },
    })),
  ];
}
