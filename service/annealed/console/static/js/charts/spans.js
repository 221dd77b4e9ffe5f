// Bars that need not start at the edge: steps of a sum, effects around zero, and intervals.

import { h } from "../dom.js";
import { wrappable } from "../widgets.js";

/**
 * `entries` are {name, from, to, text, color?, dot?, isSum?}, on one scale that takes in `limits`.
 * A line crosses them all at `rule`.
 */
export function spans(entries, { rule = 0, limits = [] } = {}) {
  const ends = [rule, ...limits, ...entries.flatMap(({ from, to }) => [from, to])];
  const low = Math.min(...ends);
  const share = (length) => `${(100 * length) / (Math.max(...ends) - low || 1)}%`;
  const rows = entries.map(({ name, from, to, text, color = "", dot, isSum }) => {
    const [left, width] = [Math.min(from, to) - low, Math.abs(to - from)].map(share);
    return h(
      isSum ? "div.sum" : "div",
      h("span.name", wrappable(name)),
      h(
        "span.lane",
        h("span.rule", { style: { left: share(rule - low) } }),
        h("span.bar", { style: { left, width, background: color } }),
        dot != null && h("span.dot", { style: { left: share(dot - low) } }),
      ),
      h("span.number", text),
    );
  });
  return h("div.spans", rows);
}
