import { fill, h, path } from "../dom.js";
import { count } from "../format.js";
import { action, errorNotice } from "../forms.js";
import { joinDialog } from "../train/copies.js";
import { forwardDrops } from "../train/files.js";
import { link, pagedTable, pageHead } from "../widgets.js";
import { CREATED, nothingYet, uploadLink } from "./lists.js";

export const widthOf = ({ columns, sparse }) => columns.length + (sparse?.count ?? 0);

export async function datasetsPage({ query, signal }) {
  forwardDrops(signal);
  const ticked = new Map();
  const join = action("button", "Join", () => joinDialog([...ticked.values()]));
  function showTicked() {
    join.disabled = ticked.size < 2;
    fill(join, join.disabled ? "Tick two or more to join" : `Join ${ticked.size} datasets`);
  }
  function tickBox(dataset) {
    const { id, name } = dataset;
    const onchange = ({ target }) => {
      if (target.checked) ticked.set(id, dataset);
      else ticked.delete(id);
      showTicked();
    };
    return h("input", {
      type: "checkbox",
      "aria-label": `Join ${name}`,
      checked: ticked.has(id),
      onchange,
    });
  }

  const columns = [
    { title: h("span.offscreen", "Join"), cell: tickBox, style: "tick" },
    { title: "Dataset", cell: ({ id, name }) => link(path`#/datasets/${id}`, name), style: "wrap" },
    { title: "Rows", cell: (dataset) => count(dataset.row_count), style: "number" },
    { title: "Columns", cell: (dataset) => count(widthOf(dataset)), style: "number" },
    CREATED,
  ];
  const nothing = h("div");
  const list = await pagedTable("v1/datasets", columns, nothing);
  const trouble = h("div.stack");
  const search = h("input", {
    type: "search",
    value: query.get("search"),
    maxlength: 255,
    placeholder: "Search by name",
    "aria-label": "Search by name",
    oninput: () => {
      const address = search.value ? path`#/datasets?search=${search.value}` : "#/datasets";
      history.replaceState(null, "", address);
      find();
    },
  });
  async function find() {
    const wanted = search.value.trim();
    fill(trouble, await list.refresh({ search: wanted }).catch(errorNotice));
    explainAbsence(wanted);
  }
  const explainAbsence = (wanted) =>
    fill(
      nothing,
      wanted
        ? h("p.empty.muted", `No dataset has “${wanted}” in its name.`)
        : nothingYet("datasets", "A dataset is a table that you have uploaded."),
    );

  showTicked();
  if (search.value) await find();
  else explainAbsence("");
  return [
    pageHead({ title: "Datasets" }, uploadLink()),
    h("div.card", h("div.row.apart.toolbar", search, join), trouble, list),
  ];
}
