// The held-out rows whose labels the model finds least likely.

import { get, unlessRefused } from "../api.js";
import { h, path } from "../dom.js";
import { count, percent } from "../format.js";
import { action } from "../forms.js";
import { card, classLabel, table } from "../widgets.js";
import { columnsByImportance, valueColumn } from "./columns.js";
import { unlessLacking } from "./lacking.js";

const TITLE = "Rows to look at";
const PAGE_ROWS = 15;

/** A page of held-out rows, each with its `values` unless the dataset is gone. */
async function readPage(model, after) {
  const page = await get(path`v1/models/${model.id}/held-out`, { limit: PAGE_ROWS, after });
  const url = path`v1/datasets/${page.dataset_id}/rows`;
  // One at a time, since each takes a process of the server's pool.
  for (const item of page.items) {
    const found = await get(url, { limit: 1, after: item.row - 1 }).catch(unlessRefused);
    if (!found) break;
    item.values = found.items[0];
  }
  return page;
}

/** A column that the model does not read, such as an id, is often what tells the row. */
function shownColumns(model, values) {
  const read = new Set([model.target, ...model.features.map(({ name }) => name)]);
  const unread = model.sparse_features ? [] : Object.keys(values).filter((name) => !read.has(name));
  return [...unread.slice(0, 1), ...columnsByImportance(model)];
}

export async function doubtsView(model) {
  let page = await readPage(model).catch(unlessLacking);
  if (!page)
    return card(
      TITLE,
      "This version has no held-out rows: it was imported, trained without validation or stored by an earlier release. Train it again to see them.",
    );
  const values = page.items[0]?.values;
  const label = (name) => (name === null ? "no answer" : classLabel(name, model.classes));
  const columns = [
    { title: "Row", cell: ({ row }) => count(row), style: "number" },
    { title: "Labelled", cell: (item) => label(item.label), style: "words" },
    { title: "Its probability", cell: ({ probability }) => percent(probability), style: "number" },
    { title: "The model says", cell: ({ predicted }) => label(predicted), style: "words" },
    ...(values ? shownColumns(model, values) : []).map((name) =>
      valueColumn(model, name, (item) => item.values),
    ),
  ];
  const list = table(columns, page.items);
  list.classList.add("whole");
  const more = action("button", "Show more", async () => {
    page = await readPage(model, page.next);
    list.addItems(page.items);
    more.hidden = !page.next;
  });
  more.hidden = !page.next;
  return card(
    TITLE,
    `Of ${count(page.rows)} held-out rows, those whose label the model finds least likely, and so the likeliest to be labelled wrongly. Rows count from 1, below the header.`,
    !values && h("p.notice.info", "The dataset has been deleted, and the rows' values with it."),
    list,
    more,
  );
}
