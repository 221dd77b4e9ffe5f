import { get, post, request, unlessRefused } from "../api.js";
import { madeOf } from "../capabilities.js";
import { fill, h, path, pause, saveFile } from "../dom.js";
import { events } from "../events.js";
import { bytes, count, duration, modelRef, moment, percent, plural } from "../format.js";
import { action, errorNotice } from "../forms.js";
import { headlineText } from "../metrics.js";
import { forwardDrops } from "../train/files.js";
import { TrainingView } from "../train/view.js";
import { badge, link, pageHead, progressBar, warnings } from "../widgets.js";
import { deleteJobButton, hasEnded, jobTitle, secondsTaken, shareDone } from "./jobs.js";

const RECONNECT_MS = 1000;
const CLOCK_MS = 250;
// Before this share of the work, its pace says little.
const TELLING_SHARE = 0.05;
// Past this share only the last fits are left, whose length no earlier pace foretells.
const CLOSING_SHARE = 0.85;

const ACTIVITIES = {
  anneal: () => "Annealing",
  boost: () => "Growing trees",
  candidate: () => "Comparing candidates",
  embed: ({ embedded, texts }) => `Reading texts: ${count(embedded)} of ${count(texts)}`,
  fit: () => "Fitting",
  induce: () => "Finding rules",
  score: () => "Scoring rows",
};

function timeLeft(job) {
  const [elapsed, share, limit] = [secondsTaken(job), shareDone(job), job.request.time_limit_s];
  if (share >= CLOSING_SHARE) return "finishing";
  if (share < TELLING_SHARE) return limit && `at most ${duration(Math.ceil(limit - elapsed))} left`;
  return `about ${duration(Math.max(Math.round((elapsed * (1 - share)) / share), 1))} left`;
}

function describeProgress(job, activity) {
  if (job.status === "queued") return "Waiting for a free worker…";
  if (job.status === "cancelling") return "Stopping…";
  const share = `${Math.round(100 * shareDone(job))}%`;
  const parts = [activity, share, `${duration(secondsTaken(job))} so far`, timeLeft(job)];
  return parts.filter(Boolean).join(" · ");
}

const summary = (title, text, ...actions) =>
  h("div.row.apart", h("div.summary", h("h2", title), h("p.muted", text)), h("div.row", actions));

/** What a model's answers come to, which a headline such as log loss does not say. */
function inPractice({ metrics, headline, classes, positive_class: positive, decision }) {
  const { error, precision, recall } = metrics[headline.split];
  const rows = headline.split === "train" ? "its training rows" : "held-out rows";
  if (classes.length > 2 || (!decision && headline.metric.match(/error|log_loss/)))
    return headline.metric === "error"
      ? `Measured on ${rows}.`
      : `It is wrong on ${percent(error)} of ${rows}.`;
  return `On ${rows} it catches ${percent(recall)} of “${positive}”, and is right about ${percent(precision)} of those that it flags.`;
}

const modelOf = (id) => get(path`v1/models/${id}`).catch(unlessRefused);

// What a job that succeeded has to show, by its type.
const RESULTS = {
  async train({ result: { model_id: id } }, training) {
    const model = await modelOf(id);
    if (!model) return h("p.muted", "The model that this job made has been deleted.");
    training.showTrace(await get(path`v1/models/${id}/trace`));
    const address = path`#/models/${modelRef(model)}`;
    return summary(
      `${modelRef(model)} is ready`,
      `${inPractice(model)} ${headlineText(model.headline)} ${madeOf(model)} in ${bytes(model.size.bytes)}.`,
      h("a.button", { href: address }, "See the model"),
      h("a.button.primary", { href: `${address}/predict` }, "Try it"),
    );
  },
  async evaluate({ request: { model_id: id }, result: { metrics, evaluation_id: evaluation } }) {
    const model = await modelOf(id);
    const href = model && path`#/models/${modelRef(model)}/evaluations?id=${evaluation}`;
    return summary(
      `${model ? modelRef(model) : "A deleted model"} was measured on ${plural(metrics.rows, "row")}`,
      metrics.headline && headlineText(metrics.headline),
      model && h("a.button.primary", { href }, "See the evaluation"),
    );
  },
  async predict({ request: { model_id: id }, result: { url, rows, failed_rows: failed } }) {
    const model = await modelOf(id);
    const download = async () =>
      saveFile(await (await request(`.${url}`)).blob(), "predictions.csv");
    return summary(
      `${model ? modelRef(model) : "A deleted model"} scored ${plural(rows - failed, "row")}`,
      failed > 0 && `${plural(failed, "row")} could not be read. The file says why.`,
      action("button.primary", "Download CSV", download),
    );
  },
};

