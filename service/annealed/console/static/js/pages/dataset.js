import { all, firstRows, get } from "../api.js";
import { h, path } from "../dom.js";
import { cell, date, moment, plural } from "../format.js";
import { action } from "../forms.js";
import { columnChoices } from "../train/columns.js";
import { openReread, rereadDialog } from "../train/copies.js";
import { openDraft } from "../train/draft.js";
import { forwardDrops } from "../train/files.js";
import { trainForm } from "../train/form.js";
import { readingFacts } from "../train/reading.js";
import { card, deleteButton, later, link, pageHead, table, warnings } from "../widgets.js";
import { widthOf } from "./datasets.js";
import { MODEL_COLUMNS } from "./lists.js";

const OTHER_DATASETS = 100;
const PREVIEW_ROWS = 6;
const PREVIEW_COLUMNS = 40;

const READINGS = {
  ambiguous_date: [
    ["The day comes first", { date_order: "dmy" }],
    ["The month comes first", { date_order: "mdy" }],
    ["The year comes first", { date_order: "ymd" }],
  ],
  ambiguous_number: [
    ["The decimal mark is a point", { decimal: "." }],
    ["The decimal mark is a comma", { decimal: "," }],
  ],
};

/** For each doubt that the dataset was warned of, buttons that make a settled copy of it. */
function doubts(dataset) {
  const button = ([label, options]) => action("button", label, () => openReread(dataset, options));
  return Object.entries(READINGS)
    .filter(([code]) => dataset.warnings.some((notice) => notice.code === code))
    .map(([, readings]) => h("div.row", readings.map(button)));
}

async function preview({ id, columns }) {
  const shown = columns.slice(0, PREVIEW_COLUMNS).map(({ name, type }) => ({
    title: name,
    cell: (row) => (type === "datetime" ? date(row[name]) : String(row[name] ?? cell(null))),
    style: type === "numeric" ? "number" : "",
  }));
  const unshown = columns.length - shown.length;
  return [
    table(shown, await firstRows(id, PREVIEW_ROWS)),
    unshown > 0 && h("p.muted.small", `And ${plural(unshown, "more column")}.`),
  ];
}

export async function datasetPage({ query, signal }, id) {
  forwardDrops(signal);
  const [dataset, models, datasets, encoders, draft] = await Promise.all([
    get(path`v1/datasets/${id}`),
    get("v1/models", { dataset_id: id, limit: 10 }),
    get("v1/datasets", { limit: OTHER_DATASETS }),
    all("v1/encoders"),
    openDraft(id, query),
  ]);
  // From here on the form keeps its own state, which going Back must find.
  if (!signal.aborted) history.replaceState(null, "", path`#/datasets/${id}`);
  const offered = {
    dataset,
    otherDatasets: datasets.items.filter((other) => other.id !== id),
    encoders: encoders.map((encoder) => encoder.name),
  };
  const { name, sparse } = dataset;
  const choices = columnChoices(dataset);
  const size = [
    plural(dataset.row_count, "row"),
    plural(widthOf(dataset), "column"),
    moment(dataset.created_at),
  ];
  return [
    pageHead(
      { eyebrow: link("#/datasets", "Datasets"), title: name, subtitle: size.join(" · ") },
      deleteButton(
        name,
        "Its rows are removed for good. Models trained on it keep working.",
        path`v1/datasets/${id}`,
        () => (location.hash = "/datasets"),
      ),
      action("button", "Read it another way", () => rereadDialog(dataset)),
    ),
    warnings(dataset.warnings),
    ...doubts(dataset),
    h(
      "div.with-side",
      trainForm(offered, choices, draft),
      h(
        "div.stack",
        card(
          "Columns",
          "Correct a type, or untick what will not be known when you predict.",
          choices,
          sparse &&
            h(
              "p.muted.small",
              `The sparse columns ${sparse.first} to ${sparse.last} are used too.`,
            ),
        ),
        card("First rows", null, later(preview(dataset))),
        card("How it was read", null, readingFacts(dataset.read_as)),
        models.items.length > 0 &&
          card("Models trained on it", null, table(MODEL_COLUMNS, models.items)),
      ),
    ),
  ];
}
