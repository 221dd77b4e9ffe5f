// Precision and recall against the threshold, under a slider that lies across the plot.

import { h } from "../dom.js";
import { percent } from "../format.js";
import { classColor, color } from "../theme.js";
import { legend } from "../widgets.js";
import { chart, line, percentAxis } from "./chart.js";

const MARGIN = { l: 44, r: 18, t: 14, b: 48 };
const CURVES = { precision: "precision", recall: "recall", "rows flagged": "rate" };
// By key, how many of the counted thresholds to move.
const STEPS = {
  ArrowLeft: -1,
  ArrowDown: -1,
  ArrowRight: 1,
  ArrowUp: 1,
  PageDown: -10,
  PageUp: 10,
};

/** `onchoose` hears of the item that the user moves to, and `moveTo` puts the slider on any. */
export function thresholdChart(items, present, onchoose) {
  const thresholds = items.map(({ threshold }) => threshold);
  const names = Object.keys(CURVES);
  let at = present.threshold;

  const curve = (name, position) =>
    line(
      name,
      thresholds,
      items.map((item) => item[CURVES[name]]),
      classColor(position),
    );
  const picture = chart(
    "Precision, recall and rows flagged against the threshold",
    () => ({
      traces: [
        line("", [present.threshold, present.threshold], [0, 1], color("muted"), {
          dash: "dot",
          width: 1,
        }),
        ...names.map(curve),
      ],
      layout: {
        showlegend: false,
        hovermode: false,
        margin: MARGIN,
        xaxis: percentAxis("threshold", { range: [0, 1], automargin: false }),
        yaxis: percentAxis("", { range: [-0.01, 1.01], automargin: false }),
      },
    }),
    300,
  );

  function oninput() {
    const gaps = thresholds.map((threshold) => Math.abs(threshold - slider.value));
    onchoose(items[gaps.indexOf(Math.min(...gaps))]);
  }

  // The thresholds lie closer where the rows do, so a step of fixed length would not do.
  function onkeydown(event) {
    const step = STEPS[event.key];
    if (!step) return;
    event.preventDefault();
    const ahead = items.filter(({ threshold }) => (threshold - at) * step > 0);
    if (ahead.length) onchoose(step > 0 ? ahead.slice(0, step).at(-1) : ahead.slice(step)[0]);
  }

  const slider = h("input", {
    type: "range",
    min: 0,
    max: 1,
    step: "any",
    "aria-label": "Threshold",
    oninput,
    onkeydown,
  });
  const { l, r, t, b } = MARGIN;
  const overlay = h("div.over-plot", { style: { inset: `${t}px ${r}px ${b}px ${l}px` } }, slider);

  function moveTo({ threshold, precision, recall }) {
    slider.value = at = threshold;
    slider.ariaValueText = `${percent(at)}: precision ${percent(precision)}, recall ${percent(recall)}`;
  }

  const element = h("div.stack.tight", legend(names), h("div.draggable", picture, overlay));
  return Object.assign(element, { moveTo });
}
