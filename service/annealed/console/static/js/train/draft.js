// What the training form holds: {settings, more}. A tab keeps it for each dataset.

import { get, unlessRefused } from "../api.js";
import { kinds } from "../capabilities.js";
import { path } from "../dom.js";
import { beyond, put } from "./request.js";

// A job's stored request spells these out, though nobody asked for them.
const DEFAULTS = {
  features: { include: [], exclude: [] },
  validation: { method: "auto" },
  segment_by: [],
  seed: 0,
};

const slot = (datasetId) => `annealed.draft.${datasetId}`;

export const saveDraft = (datasetId, draft) =>
  sessionStorage.setItem(slot(datasetId), JSON.stringify(draft));
export const dropDraft = (datasetId) => sessionStorage.removeItem(slot(datasetId));
export const savedDraft = (datasetId) => JSON.parse(sessionStorage.getItem(slot(datasetId)));

const withoutNulls = (json) => JSON.parse(JSON.stringify(json, (_, value) => value ?? undefined));

async function jobSettings(id) {
  const job = await get(path`v1/jobs/${id}`).catch(unlessRefused);
  if (!job) return undefined;
  // The service adds the second and the third to a stored request, and takes neither in a new one.
  const { dataset_id, encoder_ids, left_out, ...request } = withoutNulls(job.request);
  const asked = request.algorithm.kinds;
  const hasEveryKind = Object.keys(kinds).every((kind) => asked?.includes(kind));
  const settings = beyond(request, { ...DEFAULTS, algorithm: hasEveryKind && { kinds: asked } });
  // Here, unlike elsewhere, null is a choice.
  put(settings, "features.encoders", beyond(job.request.features.encoders));
  return settings;
}

const sampleSettings = async (sample) =>
  (await get("v1/samples")).items.find(({ name }) => name === sample)?.settings;

/** The settings of the job or the sample that the address names, or else what was left here. */
export async function openDraft(datasetId, query) {
  const [job, sample] = [query.get("job"), query.get("sample")];
  const settings = job ? await jobSettings(job) : sample && (await sampleSettings(sample));
  return settings ? { settings } : (savedDraft(datasetId) ?? { settings: {} });
}
