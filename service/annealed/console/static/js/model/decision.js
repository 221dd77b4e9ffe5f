// How a model turns probabilities into a label, in words.

import { number, percent } from "../format.js";

export const thresholdText = (threshold) => `${number(Number((100 * threshold).toPrecision(3)))}%`;

const GOALS = { precision: "a precision of", recall: "a recall of", rate: "flagging" };

function goalText({ goal, goal_met: isMet }) {
  const [name, value] = Object.entries(goal ?? {}).find(([, given]) => given != null) ?? [];
  if (!name) return "";
  return ` That was chosen for ${GOALS[name]} ${percent(value)}${isMet ? "" : ", which is out of reach"}.`;
}

function costsText(costs) {
  const [dearest] = Object.entries(costs)
    .flatMap(([truth, row]) => Object.entries(row).map(([given, cost]) => ({ truth, given, cost })))
    .sort((a, b) => b.cost - a.cost);
  const example = dearest
    ? `, and taking “${dearest.truth}” for “${dearest.given}” costs ${number(dearest.cost)}`
    : "";
  return `It gives the answer of least expected cost${example}.`;
}

/** Why its label may be another than the likeliest class, or null if nothing says so. */
export function ruleText({ decision, settings, positive_class: positive, headline }) {
  if (decision?.threshold != null)
    return `It answers “${positive}” from a probability of ${thresholdText(decision.threshold)} up.${goalText(decision)}`;
  if (decision?.costs || settings.costs) return costsText(decision?.costs ?? settings.costs);
  if (settings.class_weight === "balanced")
    return "It was trained to count every class the same, so a rare class needs less probability than a common one.";
  if (settings.class_weight)
    return "It was trained with class weights, so a class that weighs more needs less probability.";
  if (headline?.metric === "macro_f1")
    return "It was tuned for macro F1, so a rare class needs less probability than a common one.";
  return null;
}

/** When it gives no label, or null if nothing says so. */
export function abstentionText({ decision }) {
  const cases = [
    decision?.min_confidence > 0 && `less likely than ${percent(decision.min_confidence)}`,
    decision?.abstain_within > 0 && `within ${percent(decision.abstain_within)} of the threshold`,
    decision?.min_familiarity > 0 && "for a row unlike those of training",
  ].filter(Boolean);
  return cases.length ? `It holds back an answer that is ${cases.join(", or ")}.` : null;
}
