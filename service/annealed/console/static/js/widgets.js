// The parts that pages are laid out with.

import { firstItems, remove } from "./api.js";
import { fill, h, path } from "./dom.js";
import { modelRef, moment } from "./format.js";
import { action, errorNotice, modal } from "./forms.js";
import { classColor } from "./theme.js";
import { reword } from "./wording.js";

export function pageHead({ eyebrow, title, badges, subtitle }, ...actions) {
  document.title = `${title} · annealed`;
  return h(
    "div.page-head",
    h(
      "div",
      eyebrow && h("p.eyebrow", eyebrow),
      h("div.row", h("h1", title), badges),
      subtitle && h("p.muted", subtitle),
    ),
    h("div.row", actions),
  );
}

export const card = (title, explanation, ...content) =>
  h(
    "section.card",
    { "aria-label": title },
    h("header", h("h2", title), explanation && h("p", explanation)),
    content,
  );

export const link = (href, ...content) => h("a", { href }, content);
export const modelLink = (model) => link(path`#/models/${modelRef(model)}`, modelRef(model));
export const badge = (text, tone = "") => h(`span.badge.${tone}`, text);
export const aliasBadges = (model) => model.aliases.map((alias) => [badge(alias, "alias"), " "]);
export const loading = (text = "Loading…") => h("p.loading", { role: "status" }, text);
export const empty = (title, text, next) => h("div.empty", h("h2", title), h("p", text), next);
export const warnings = (notices) =>
  h(
    "div.stack.tight",
    notices.map(({ detail }) => h("p.notice", reword(detail).text)),
  );
export const facts = (pairs) =>
  h(
    "dl.facts",
    pairs.map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );

/** A name that may wrap after each underscore, and so need not in the middle of a word. */
export const wrappable = (name) =>
  typeof name === "string" ? name.split(/(?<=_)/).map((part) => [part, h("wbr")]) : name;

export const classLabel = (label, classes) =>
  h(
    "span",
    h("span.swatch", { style: { background: classColor(classes.indexOf(label)) } }),
    wrappable(label),
  );

/** For `table`: each item's `label`. */
export const classColumn = (classes) => ({
  title: "Class",
  cell: ({ label }) => (label === null ? "(unknown class)" : classLabel(label, classes)),
  style: "words",
});

/** A swatch for each name, in the colour of its place among `all`. */
export const legend = (names, all = names) =>
  h(
    "div.legend",
    names.map((name) => classLabel(name, all)),
  );

/** A place that shows a spinner, then what the promise brings, or why it failed. */
export function later(promise) {
  const place = h("div.stack", loading());
  promise.then(
    (content) => fill(place, content),
    (error) => fill(place, errorNotice(error)),
  );
  return place;
}

/** `columns` are {title, cell: item => content, style?: "number" | "wrap"}. */
export function table(columns, items) {
  const row = (item) =>
    h(
      "tr",
      { "data-id": item?.id },
      columns.map(({ cell, style = "" }) => h(`td.${style}`, [cell(item)])),
    );
  const head = columns.map(({ title, style = "" }) => h(`th.${style}`, { scope: "col" }, title));
  const body = h("tbody", items.map(row));
  const element = h("div.scroll", h("table", h("thead", h("tr", head)), body));
  element.addItems = (more) => body.append(...more.map(row));
  // What has not changed stays in place, and so keeps the focus and any selection.
  element.setItems = (next) => {
    const shown = new Map([...body.rows].map((tr) => [tr.dataset.id, tr]));
    const rows = next.map(row).map((fresh) => patched(shown.get(fresh.dataset.id), fresh));
    for (const tr of [...body.rows]) if (!rows.includes(tr)) tr.remove();
    rows.forEach((tr, place) => body.rows[place] === tr || body.insertBefore(tr, body.rows[place]));
  };
  return element;
}

export const timeColumn = (title, field = "created_at") => ({
  title,
  cell: (item) => h("span.muted", moment(item[field])),
  style: "number",
});

export const actionsColumn = (cell) => ({
  title: h("span.offscreen", "Actions"),
  cell,
  style: "actions",
});

/** A button that asks first, deletes what is at `url`, and calls `then`. */
export const deleteButton = (name, consequence, url, then, verb = "Delete") =>
  action("button.quiet.danger", verb, () =>
    modal(`${verb} ${name}?`, verb, h("p.muted", consequence), () => remove(url).then(then)),
  );

function patched(row, fresh) {
  if (!row?.dataset.id) return fresh;
  [...fresh.cells].forEach((cell, place) => {
    if (cell.textContent !== row.cells[place].textContent) row.cells[place].replaceWith(cell);
  });
  return row;
}

/** A table over one of the API's lists, which grows a page at a time. `refresh` asks again. */
export async function pagedTable(url, columns, whenEmpty, limit = 50, filters = {}) {
  const list = table(columns, []);
  list.classList.add("whole");
  const more = action("button", "Show more", () => load(wanted + limit));
  const nothing = h("div", whenEmpty);
  let [wanted, loads] = [limit, 0];

  async function load(count) {
    const turn = ++loads;
    wanted = count;
    const { items, next } = await firstItems(count, url, filters);
    if (turn !== loads) return;
    list.setItems(items);
    list.hidden = !items.length;
    nothing.hidden = items.length > 0;
    more.hidden = !next;
  }

  function refresh(newFilters) {
    filters = newFilters ?? filters;
    return load(newFilters ? limit : wanted);
  }

  await refresh();
  return Object.assign(h("div.stack.tight", list, nothing, more), { refresh });
}

/** `entries` are {name, share: 0 to 1, text, color?, mark?: another share}. */
export function bars(entries) {
  const rows = entries.map(({ name, share, text, color, mark }) => [
    h("span.name", wrappable(name)),
    h(
      "span.track",
      h("span", { style: { width: `${100 * share}%`, background: color ?? "" } }),
      mark != null && h("span.mark", { style: { left: `${100 * mark}%` } }),
    ),
    h("span.number", text),
  ]);
  return h("div.bars", rows);
}

/** An element whose `show` takes the share that is done. */
export function progressBar() {
  const bar = h("div.progress", { role: "progressbar", "aria-label": "Progress" }, h("div"));
  function show(share) {
    bar.ariaValueNow = Math.round(100 * share);
    bar.firstChild.style.clipPath = `inset(0 ${100 - 100 * share}% 0 0)`;
  }
  return Object.assign(bar, { show });
}

export const stat = (name, value, note) =>
  h("div.stat", h("dt", name), h("dd.figure", value), h("dd.muted.small", note));
