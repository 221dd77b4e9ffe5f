// Whether a table is the one that a model learnt from, on which its figures would flatter it.

import { get, unlessRefused } from "../api.js";
import { path } from "../dom.js";

/** The same file, uploaded twice, has two ids and one profile. */
async function profileOf(id) {
  const dataset = id && (await get(path`v1/datasets/${id}`).catch(unlessRefused));
  return dataset && JSON.stringify([dataset.row_count, dataset.columns, dataset.sparse]);
}

export async function hasLearntFrom(model, datasetId) {
  if (model.dataset_id === datasetId) return true;
  const [own, other] = await Promise.all([model.dataset_id, datasetId].map(profileOf));
  return Boolean(own) && own === other;
}