/** For a type of job that has no view of its own. */
const plainResult = ({ result }) => h("pre", JSON.stringify(result, null, 2));

const settingsLink = ({ id, type, request }, style, text) =>
  type === "train" &&
  h(`a.${style}`, { href: path`#/datasets/${request.dataset_id}?job=${id}` }, text);

async function outcome(job, training) {
  if (job.status === "succeeded")
    return [await (RESULTS[job.type] ?? plainResult)(job, training), warnings(job.warnings)];
  return [
    job.status === "failed"
      ? errorNotice(job.error)
      : h("p", "The job was cancelled, and made nothing."),
    job.type === "train" &&
      h("div.row", settingsLink(job, "button.primary", "Back to the dataset")),
  ];
}

/** Yield a job's events until it ends, and an `outage` for each break in the connection. */
async function* follow(job, signal) {
  let lastId = null;
  while (!signal.aborted) {
    try {
      for await (const event of events(path`v1/jobs/${job.id}/events`, lastId, signal)) {
        lastId = event.id;
        yield event;
        if (event.type === "status" && hasEnded(event.data)) return;
      }
    } catch (error) {
      if (error.status >= 400 && error.status < 500) throw error;
      // A proxy may cut an idle stream. Only a failure to open the next one is worth telling.
      if ("status" in error) yield { type: "outage", data: error };
    }
    await pause(RECONNECT_MS);
  }
}

export async function jobPage({ signal }, id) {
  forwardDrops(signal);
  const job = await get(path`v1/jobs/${id}`);
  const training = new TrainingView();
  const status = h("span", { role: "status" });
  const actions = h("div.row");
  const estimate = h("p.muted.clock");
  const bar = progressBar();
  const cancel = action("button", "Cancel", () => post(path`v1/jobs/${id}/cancel`));
  const trouble = h("div.stack");
  const panel = h("div.card", h("div.row.apart", estimate, cancel), bar, trouble);
  let activity = "Preparing the rows";

  function showProgress() {
    if (status.textContent !== job.status) fill(status, badge(job.status, job.status));
    fill(estimate, describeProgress(job, activity));
    bar.show(shareDone(job));
  }

  async function showOutcome() {
    fill(panel, await outcome(job, training).catch(errorNotice));
    const took = job.started_at && `after ${duration(secondsTaken(job))}`;
    fill(status, badge(job.status, job.status), " ", h("span.muted.small", took));
    fill(
      actions,
      deleteJobButton(job, () => (location.hash = "/jobs")),
      job.status === "succeeded" && settingsLink(job, "button", "Train again"),
    );
  }

  function hear({ type, data }) {
    fill(trouble, type === "outage" && h("p.notice", `${data.message} This page keeps trying.`));
    // Events are replayed from the first, which would take the bar back to where it was then.
    const progress = Math.max(job.progress, data.progress ?? 0);
    if (type === "status") Object.assign(job, data);
    job.progress = progress;
    if (type === "progress") {
      activity = ACTIVITIES[data.phase]?.(data) ?? activity;
      training.addStep(data);
    }
  }

  async function watch() {
    showProgress();
    const clock = setInterval(showProgress, CLOCK_MS);
    try {
      for await (const event of follow(job, signal)) hear(event);
    } finally {
      clearInterval(clock);
    }
    if (signal.aborted) return;
    await showOutcome();
    // Small tables train in a blink, so show again what there was no time to see.
    if (!matchMedia("(prefers-reduced-motion)").matches) training.plane.replay();
  }

  if (job.status === "succeeded") await showOutcome();
  else watch().catch((error) => fill(panel, errorNotice(error)));
  const head = { title: jobTitle(job), badges: status, subtitle: moment(job.created_at) };
  return [pageHead({ eyebrow: link("#/jobs", "Jobs"), ...head }, actions), panel, training.element];
}
