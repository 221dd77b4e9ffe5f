// Figures over time.

import { classColor } from "../theme.js";
import { legend } from "../widgets.js";
import { axis, chart, guide, line, plain } from "./chart.js";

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
  // Between a few days, Plotly would count hours.
  const areDays = times.every((at) => at.includes("T00:00:00"));
  const ticks =
    areDays && times.length <= FEW_DAYS ? { tickvals: times, tickformat: "%b %-d" } : {};
  return [
    legend(names),
    chart(`${title} over time`, () => ({
      traces: series.map(trace),
      layout: {
        showlegend: false,
        shapes: rule == null ? [] : [guide("y", rule)],
        xaxis: axis("UTC", { type: "date", ...ticks }),
        yaxis: axis(title, { rangemode: "tozero", tickformat }),
      },
    })),
  ];
}
