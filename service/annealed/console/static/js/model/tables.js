// A table to run a model on: a new file, or a dataset that is already there.

import { get, unlessRefused } from "../api.js";
import { fill, h, path } from "../dom.js";
import { moment, plural } from "../format.js";
import { errorNotice, field, select } from "../forms.js";
import { takeDrops, uploadTable } from "../train/files.js";
import { readingOptions } from "../train/reading.js";
import { loading, warnings } from "../widgets.js";

const LISTED_DATASETS = 100;

const titleOf = ({ name, row_count: rows, created_at: at }) =>
  `${name} · ${plural(rows, "row")} · ${moment(at)}`;

/** `onchoose` hears of each dataset chosen, and of null while there is none. `firstId` chooses one. */
export async function tableChooser(signal, onchoose, firstId) {
  const { items: datasets } = await get("v1/datasets", { limit: LISTED_DATASETS });
  const isUnlisted = firstId && !datasets.some(({ id }) => id === firstId);
  const unlisted = isUnlisted && (await get(path`v1/datasets/${firstId}`).catch(unlessRefused));
  if (unlisted) datasets.push(unlisted);
  const earlier = select([["", "None"], ...datasets.map((each) => [each.id, titleOf(each)])]);
  const input = h("input.offscreen", { type: "file" });
  const prompt = h("span.prompt");
  const zone = h("label.drop.slim", input, prompt);
  const notes = h("div.stack.tight");
  let reading = null;

  function show(dataset) {
    reading?.abort();
    earlier.value = dataset?.id ?? "";
    fill(
      prompt,
      h("strong", dataset?.name ?? "Drop a file here"),
      h(
        "span.muted",
        dataset
          ? `${plural(dataset.row_count, "row")}. Drop or choose another to replace it.`
          : "or click to choose one: CSV, Excel, Parquet or JSON",
      ),
    );
    fill(notes, warnings(dataset?.warnings ?? []));
    onchoose(dataset ?? null);
  }

  async function send(file, options = readingOptions()) {
    if (!file) return;
    show(null);
    const own = (reading = new AbortController());
    fill(prompt, loading(`Reading ${file.name}…`));
    try {
      const dataset = await uploadTable(file, options.read(), { signal: own.signal });
      datasets.push(dataset);
      earlier.add(h("option", { value: dataset.id }, titleOf(dataset)), 1);
      show(dataset);
    } catch (error) {
      if (own.signal.aborted) return;
      show(null);
      fill(notes, errorNotice(error));
      options.open = true;
    }
    const again = h(
      "button",
      { type: "button", onclick: () => send(file, options) },
      "Read it again",
    );
    notes.append(h("div.rereading", options, again));
  }

  earlier.onchange = () => show(datasets.find(({ id }) => id === earlier.value));
  input.onchange = () => {
    send(input.files[0]);
    input.value = "";
  };
  takeDrops(signal, ([file]) => send(file));
  show(datasets.find(({ id }) => id === firstId));
  return [h("div.chooser", zone, field("Or a dataset that is already here", earlier)), notes];
}
