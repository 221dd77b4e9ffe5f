import { serverNow } from "../api.js";
import { fill, h, path, pause } from "../dom.js";
import { duration, words } from "../format.js";
import { errorNotice } from "../forms.js";
import { forwardDrops } from "../train/files.js";
import { actionsColumn, badge, deleteButton, link, pagedTable, pageHead } from "../widgets.js";
import { CREATED, nothingYet, uploadLink } from "./lists.js";

const REFRESH_MS = 2000;
const JOB_TYPES = { train: "Training", evaluate: "Evaluation", predict: "Batch prediction" };

export const hasEnded = ({ status }) => ["succeeded", "failed", "cancelled"].includes(status);

export const jobTitle = ({ type, request }) =>
  [JOB_TYPES[type] ?? words(type), request.model_name].filter(Boolean).join(" ");

/** So far, if it is still running, and then in whole seconds. */
export function secondsTaken({ started_at: start, finished_at: end }) {
  if (!start) return null;
  if (end) return (new Date(end) - new Date(start)) / 1000;
  return Math.max(Math.floor((serverNow() - new Date(start)) / 1000), 0);
}

/** A job's progress from 0 to 1. It is at least as far on as its time limit says. */
export function shareDone(job) {
  const limit = job.request.time_limit_s;
  const byClock = limit && job.status === "running" ? secondsTaken(job) / limit : 0;
  return Math.max(job.progress, Math.min(byClock, 0.99));
}

const jobUrl = ({ id }) => path`v1/jobs/${id}`;

export const deleteJobButton = (job, then) =>
  deleteButton("this job", "Its record is removed. Whatever it made is kept.", jobUrl(job), then);

const status = (job) => [
  badge(job.status, job.status),
  job.status === "running" && h("span.muted.small", ` ${Math.round(100 * shareDone(job))}%`),
];

export async function jobsPage({ signal }) {
  forwardDrops(signal);
  const columns = [
    { title: "Job", cell: (job) => link(path`#/jobs/${job.id}`, jobTitle(job)) },
    { title: "Status", cell: status },
    { title: "Took", cell: (job) => duration(secondsTaken(job)), style: "number" },
    CREATED,
    actionsColumn((job) => hasEnded(job) && deleteJobButton(job, () => list.refresh())),
  ];
  const nothing = nothingYet("jobs", "Training runs as a job, which you can watch here.");
  const list = await pagedTable("v1/jobs", columns, nothing);
  const trouble = h("div.stack");

  async function keepFresh() {
    for (await pause(REFRESH_MS); !signal.aborted; await pause(REFRESH_MS)) {
      if (document.hidden) continue;
      const error = await list.refresh().catch((error) => error);
      fill(trouble, error && errorNotice(error));
      if (error?.status === 401) return;
    }
  }

  keepFresh();
  return [pageHead({ title: "Jobs" }, uploadLink()), trouble, h("div.card", list)];
}
