import { get, unlessRefused, post, request } from "../api.js";
import { fill, h, path, pause, saveFile } from "../dom.js";
import { events } from "../events.js";
import { bytes, count, duration, madeOf, modelRef, percent } from "../format.js";
import { action, errorNotice } from "../forms.js";
import { TrainingView } from "../train/view.js";
import { badge, facts, link, pageHead, warnings } from "../widgets.js";
import { jobTitle, secondsTaken } from "./lists.js";

const FINAL = ["succeeded", "failed", "cancelled"];
const RECONNECT_MS = 1000;

function timeLeft({ status, progress, started_at: start, request: { time_limit_s: limit } }) {
  if (status === "queued") return "Waiting for a free worker…";
  if (status === "cancelling") return "Stopping…";
  const elapsed = Math.max((Date.now() - new Date(start)) / 1000, 0);
  const estimates = [
    progress >= 0.05 && (elapsed * (1 - progress)) / progress,
    limit && limit - elapsed,
  ].filter(Boolean);
  const left = estimates.length
    ? `about ${duration(Math.max(Math.ceil(Math.min(...estimates)), 1))} left`
    : "working out the time left";
  return `${Math.round(100 * progress)}% · ${left}`;
}

function trained(model) {
  const metrics = model.metrics.validation ?? model.metrics.train;
  const address = path`#/models/${modelRef(model)}`;
  return h(
    "div.row.apart",
    h(
      "div",
      h("h2", `${modelRef(model)} is ready`),
      h(
        "p.muted",
        `Wrong on ${percent(metrics.error)} of ${model.metrics.validation ? "held-out" : "training"} rows, where guessing is wrong on ${percent(metrics.baseline_error)}. ${madeOf(model)} in ${bytes(model.size.bytes)}.`,
      ),
    ),
    h(
      "div.row",
      h("a.button", { href: address }, "See the model"),
      h("a.button.primary", { href: `${address}/predict` }, "Try it"),
    ),
  );
}

// What a job that succeeded has to show, by its type.
const RESULTS = {
  async train({ model_id: id }, training) {
    const model = await get(path`v1/models/${id}`).catch(unlessRefused);
    if (!model) return h("p.muted", "The model that this job made has been deleted.");
    training.showTrace(await get(path`v1/models/${id}/trace`));
    return trained(model);
  },
  evaluate: ({ metrics }) =>
    facts([
      ["Rows", count(metrics.rows)],
      ["Error", percent(metrics.error)],
      ["Baseline error", percent(metrics.baseline_error)],
      ["Macro F1", percent(metrics.macro_f1)],
    ]),
  predict: ({ url, rows }) =>
    h(
      "div.row.apart",
      h("p", `${count(rows)} rows were scored.`),
      action("button.primary", "Download CSV", async () =>
        saveFile(await (await request(`.${url}`)).blob(), "predictions.csv"),
      ),
    ),
};

async function outcome(job, training) {
  if (job.status === "succeeded")
    return [await RESULTS[job.type](job.result, training), warnings(job.warnings)];
  return [
    job.error && job.status === "failed"
      ? errorNotice({ message: job.error.detail })
      : h("p", "The job was cancelled, and made nothing."),
    job.type === "train" && link(path`#/datasets/${job.request.dataset_id}`, "Back to the dataset"),
  ];
}

/** Tell `listener` of each event until the job ends, through any break in the connection. */
async function follow(job, listener, signal) {
  let lastId = null;
  while (!signal.aborted) {
    try {
      for await (const event of events(path`v1/jobs/${job.id}/events`, lastId, signal)) {
        lastId = event.id;
        listener(event);
        if (event.type === "status" && FINAL.includes(event.data.status)) return;
      }
    } catch (error) {
      if (error.status >= 400 && error.status < 500) throw error;
      listener({ type: "outage" });
    }
    await pause(RECONNECT_MS);
  }
}

export async function jobPage({ signal }, id) {
  const job = await get(path`v1/jobs/${id}`);
  const training = new TrainingView();
  const status = h("span", { role: "status" });
  const estimate = h("p.muted");
  const bar = h("div.progress", { role: "progressbar", "aria-label": "Progress" }, h("div"));
  const cancel = action("button", "Cancel", () => post(path`v1/jobs/${id}/cancel`));
  const panel = h("div.card", h("div.row.apart", estimate, cancel), bar);
  let isOffline = false;

  function showProgress() {
    if (status.textContent !== job.status) fill(status, badge(job.status, job.status));
    fill(
      estimate,
      isOffline ? "The server does not answer. The job will go on when it is back…" : timeLeft(job),
    );
    bar.ariaValueNow = Math.round(100 * job.progress);
    bar.firstChild.style.clipPath = `inset(0 ${100 - 100 * job.progress}% 0 0)`;
  }

  async function showOutcome() {
    fill(panel, await outcome(job, training).catch(errorNotice));
    fill(
      status,
      badge(job.status, job.status),
      " ",
      h("span.muted.small", job.started_at && `after ${duration(secondsTaken(job))}`),
    );
  }

  function hear({ type, data }) {
    isOffline = type === "outage";
    if (type === "status") Object.assign(job, data);
    if (type === "progress") {
      job.progress = Math.max(job.progress, data.progress ?? 0);
      training.addStep(data);
    }
    showProgress();
  }

  async function watch() {
    showProgress();
    const clock = setInterval(showProgress, 1000);
    await follow(job, hear, signal).finally(() => clearInterval(clock));
    if (signal.aborted) return;
    await showOutcome();
    // Small tables train in a blink, so show again what there was no time to see.
    if (!matchMedia("(prefers-reduced-motion)").matches) training.plane.replay();
  }

  if (job.status === "succeeded") await showOutcome();
  else watch().catch((error) => fill(panel, errorNotice(error)));
  return [
    pageHead({ eyebrow: link("#/jobs", "Jobs"), title: jobTitle(job), badges: status }),
    panel,
    training.element,
  ];
}
