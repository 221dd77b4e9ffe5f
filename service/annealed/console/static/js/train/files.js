// Files that become datasets: dropped on a page, and uploaded.

import { upload } from "../api.js";

// The service keeps cells and not files, so only this tab can split a file differently.
const uploads = new Map();
let waiting = [];

export async function uploadTable(file, options, { name, signal } = {}) {
  const fields = { options: JSON.stringify(options), ...(name && { name }) };
  const dataset = await upload("v1/datasets", file, fields, signal);
  uploads.set(dataset.id, { file, options });
  return dataset;
}

/** The {file, options} that a dataset was made from, if that was done in this tab. */
export const uploadOf = (datasetId) => uploads.get(datasetId);

/** The whole window takes a drop: a near miss would otherwise make the browser open the file. */
export function takeDrops(signal, take) {
  const listen = (type, listener) =>
    addEventListener(
      type,
      (event) => {
        if (!event.dataTransfer.types.includes("Files")) return;
        event.preventDefault();
        document.body.classList.toggle("dropping", type === "dragover");
        listener?.([...event.dataTransfer.files]);
      },
      { signal },
    );
  listen("dragleave");
  listen("dragover");
  listen("drop", take);
}

/** Have the start page read what is dropped on this one. */
export const forwardDrops = (signal) =>
  takeDrops(signal, (files) => {
    waiting = files;
    location.hash = "/";
  });

export const forwardedFiles = () => waiting.splice(0);
