// Measuring a model on a labelled file, and the measurements so far.

import { get, unlessRefused } from "../api.js";
import { fill, h, path } from "../dom.js";
import { count, modelRef, moment, plural } from "../format.js";
import { field, form, select } from "../forms.js";
import { metricText, metricTitle } from "../metrics.js";
import { badge, card, link, pagedTable, timeColumn, warnings } from "../widgets.js";
import { tableDriftCard } from "./drift.js";
import { hasLearntFrom } from "./learnt.js";
import { qualityCards, qualityStats } from "./quality.js";
import { runJob } from "./running.js";
import { segmentsCard } from "./segments.js";
import { tableChooser } from "./tables.js";

export const evaluationsUrl = (model) => path`v1/models/${model.id}/evaluations`;
const address = (model) => path`#/models/${modelRef(model)}/evaluations`;
const nameOf = (evaluation) => evaluation.dataset_name ?? "A dataset";

/** The newest that passes `test`, if any. */
export async function findEvaluation(model, test) {
  let page = {};
  do {
    page = await get(evaluationsUrl(model), { limit: 20, after: page.next });
    const found = page.items.find(test);
    if (found) return found;
  } while (page.next);
  return null;
}

async function evaluationView(model, id) {
  const evaluation = await findEvaluation(model, (each) => each.id === id);
  if (!evaluation) throw { status: 404, message: `${modelRef(model)} has no such evaluation.` };
  const { metrics } = evaluation;
  const job = await get(path`v1/jobs/${evaluation.job_id}`).catch(unlessRefused);
  const isOwnJob = job?.type === "evaluate";
  return [
    h(
      "div.row.apart",
      h(
        "div",
        h("h2", `Evaluated on ${nameOf(evaluation)}`),
        h(
          "p.muted.small",
          `${plural(metrics.rows, "labelled row")} · ${moment(evaluation.created_at)}`,
        ),
      ),
      link(address(model), "All evaluations"),
    ),
    (await hasLearntFrom(model, evaluation.dataset_id)) &&
      h("p.notice", "The model learnt from these rows, so the figures flatter it."),
    evaluation.decision &&
      h("p.notice.info", "It was measured under a decision of its own, in place of the model's."),
    qualityStats(metrics, "this file"),
    isOwnJob && warnings(job.warnings),
    h("div.pair.figures", qualityCards(metrics, model.classes)),
    metrics.segments?.length > 0 && segmentsCard(metrics),
    isOwnJob && job.result.drift && tableDriftCard(job.result.drift, model.classes),
  ];
}

function evaluationList(model) {
  const figure = (name) => ({
    title: metricTitle(name),
    cell: ({ metrics }) => metricText(metrics[name], name),
    style: "number",
  });
  const headline = ({ metrics: { headline: own } }) =>
    own && [
      `${metricTitle(own.metric)} ${metricText(own.value, own.metric)} `,
      h("span.muted", `(a guess: ${metricText(own.baseline, own.metric)}) `),
      own.beats_baseline === false && badge("no better", "failed"),
    ];
  const columns = [
    {
      title: "File",
      cell: (each) => [
        link(address(model) + path`?id=${each.id}`, nameOf(each)),
        each.dataset_id === model.dataset_id && [" ", badge("its training rows")],
      ],
      style: "words",
    },
    { title: "Headline", cell: headline },
    figure("error"),
    figure("auc"),
    { title: "Rows", cell: ({ metrics }) => count(metrics.rows), style: "number" },
    timeColumn("When"),
  ];
  return pagedTable(evaluationsUrl(model), columns, h("p.muted", "None yet."), 20);
}

export async function evaluationsView(model, { query, signal }) {
  if (query.has("id")) return evaluationView(model, query.get("id"));
  const usual = model.settings.segment_by ?? [];
  const segmentBy = select([]);
  const button = h("button.primary", "Evaluate");
  const progress = h("div.stack.tight");
  let dataset;

  function choose(chosen) {
    dataset = chosen;
    button.disabled = segmentBy.disabled = !chosen;
    const names = (chosen?.columns ?? []).map(({ name }) => name);
    fill(
      segmentBy,
      h(
        "option",
        { value: "" },
        usual.length ? `as in training: ${usual.join(", ")}` : "no column",
      ),
      names
        .filter((name) => name !== model.target)
        .map((name) => h("option", { value: name }, name)),
    );
  }

  async function evaluate() {
    const asked = {
      dataset_id: dataset.id,
      segment_by: segmentBy.value ? [segmentBy.value] : null,
    };
    const { result } = await runJob(evaluationsUrl(model), asked, progress, signal);
    if (!signal.aborted) location.hash = address(model) + path`?id=${result.evaluation_id}`;
  }

  const [chooser, list] = await Promise.all([tableChooser(signal, choose), evaluationList(model)]);
  return [
    card(
      "Evaluate on a file",
      `See how the model does on rows that it has never met. The file needs their true labels, in the column “${model.target}”.`,
      chooser,
      form("form.inline-form", field("Break the figures down by", segmentBy), button, evaluate),
      progress,
    ),
    card("Evaluations", null, list),
  ];
}
