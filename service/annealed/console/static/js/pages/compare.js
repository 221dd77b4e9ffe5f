// Any versions of a name, and other models of its target, side by side on the same rows.

import { all, get, unlessRefused } from "../api.js";
import { fill, h, path } from "../dom.js";
import { modelRef, plural } from "../format.js";
import { action, select } from "../forms.js";
import { comparisonTable, whyUnranked } from "../model/comparison.js";
import { evaluationsUrl, findEvaluation } from "../model/evaluations.js";
import { hasLearntFrom } from "../model/learnt.js";
import { runJob } from "../model/running.js";
import { tableChooser } from "../model/tables.js";
import { aliasBadges, card, later, link, pageHead } from "../widgets.js";

const LATEST_SHOWN = 4;

async function contender(ref, datasetId) {
  const model = await get(path`v1/models/${ref}`);
  if (!datasetId) return { model, metrics: model.metrics.validation };
  const isWanted = (each) => each.dataset_id === datasetId && !each.decision;
  const [evaluation, hasLearnt] = await Promise.all([
    findEvaluation(model, isWanted),
    hasLearntFrom(model, datasetId),
  ]);
  return { model, metrics: evaluation?.metrics, hasLearnt };
}

export async function comparePage({ query, signal }, name) {
  const models = await all("v1/models");
  const versions = models.filter((model) => model.name === name);
  if (!versions.length) throw { status: 404, message: `No model is named “${name}”.` };
  const others = models.filter(
    (model) => model.name !== name && model.target === versions[0].target,
  );
  const offered = [...versions, ...others];
  const usual = versions.filter((model, rank) => rank < LATEST_SHOWN || model.aliases.length);
  const chosen = new Set(
    query.has("with") ? query.getAll("with") : [...usual.map(modelRef), query.get("keep")],
  );
  const isChosen = (model) => chosen.has(modelRef(model));
  const [picker, place, progress] = [h("div.row"), h("div"), h("div.stack.tight")];
  let datasetId = query.get("on");

  async function measure(unmeasured, on) {
    for (const { model } of unmeasured)
      await runJob(evaluationsUrl(model), { dataset_id: on }, progress, signal);
    show();
  }

  async function comparison(refs, on) {
    if (!refs.length) return h("p.muted", "Choose some models above.");
    const contenders = await Promise.all(refs.map((ref) => contender(ref, on)));
    const unmeasured = contenders.filter(({ metrics }) => on && !metrics);
    const flaw = whyUnranked(contenders, on);
    const rows = on ? "the table above" : "each model's own held-out rows";
    return [
      unmeasured.length > 0 &&
        h(
          "div.row",
          action("button.primary", `Measure ${plural(unmeasured.length, "model")} on it`, () =>
            measure(unmeasured, on),
          ),
        ),
      flaw
        ? h("p.notice", `None is marked best. ${flaw}`)
        : h("p.muted.small", `On ${rows}. Green is the best, where they are measured alike.`),
      comparisonTable(contenders, name, !flaw),
    ];
  }

  function show() {
    const refs = offered.filter(isChosen).map(modelRef);
    const state = [...refs.map((ref) => ["with", ref]), ...(datasetId ? [["on", datasetId]] : [])];
    if (signal.aborted) return;
    history.replaceState(null, "", path`#/compare/${name}?` + new URLSearchParams(state));
    fill(place, later(comparison(refs, datasetId)));
  }

  function showPicker() {
    const change = (alter) => {
      alter();
      showPicker();
      show();
      picker.querySelector("select").focus();
    };
    const chip = (model) =>
      h(
        "button.chip",
        {
          "aria-label": `Leave out ${modelRef(model)}`,
          onclick: () => change(() => chosen.delete(modelRef(model))),
        },
        modelRef(model),
        aliasBadges(model),
        h("span.muted", "×"),
      );
    const rest = offered.filter((model) => !isChosen(model)).map(modelRef);
    const adder = select([["", "Add a model…"], ...rest], "", {
      "aria-label": "Add a model",
      onchange: () => change(() => chosen.add(adder.value)),
    });
    fill(picker, offered.filter(isChosen).map(chip), h("div", adder));
  }

  const choose = (dataset) => {
    datasetId = dataset?.id;
    show();
  };
  // A key that may only predict is shown no datasets.
  const chooser = await tableChooser(signal, choose, datasetId).catch(unlessRefused);
  if (!chooser) choose(null);
  showPicker();
  return [
    pageHead({ eyebrow: link("#/models", "Models"), title: `Versions of ${name}` }),
    card("Models", `Any version, or another model that predicts “${versions[0].target}”.`, picker),
    chooser &&
      card(
        "Rows to measure them on",
        "A labelled table that none has learnt from makes a fair test. Without one, each shows its own held-out rows.",
        chooser,
      ),
    card("Side by side", null, progress, place),
  ];
}
