// A threshold to drag, with what it gives on the held-out rows, and to save as a version.

import { get, post } from "../api.js";
import { thresholdChart } from "../charts/threshold.js";
import { fill, h, path } from "../dom.js";
import { count, modelRef, percent } from "../format.js";
import { errorNotice, field, form, select } from "../forms.js";
import { percentage } from "../inputs.js";
import { card, facts } from "../widgets.js";
import { reasonInput, servedVersion } from "./aliases.js";
import { abstentionText, thresholdText } from "./decision.js";
import { unlessLacking } from "./lacking.js";

const GOALS = [
  ["recall", "Find this share of them"],
  ["precision", "Be right on this share of flags"],
  ["rate", "Flag this share of all rows"],
];

const percentInput = (attributes) => percentage({ min: 0, required: true, ...attributes });

/** A new version's decision replaces the old one whole, so any abstention is carried over. */
function saveForm(model, controls, button, readRule) {
  const { costs, threshold, goal, goal_met, ...abstention } = model.decision ?? {};
  const reason = reasonInput();
  return form("form.inline-form", [controls, field("Reason", reason)], button, async () => {
    const saved = await post(path`v1/models/${model.id}/versions`, {
      decision: { ...abstention, ...readRule() },
      reason: reason.value || null,
    });
    location.hash = path`/models/${modelRef(saved)}`;
  });
}

const thresholdForm = (model, input, read, consequence) => [
  saveForm(
    model,
    field("Threshold, in %", input),
    h("button.primary", "Save as a new version"),
    () => ({ threshold: read() }),
  ),
  h("p.muted.small", consequence),
];

function outcomes(item, present, positive) {
  const outcome = (key, name, tone, note) => {
    const change = Math.round(item[key]) - Math.round(present[key]);
    return h(
      `div.outcome.${tone}`,
      h("dt", name),
      h(
        "dd",
        h("span.figure", count(Math.round(item[key]))),
        change !== 0 && h("span.change", `${change < 0 ? "−" : "+"}${count(Math.abs(change))}`),
      ),
      h("dd.muted.small", note),
    );
  };
  return [
    h(
      "dl.outcomes",
      outcome("true_positives", "Found", "right", `“${positive}”, and flagged`),
      outcome("false_negatives", "Missed", "wrong", `“${positive}”, but not flagged`),
      outcome("false_positives", "False alarms", "wrong", "flagged, but not so"),
      outcome("true_negatives", "Left alone", "right", "not flagged, and rightly"),
    ),
    facts([
      ["Precision", percent(item.precision)],
      ["Recall", percent(item.recall)],
      ["Rows flagged", percent(item.rate)],
    ]),
  ];
}

function explorer(model, { items, threshold, rows, positive_class: positive }, consequence) {
  const present = items.reduce((best, item) =>
    Math.abs(item.threshold - threshold) < Math.abs(best.threshold - threshold) ? item : best,
  );
  const counts = h("div.stack.tight");
  const typed = percentInput({ onchange: countTyped });
  const picture = thresholdChart(items, present, choose);
  let chosen;

  function show(item) {
    fill(counts, outcomes(item, present, positive));
    picture.moveTo(item);
  }

  function choose(item) {
    chosen = item.threshold;
    typed.value = parseFloat(thresholdText(chosen));
    show(item);
  }

  async function countTyped() {
    if (!typed.checkValidity()) return;
    const at = (chosen = typed.read());
    try {
      const {
        items: [item],
      } = await get(path`v1/models/${model.id}/thresholds`, { at });
      if (at === chosen) show(item);
    } catch (error) {
      fill(counts, errorNotice(error));
    }
  }

  choose(present);
  return card(
    "Threshold",
    `A row is flagged as “${positive}” from this probability up. Drag the line, or use the arrow keys, to see what that does to the ${count(rows)} held-out rows. Changes are against this version's ${thresholdText(threshold)}.`,
    h("div.explorer", picture, counts),
    thresholdForm(model, typed, () => chosen, consequence),
  );
}

function goalCard(model) {
  const [kind, share] = [select(GOALS), percentInput({ placeholder: "90" })];
  const controls = [field("Goal", kind), field("Share, in %", share)];
  const read = () => ({ goal: { [kind.value]: share.read() } });
  return card(
    "Or name a goal",
    `For the “${model.positive_class}” rows. The threshold is found for you, with a margin so that a recall or a precision should hold on new rows too.`,
    saveForm(model, controls, h("button", "Find it and save"), read),
  );
}

function uncountedCard(model, consequence) {
  const typed = percentInput();
  return card(
    "Threshold",
    `This version has no held-out rows to count: it was imported, trained without validation or stored by an earlier release. Train it again to see them. You can still say from what probability it answers “${model.positive_class}”.`,
    thresholdForm(model, typed, typed.read, consequence),
  );
}

export async function thresholdView(model) {
  const [thresholds, served] = await Promise.all([
    get(path`v1/models/${model.id}/thresholds`).catch(unlessLacking),
    servedVersion(model.name),
  ]);
  const consequence = [
    served.aliases.includes("production")
      ? `Saving trains nothing. Callers of “${model.name}” keep version ${served.version} until you promote the new one.`
      : `Saving trains nothing. Callers of “${model.name}” get the new version at once, since none is marked production.`,
    model.decision?.costs && "The threshold replaces this version's costs.",
    abstentionText(model) && `${abstentionText(model)} That is kept, and the counts ignore it.`,
  ]
    .filter(Boolean)
    .join(" ");
  if (!thresholds) return uncountedCard(model, consequence);
  return [explorer(model, thresholds, consequence), goalCard(model)];
}
