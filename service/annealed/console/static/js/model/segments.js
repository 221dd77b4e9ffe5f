// How a model does on parts of the rows.

import { spans } from "../charts/spans.js";
import { fill, h } from "../dom.js";
import { count } from "../format.js";
import { field, select } from "../forms.js";
import { metricText, metricTitle } from "../metrics.js";
import { card } from "../widgets.js";

const WITH_INTERVALS = ["error", "auc", "precision", "recall", "positive_rate", "prevalence"];

function figure(metrics, name) {
  if (name === metrics.headline?.metric) return metrics.headline;
  return { value: metrics[name], interval: metrics[`${name}_interval`] };
}

function entry(segment, name, overall) {
  const { value, interval } = figure(segment, name);
  const [from, to] = interval ?? [value ?? overall, value ?? overall];
  const standsOut = interval && (to < overall || from > overall);
  return {
    name: [segment.value ?? "(missing)", h("span.muted.small", ` · ${count(segment.rows)}`)],
    from,
    to,
    dot: value,
    text: metricText(value, name),
    color: standsOut ? "var(--hot)" : "var(--line-strong)",
  };
}

export function segmentsCard(metrics) {
  const names = [...new Set([metrics.headline?.metric, ...WITH_INTERVALS])].filter(
    (name) => name && figure(metrics, name).value != null,
  );
  const columns = h("div.flowing");
  const choice = select(
    names.map((name) => [name, metricTitle(name)]),
    names[0],
    { onchange: show },
  );

  function show() {
    const overall = figure(metrics, choice.value).value;
    const groups = Map.groupBy(metrics.segments, ({ column }) => column);
    const charts = [...groups].map(([column, segments]) => {
      const entries = segments.map((segment) => entry(segment, choice.value, overall));
      return h("div.stack.tight", h("h3", column), spans(entries, { rule: overall }));
    });
    fill(columns, charts);
  }

  if (!names.length) return null;
  show();
  return card(
    "Segments",
    "Each has its number of rows, its figure and the 95% interval. The line is the figure of all rows, and an interval that misses it is orange.",
    h("div.fields", field("Figure", choice)),
    columns,
  );
}
