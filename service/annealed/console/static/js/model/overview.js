// How good a model is, beside what guessing would achieve.

import { h, path } from "../dom.js";
import { modelRef, percent } from "../format.js";
import { metricText, metricTitle } from "../metrics.js";
import { bars, card, empty, link, warnings } from "../widgets.js";
import { abstentionText, ruleText } from "./decision.js";
import { qualityCards, qualityStats } from "./quality.js";
import { segmentsCard } from "./segments.js";

const MOST_COLUMNS = 10;

/** Shuffled rows flatter a table with dates or repeated identifiers, so those are scored too. */
function stricterSplits({ validation_by_time: byTime, validation_by_group: byGroup }) {
  const text = ({ headline, error }, rows) => {
    const { metric, value } = headline ?? { metric: "error", value: error };
    return `${metricTitle(metric)} is ${metricText(value, metric)} under the stricter test of ${rows}.`;
  };
  const figures = [
    byTime && text(byTime, "the latest rows"),
    byGroup && text(byGroup, "unseen groups"),
  ].filter(Boolean);
  return figures.length > 0 && h("p.notice.info", figures.join(" "));
}

function importanceCard(shares) {
  const entries = Object.entries(shares)
    .sort(([, a], [, b]) => b - a)
    .slice(0, MOST_COLUMNS)
    .map(([name, share], _, [[, most]]) => ({
      name,
      share: share / (most || 1),
      text: percent(share),
    }));
  return (
    entries.length > 1 &&
    card("Columns that matter", "Each one's share in the model's decisions.", bars(entries))
  );
}

export function overview(model) {
  const evaluations = path`#/models/${modelRef(model)}/evaluations`;
  const decision = [ruleText(model), abstentionText(model)].filter(Boolean).join(" ");
  const howItDecides = decision && h("p.notice.info", decision);
  const measured = model.metrics.validation ?? model.metrics.train;
  if (!measured) {
    const unmeasured = empty(
      "Not measured yet",
      "This version came from a model file or an earlier release, without rows to measure it on.",
      h("a.button.primary", { href: evaluations }, "Evaluate it on a file"),
    );
    return [howItDecides, h("div.card", unmeasured), importanceCard(model.importance)];
  }
  const metrics = { ...measured, headline: model.headline };
  return [
    qualityStats(metrics, model.metrics.validation ? "held-out rows" : "training rows"),
    h(
      "div.stack.tight",
      howItDecides,
      !model.metrics.validation &&
        h(
          "p.notice",
          "No rows were held out. Expect more errors on new rows than these figures show.",
        ),
      stricterSplits(model.metrics),
      warnings(model.warnings),
    ),
    h("div.pair.figures", qualityCards(metrics, model.classes), importanceCard(model.importance)),
    metrics.segments?.length
      ? segmentsCard(metrics)
      : card("Segments", [
          "None were asked for in training. To see how it does by region, age or any other column, ",
          link(evaluations, "evaluate it on a file"),
          ".",
        ]),
  ];
}
