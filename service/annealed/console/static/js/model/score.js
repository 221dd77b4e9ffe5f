// Scoring a file: every row's answer, with its reasons, to download.

import { get, request, unlessRefused } from "../api.js";
import { fill, h, path, saveFile } from "../dom.js";
import { count, moment, percent, plural, signed } from "../format.js";
import { action, field, form, select } from "../forms.js";
import { card, classLabel, deleteButton, later, pagedTable, table, warnings } from "../widgets.js";
import { columnWithValue } from "./columns.js";
import { ruleText } from "./decision.js";
import { tableDriftCard } from "./drift.js";
import { runJob } from "./running.js";
import { tableChooser } from "./tables.js";

const PREVIEW_ROWS = 8;
const PREVIEW_REASONS = 3;
const CSV_CELL = /(?:"([^"]*(?:""[^"]*)*)"|([^",\r\n]*))(,|\r?\n)/gy;

const datasetName = async (id) =>
  (await get(path`v1/datasets/${id}`).catch(unlessRefused))?.name ?? null;

function downloadButtons({ id, dataset_id: datasetId }, selector) {
  const button = (own, title, format) =>
    action(own, title, async () => {
      const [response, name] = await Promise.all([
        request(path`v1/batches/${id}?format=${format}`),
        datasetName(datasetId),
      ]);
      saveFile(await response.blob(), `${name ?? "rows"}-scored.${format}`);
    });
  return [button(selector, "Download CSV", "csv"), button("button.quiet", "Parquet", "parquet")];
}

/** The whole lines of some CSV, as lists of cells. */
function csvLines(text) {
  const lines = [[]];
  for (const [, quoted, bare, end] of text.matchAll(CSV_CELL)) {
    lines.at(-1).push(bare ?? quoted.replaceAll('""', '"'));
    if (end !== ",") lines.push([]);
  }
  return lines.slice(0, -1);
}

/** The first rows of a scored file, by column, without fetching the rest. */
async function firstAnswers(batchId) {
  const response = await request(path`v1/batches/${batchId}`);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let text = "";
  while (csvLines(text).length <= PREVIEW_ROWS) {
    const { done, value } = await reader.read();
    if (done) break;
    text += value;
  }
  reader.cancel();
  const [names, ...lines] = csvLines(text).slice(0, PREVIEW_ROWS + 1);
  return lines.map((cells) => new Map(names.map((name, i) => [name, cells[i]])));
}

function preview(model, rows, reasonCount) {
  const { classes } = model;
  // A spreadsheet would run some texts as formulas, so the file puts a quote before them.
  const labelOf = (row) => classes.find((name) => [name, `'${name}`].includes(row.get("label")));
  const reason = (rank) => (row) => {
    const [column, value, effect] = ["column", "value", "effect"].map((part) =>
      row.get(`reason_${rank}_${part}`),
    );
    const figure = h("span.muted", ` ${signed(Number(effect))}`);
    return column && h("span", columnWithValue(model, column, value || null), figure);
  };
  const columns = [
    { title: "Row", cell: (row) => rows.indexOf(row) + 1, style: "number" },
    {
      title: "Answer",
      cell: (row) =>
        labelOf(row) ? classLabel(labelOf(row), classes) : row.get("error") || "no answer",
      style: "words",
    },
    {
      title: "Probability",
      cell: (row) => labelOf(row) && percent(Number(row.get(`probability_${labelOf(row)}`))),
      style: "number",
    },
    ...Array.from({ length: Math.min(reasonCount, PREVIEW_REASONS) }, (_, i) => ({
      title: `Reason ${i + 1}`,
      cell: reason(i + 1),
      style: "prose",
    })),
  ];
  return table(columns, rows);
}

function resultCards(model, { request: asked, result, warnings: notices }) {
  const { batch_id: id, rows, failed_rows: failed, drift } = result;
  const unread = `${plural(failed, "row")} of ${count(rows)} could not be read. The column “error” says why.`;
  return [
    card(
      "The answers",
      `${plural(rows - failed, "row")} scored. Here are the first.`,
      h("div.row", downloadButtons({ id, dataset_id: asked.dataset_id }, "button.primary")),
      failed > 0 && h("p.notice", unread),
      ruleText(model) && h("p.notice.info", ruleText(model)),
      warnings(notices),
      later(firstAnswers(id).then((first) => preview(model, first, asked.reasons ?? 0))),
    ),
    drift?.drifted && tableDriftCard(drift, model.classes),
  ];
}

async function earlierBatches(model) {
  const names = new Map();
  const nameOf = ({ dataset_id: id }) => {
    const place = h("span");
    if (!names.has(id))
      names.set(
        id,
        datasetName(id).catch(() => "–"),
      );
    names.get(id).then((name) => fill(place, name ?? "a deleted dataset"));
    return place;
  };
  const consequence = "The dataset stays, and can be scored again.";
  const removal = ({ id }) =>
    deleteButton("these answers", consequence, path`v1/batches/${id}`, () => list.refresh());
  const columns = [
    { title: "File", cell: nameOf, style: "words" },
    { title: "Answers", cell: (batch) => downloadButtons(batch, "button") },
    { title: "Rows", cell: ({ rows }) => count(rows), style: "number" },
    { title: "Scored", cell: ({ created_at: at }) => h("span.muted", moment(at)) },
    { title: "", cell: removal, style: "number" },
  ];
  const none = h("p.muted", "None yet. Answers are kept here until you delete them.");
  const list = await pagedTable("v1/batches", columns, none, 10, { model_id: model.id });
  return list;
}

export async function scoreView(model, { signal }) {
  const reasons = select([["", "none"], "1", "2", "3", "5", "10"], "3");
  const kept = select([
    ["all", "all of them"],
    ["unread", "those that the model does not read"],
    ["none", "none"],
  ]);
  const absent = select(
    [
      ["error", "stop, and name it"],
      ["missing", "treat it as empty"],
    ],
    "error",
    { name: "absent" },
  );
  const button = h("button.primary", "Score it");
  const [progress, result] = [h("div.stack.tight"), h("div.stack")];
  let dataset;
  const [chooser, earlier] = await Promise.all([
    tableChooser(signal, (chosen) => {
      dataset = chosen;
      button.disabled = !chosen;
      fill(result);
    }),
    earlierBatches(model),
  ]);

  async function score() {
    const read = new Set(model.features.map(({ name }) => name));
    const keeps = { all: () => true, unread: (name) => !read.has(name), none: () => false };
    const asked = {
      dataset_id: dataset.id,
      keep_columns: dataset.columns.map(({ name }) => name).filter(keeps[kept.value]),
      reasons: Number(reasons.value) || null,
      absent: absent.value,
      on_error: "report",
    };
    fill(result);
    const job = await runJob(path`v1/models/${model.id}/batches`, asked, progress, signal);
    if (dataset?.id === asked.dataset_id) fill(result, resultCards(model, job));
    await earlier.refresh();
    result.scrollIntoView({ block: "nearest" });
  }

  const fields = [
    field("Reasons for each row", reasons),
    field("Columns to keep", kept),
    field("If the file lacks a column", absent),
  ];
  return [
    card(
      "Score a file",
      "Every row gets an answer, a probability for each class, and the columns that speak most for that answer.",
      chooser,
      form("form.inline-form", fields, button, score),
      progress,
    ),
    result,
    card("Scored files", null, earlier),
  ];
}
