// Plotly, in the console's colours. It is large, so it loads when the first chart appears.

import { fill, h } from "../dom.js";
import { errorNotice } from "../forms.js";
import { color } from "../theme.js";

const CONFIG = { displayModeBar: false, typesetMath: false };
let library = null;

function plotly() {
  library ??= new Promise((resolve, reject) => {
    const onerror = () => {
      library = null;
      reject(new Error("The chart library did not load."));
    };
    const onload = () => resolve(window.Plotly);
    document.head.append(h("script", { src: "console/vendor/plotly.min.js", onload, onerror }));
  });
  return library;
}

/** Plotly reads a subset of HTML, links included. Every string of a user's passes through this. */
export const plain = (text) =>
  text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

export const axis = (title, extra = {}) => ({
  title: { text: plain(title), standoff: 8 },
  gridcolor: color("line"),
  zeroline: false,
  ticks: "",
  ticklabelstandoff: 5,
  automargin: true,
  fixedrange: true,
  ...extra,
});

export const percentAxis = (title, extra = {}) => axis(title, { tickformat: ".2~%", ...extra });

/** A logarithmic axis around `values`, wide enough to show two round ticks. */
export function logAxis(title, values, { reversed = false, ...extra } = {}) {
  const [low, high] = [Math.min(...values), Math.max(...values)].map(Math.log10);
  const margin = Math.max(0.04 * (high - low), (0.8 - (high - low)) / 2);
  const range = [low - margin, high + margin];
  const dtick = high - low > 2 ? 1 : "D2";
  return axis(title, {
    type: "log",
    range: reversed ? range.reverse() : range,
    dtick,
    tickformat: "~g",
    ...extra,
  });
}

export const line = (name, x, y, tone, style = {}) => ({
  name: plain(name),
  x,
  y,
  mode: x.length > 1 ? "lines" : "markers",
  marker: { color: tone },
  line: { color: tone, width: 2.2, ...style },
});

/** A dotted line across the whole plot, where the axis "x" or "y" has `value`. */
export const guide = (name, value) => ({
  type: "line",
  ...(name === "x"
    ? { x0: value, x1: value, yref: "paper", y0: 0, y1: 1 }
    : { y0: value, y1: value, xref: "paper", x0: 0, x1: 1 }),
  line: { color: color("muted"), width: 1, dash: "dot" },
});

function themed(layout, element) {
  return {
    width: element.clientWidth,
    height: element.clientHeight,
    margin: { l: 8, r: 12, t: 8, b: 8 },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { family: getComputedStyle(element).fontFamily, size: 12, color: color("muted") },
    hoverlabel: {
      bgcolor: color("surface"),
      bordercolor: color("line-strong"),
      font: { color: color("ink") },
      namelength: -1,
    },
    legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom" },
    ...layout,
  };
}

/**
 * An element that shows the {traces, layout} that `describe` returns, and asks again whenever the
 * size or the theme changes or its `draw` is called.
 */
export function chart(label, describe, height = 280) {
  const element = h("div.chart", {
    role: "img",
    "aria-label": label,
    style: { height: `${height}px` },
  });
  let isDue = false;

  async function draw() {
    if (isDue) return;
    isDue = true;
    try {
      const Plotly = await plotly();
      await new Promise(requestAnimationFrame);
      if (!element.clientWidth) return;
      const { traces, layout } = describe();
      Plotly.react(element, traces, themed(layout, element), CONFIG);
    } catch (error) {
      fill(element, errorNotice(error));
    } finally {
      isDue = false;
    }
  }

  // A page may wait for more answers between making a chart and showing it.
  let wasShown = false;
  const observer = new ResizeObserver(() => {
    if (element.isConnected) {
      wasShown = true;
      addEventListener("themechange", draw);
      draw();
    } else if (wasShown) {
      removeEventListener("themechange", draw);
      observer.disconnect();
      window.Plotly?.purge(element);
    }
  });
  observer.observe(element);
  return Object.assign(element, { draw });
}
