// A dataset's columns: their profiles, and which are to be used as what.

import { fill, h } from "../dom.js";
import { cell, count, day, percent } from "../format.js";
import { action, select } from "../forms.js";
import { table } from "../widgets.js";

const TYPES = [
  ["numeric", "number"],
  ["categorical", "category"],
  ["text", "text"],
  ["datetime", "date"],
];
const LEFT_OUT = {
  constant_columns: "never varies",
  counter_columns: "counts the rows",
  identifier_columns: "identifies rows",
};
const COLUMNS_AT_ONCE = 100;
const COLUMNS_WITHOUT_SCROLLING = 25;
const MOST_SHARES = 6;
// About two lines of the column.
const MOST_LETTERS = 56;
const LONG_TEXT = /^(.{100}).+/su;

/** A box plot: the range, the middle half and the median. */
function spread({ type, min, max, quantiles }) {
  const isDate = type === "datetime";
  const position = (value) => (isDate ? Date.parse(value) : value);
  const at = (share) =>
    (100 * (position(quantiles[share]) - position(min))) / (position(max) - position(min) || 1);
  const shown = (value) => (isDate ? day(value) : cell(value));
  const box = h("span", { style: { left: `${at(0.25)}%`, right: `${100 - at(0.75)}%` } });
  const median = h("span.median", { style: { left: `${at(0.5)}%` } });
  const whiskers = h("span.whiskers", { title: `median ${shown(quantiles[0.5])}` }, box, median);
  return h("div.spread", h("span.end", shown(min)), whiskers, h("span.end", shown(max)));
}

function commonest(frequent, rowCount) {
  const top = frequent.slice(0, MOST_SHARES);
  const parts = top.map(({ count: n }, rank) =>
    h("span", { style: { width: `${(100 * n) / rowCount}%`, opacity: 0.85 - rank * 0.12 } }),
  );
  const names = top.map(({ value, count: n }) =>
    n > 1 ? `${value}\u00a0(${percent(n / rowCount).replace(/^0\.0/, "<0.1")})` : value,
  );
  // Fewer whole names say more than many that are cut.
  const fitting = names.filter(
    (_, rank) => names.slice(0, rank + 1).join("").length <= MOST_LETTERS,
  );
  const text = fitting.join(" · ") || names[0]?.replace(LONG_TEXT, "$1…");
  return h("div.shares", h("span.track", parts), h("p", { title: names.join("\n") }, text));
}

const values = (column, rowCount) =>
  !column.quantiles || (column.frequent && column.distinct <= MOST_SHARES)
    ? commonest(column.frequent ?? [], rowCount)
    : spread(column);

/**
 * The table of columns. `arrange` tells it the target and the columns that have another job, `read`
 * gives a job's `include`, `exclude` and `types`, and `write` takes them.
 */
