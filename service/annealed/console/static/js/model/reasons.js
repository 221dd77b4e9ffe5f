// Why a row got its label, as a sum that runs from a baseline to the answer.

import { spans } from "../charts/spans.js";
import { h } from "../dom.js";
import { columnCount, signed } from "../format.js";
import { classColor } from "../theme.js";
import { classLabel } from "../widgets.js";
import { columnWithValue } from "./columns.js";

export const MOST_REASONS = 100;
const SHOWN = 8;
const NEGLIGIBLE = 0.005; // It would be printed as zero.

const total = (steps) => steps.reduce((sum, { amount }) => sum + amount, 0);

/** In the log odds of the probabilities shown, with the same reasons as a scored file gives. */
function calibratedSum(model, answer, { label }) {
  const [{ classes }, [shares], [reasons]] = [model, answer.probabilities, answer.reasons];
  const own = classes.indexOf(label);
  const others = shares.with(own, -1);
  const rival = others.indexOf(Math.max(...others));
  const end = Math.log(shares[own] / shares[rival]);
  const steps = reasons.map(({ column, value, effect }) => ({
    name: columnWithValue(model, column, value),
    amount: effect,
  }));
  return {
    rival: classes[rival],
    baseline: end - total(steps),
    steps,
    end,
    scale: "In log odds: 0 is even, and +0.69 doubles the odds.",
  };
}

const marginSum = (model, { runner_up: rival, baseline, margin, contributions }) => ({
  rival,
  baseline,
  steps: contributions.map(({ columns, value, contribution }) => ({
    name: columns.length > 1 ? columns.join(" and ") : columnWithValue(model, columns[0], value),
    amount: contribution,
  })),
  end: margin,
  scale: "In the model's own score, before it becomes a probability: 0 is even.",
});

export function reasonsView(model, answer) {
  const [why] = answer.explanations;
  // The reasons of a wider model stop short of the whole sum, and a certainty has no log odds.
  const calibrated = columnCount(model) <= MOST_REASONS ? calibratedSum(model, answer, why) : null;
  const { rival, baseline, steps, end, scale } = Number.isFinite(calibrated?.end)
    ? calibrated
    : marginSum(model, why);
  const shown = steps
    .filter(({ amount }) => Math.abs(amount) >= NEGLIGIBLE)
    .sort((a, b) => Math.abs(b.amount) - Math.abs(a.amount))
    .slice(0, SHOWN);
  const rest = { name: "Everything else", amount: end - baseline - total(shown) };
  const tone = (amount) => classColor(model.classes.indexOf(amount > 0 ? why.label : rival));

  // The running sum is what is rounded, so that the figures add up as they are printed.
  const rounded = (value) => Math.round(100 * value) / 100;
  const sum = (name, to) => ({
    name,
    from: 0,
    to,
    text: signed(rounded(to)),
    color: "var(--muted)",
    isSum: true,
  });
  let to = baseline;
  const entries = (Math.abs(rest.amount) >= NEGLIGIBLE ? [...shown, rest] : shown).map(
    ({ name, amount }) => {
      const from = to;
      to += amount;
      return { name, from, to, text: signed(rounded(to) - rounded(from)), color: tone(amount) };
    },
  );
  const [ours, theirs] = [why.label, rival].map((label) => classLabel(label, model.classes));
  return h(
    "div.stack.tight.reasons",
    h("h3", h("span.muted", "For "), ours, h("span.muted", ", against "), theirs),
    spans([sum("Baseline", baseline), ...entries, sum("This row", to)]),
    h(
      "p.muted.small",
      `The baseline is where the model stands before it reads these values. ${scale}`,
    ),
  );
}
