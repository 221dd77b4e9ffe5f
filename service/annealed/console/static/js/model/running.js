// A job that a model's page starts, and waits for.

import { get, post } from "../api.js";
import { fill, h, path } from "../dom.js";
import { action } from "../forms.js";
import { hasEnded } from "../pages/jobs.js";
import { link, progressBar } from "../widgets.js";

/** Resolves to the job once it has succeeded. Until then `place` shows how far it is. */
export async function runJob(url, request, place, signal) {
  let job = await post(url, request);
  const bar = progressBar();
  const text = h("span");
  const cancel = action("button.quiet", "Cancel", () => post(path`v1/jobs/${job.id}/cancel`));
  const status = h(
    "p.muted.small",
    text,
    link(path`#/jobs/${job.id}`, "The job"),
    " goes on if you leave.",
  );
  fill(place, h("div.row.apart", status, cancel), bar);
  try {
    while (!hasEnded(job)) {
      signal.throwIfAborted();
      bar.show(job.progress);
      fill(
        text,
        job.status === "queued" ? "Waiting for a free worker. " : `${bar.ariaValueNow}%. `,
      );
      job = await get(path`v1/jobs/${job.id}`, { wait: 1 });
    }
  } finally {
    fill(place);
  }
  if (job.status === "succeeded") return job;
  throw job.status === "failed" ? job.error : new Error("The job was cancelled, and made nothing.");
}