export function columnChoices({ columns, row_count: rowCount }) {
  const profiles = new Map(columns.map((column) => [column.name, column]));
  const shown = new Map();
  let [ticks, types] = [new Map(), new Map()];
  let [target, jobs] = [null, new Map()];

  const typeOf = (name) => types.get(name) ?? profiles.get(name).type;
  /** Why training would leave a column out by itself. */
  const objection = ({ name, left_out: reason }) => jobs.get(name) ?? LEFT_OUT[reason];
  const isUsed = (column) =>
    column.name !== target && (ticks.get(column.name) ?? !objection(column));
  // Only `include` overrules an objection, and it leaves training no choice of its own.
  const isOverruled = () => columns.some((column) => objection(column) && isUsed(column));
  const mayBeKept = ({ name, type, left_out: reason }) =>
    type === "numeric" &&
    reason &&
    reason !== "constant_columns" &&
    !ticks.has(name) &&
    !jobs.has(name);

  function mark() {
    const isExact = isOverruled();
    for (const [name, { box, note, kind }] of shown) {
      const column = profiles.get(name);
      const isTarget = name === target;
      box.disabled = isTarget;
      box.checked = isUsed(column);
      box.indeterminate = !isTarget && !isExact && Boolean(mayBeKept(column));
      const why = box.indeterminate
        ? `${objection(column)}; kept if it predicts`
        : objection(column);
      fill(note, isTarget ? "to predict" : why);
      for (const option of kind.options)
        option.disabled = isTarget && !suitsTarget(name, option.value);
      kind.value = typeOf(name);
      box.closest("tr").className = isTarget ? "target" : box.checked ? "" : "unused";
    }
  }
  const suitsTarget = (name, type) => type === "categorical" || type === profiles.get(name).type;

  function controls({ name, type }) {
    const box = h("input", { type: "checkbox", "aria-label": `Use ${name}` });
    const kind = select(TYPES, type, { "aria-label": `Type of ${name}` });
    box.addEventListener("change", () => ticks.set(name, box.checked));
    kind.addEventListener("change", () => {
      if (kind.value === type) return types.delete(name);
      types.set(name, kind.value);
      // Whoever corrects a column's type means it to be used.
      if (name !== target && !ticks.has(name)) ticks.set(name, true);
    });
    shown.set(name, { box, kind, note: h("small") });
  }

  const list = table(
    [
      { title: "Use", cell: ({ name }) => shown.get(name).box },
      {
        title: "Column",
        cell: ({ name }) => [h("span", name), shown.get(name).note],
        style: "name",
      },
      { title: "Type", cell: ({ name }) => shown.get(name).kind },
      { title: "Values", cell: (column) => values(column, rowCount) },
      { title: "Distinct", cell: ({ distinct }) => count(distinct), style: "number" },
      {
        title: "Missing",
        cell: ({ missing }) => (missing ? count(missing) : h("span.muted", "0")),
        style: "number",
      },
    ],
    [],
  );
  list.classList.add("columns");
  list.classList.toggle("whole", columns.length <= COLUMNS_WITHOUT_SCROLLING);

  const search = h("input", {
    type: "search",
    placeholder: "Find a column",
    "aria-label": "Find a column",
    oninput: () => show(COLUMNS_AT_ONCE),
  });
  const more = action("button", "Show more columns", () => show(shown.size + COLUMNS_AT_ONCE));
  const tickAll = (isTicked) => () => {
    for (const column of found) {
      // Ticking them all is no reason to learn from an identifier.
      if (isTicked && objection(column)) ticks.delete(column.name);
      else if (column.name !== target) ticks.set(column.name, isTicked);
    }
    list.dispatchEvent(new Event("change", { bubbles: true }));
  };
  const toolbar = h(
    "div.row.toolbar",
    { hidden: columns.length <= COLUMNS_WITHOUT_SCROLLING },
    search,
    action("button.quiet", "Tick all", tickAll(true)),
    action("button.quiet", "Untick all", tickAll(false)),
  );
  let found = columns;
  function show(limit) {
    const wanted = search.value.trim().toLowerCase();
    found = columns.filter(({ name }) => name.toLowerCase().includes(wanted));
    shown.clear();
    found.slice(0, limit).forEach(controls);
    list.setItems(found.slice(0, limit));
    more.hidden = found.length <= limit;
    mark();
  }
  show(COLUMNS_AT_ONCE);

  const names = (some) => (some.length ? some.map(({ name }) => name) : undefined);
  return Object.assign(h("div.stack.tight", toolbar, list, more), {
    typeOf,
    used: () => columns.filter(isUsed).map(({ name }) => ({ name, type: typeOf(name) })),
    arrange(newTarget, newJobs) {
      [target, jobs] = [newTarget, newJobs];
      if (!suitsTarget(target, typeOf(target))) types.delete(target);
      mark();
    },
    /** Say that the target's values are classes, whatever they look like. */
    declareClasses: () => types.set(target, "categorical"),
    read() {
      const changed = [...types].filter(([name]) => name === target || isUsed(profiles.get(name)));
      const unticked = columns.filter(({ name }) => name !== target && ticks.get(name) === false);
      return {
        ...(isOverruled()
          ? { include: names(columns.filter(isUsed)) }
          : { exclude: names(unticked) }),
        types: changed.length ? Object.fromEntries(changed) : undefined,
      };
    },
    write({ include = [], exclude = [], types: given = {} }, givenTarget) {
      const included = new Set(include);
      types = new Map(Object.entries(given).filter(([name]) => profiles.has(name)));
      ticks = new Map([...types.keys()].map((name) => [name, true]));
      if (included.size) for (const { name } of columns) ticks.set(name, included.has(name));
      for (const name of exclude) ticks.set(name, false);
      ticks.delete(givenTarget);
    },
  });
}
