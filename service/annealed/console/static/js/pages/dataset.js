import { firstRows, get, post, remove } from "../api.js";
import { h, path } from "../dom.js";
import { cell, moment, plural } from "../format.js";
import { action, deleteButton } from "../forms.js";
import { columnChoices } from "../train/columns.js";
import { trainForm } from "../train/form.js";
import { readingFacts } from "../train/reading.js";
import { card, later, link, pageHead, table, warnings } from "../widgets.js";
import { MODEL_COLUMNS } from "./lists.js";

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
function doubts({ id, warnings: notices }) {
  const button = ([label, options]) =>
    action("button", label, async () => {
      const settled = await post("v1/datasets", { concat: [id], options });
      location.hash = path`/datasets/${settled.id}`;
    });
  return Object.entries(READINGS)
    .filter(([code]) => notices.some((notice) => notice.code === code))
    .map(([, readings]) => h("div.row", readings.map(button)));
}

async function preview({ id, columns }) {
  const shown = columns.slice(0, PREVIEW_COLUMNS).map(({ name, type }) => ({
    title: name,
    cell: (row) => String(row[name] ?? cell(null)),
    style: type === "numeric" ? "number" : "",
  }));
  return table(shown, await firstRows(id, PREVIEW_ROWS));
}

async function suggestedSettings(sampleName) {
  const samples = sampleName ? (await get("v1/samples")).items : [];
  return samples.find(({ name }) => name === sampleName)?.settings ?? {};
}

export async function datasetPage({ query }, id) {
  const [dataset, models, suggested] = await Promise.all([
    get(path`v1/datasets/${id}`),
    get("v1/models", { dataset_id: id, limit: 10 }),
    suggestedSettings(query.get("sample")),
  ]);
  const { name, columns, sparse } = dataset;
  const choices = columnChoices(dataset);
  const size = [
    plural(dataset.row_count, "row"),
    plural(columns.length + (sparse?.count ?? 0), "column"),
    moment(dataset.created_at),
  ];
  return [
    pageHead(
      { eyebrow: link("#/datasets", "Datasets"), title: name, subtitle: size.join(" · ") },
      deleteButton(
        name,
        "Its rows are removed for good. Models trained on it keep working.",
        async () => {
          await remove(path`v1/datasets/${id}`);
          location.hash = "/datasets";
        },
      ),
    ),
    warnings(dataset.warnings),
    ...doubts(dataset),
    h(
      "div.with-side",
      trainForm(dataset, choices, suggested),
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
