// Controls for parts of a request. Each has `read`, which gives undefined while it is left open,
// and `write`, which takes what `read` gives.

import { h } from "./dom.js";
import { field, select } from "./forms.js";

export const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);
const unlessEmpty = (value) => (Object.keys(value).length ? value : undefined);
let suggestionLists = 0;

/** `choices` are [value, text] pairs, of which the first is the default. */
export function choice(choices, attributes) {
  const options = choices.map(([value = "", text]) => [
    typeof value === "string" ? value : JSON.stringify(value),
    text,
  ]);
  const element = select(options, null, attributes);
  return Object.assign(element, {
    read: () => choices[element.selectedIndex]?.[0],
    write(value) {
      element.selectedIndex = Math.max(
        choices.findIndex(([own]) => same(own, value)),
        0,
      );
    },
  });
}

export const named = (names) => names.map((name) => [name, name]);

/** A number, of which one on the page is `unit` in the request. */
export function amount({ unit = 1, ...attributes }) {
  const element = h("input", { type: "number", step: "any", ...attributes });
  // Without the rounding, 7 percent would be sent as 0.07000000000000001.
  const tidy = (value) => Number(value.toPrecision(12));
  return Object.assign(element, {
    read: () => (element.value ? tidy(element.value * unit) : undefined),
    write: (value) => (element.value = typeof value === "number" ? tidy(value / unit) : ""),
  });
}

export const percentage = (attributes) => amount({ unit: 0.01, max: 100, ...attributes });

/** The attributes of a field for the name of a model or an encoder. */
export const NAME = {
  maxlength: 100,
  pattern: "\\s*[A-Za-z0-9][A-Za-z0-9._\\-]*\\s*",
  title: "Letters, digits, dots, dashes and underscores, with no spaces",
};

export function line(attributes) {
  const element = h("input", { autocomplete: "off", ...attributes });
  return Object.assign(element, {
    read: () => element.value.trim() || undefined,
    write: (value) => (element.value = value ?? ""),
  });
}

/** A list of `values` that is offered as one types in `input`. It must be put on the page too. */
export function suggest(input, values) {
  const id = `suggestions-${++suggestionLists}`;
  input.setAttribute("list", id);
  const options = values.map((value) => h("option", { value }));
  return h("datalist", { id }, options);
}

/** One of `known` values or, unless those are all that there are, whatever is typed. */
export function oneOf({ known, isComplete }, attributes, placeholder) {
  if (isComplete) return choice([[undefined, `${placeholder}…`], ...named(known)], attributes);
  const input = line({ placeholder, ...attributes });
  const suggestions = suggest(input, known);
  return Object.assign(h("span", input, suggestions), { read: input.read, write: input.write });
}

/** An object with a labelled control for each of `entries`, which are [key, label, control]. */
export function keyed(entries) {
  const fields = entries.map(([, label, control]) => field(label, control));
  return Object.assign(h("div.keyed", fields), {
    read() {
      const values = entries.map(([key, , control]) => [key, control.read()]);
      return unlessEmpty(Object.fromEntries(values.filter(([, value]) => value !== undefined)));
    },
    write(values) {
      const given = new Map(Object.entries(values ?? {}));
      for (const [key, , control] of entries) control.write(given.get(key));
    },
  });
}

/** Rows that the user adds and removes, each with the controls that `makeRow` gives. */
export function rows(invitation, makeRow, most = Infinity) {
  const list = h("div.stack.tight");
  const add = h("button.add", { type: "button", onclick: () => focus(append([])) }, invitation);
  const element = h("div.stack.tight", list, add);
  const focus = (row) => row.querySelector("input, select").focus();

  function append(values) {
    const controls = makeRow();
    controls.forEach((control, place) => control.write(values[place]));
    const onclick = () => {
      row.remove();
      add.hidden = false;
      add.focus();
      element.dispatchEvent(new Event("change", { bubbles: true }));
    };
    const remove = h("button.quiet.icon", { type: "button", "aria-label": "Remove", onclick }, "×");
    const row = Object.assign(h("div.entry", h("div", controls), remove), { controls });
    list.append(row);
    add.hidden = list.children.length >= most;
    return row;
  }

  return Object.assign(element, {
    read: () =>
      unlessEmpty(
        [...list.children]
          .map(({ controls }) => controls.map((control) => control.read()))
          .filter((values) => !values.includes(undefined)),
      ),
    write(all = []) {
      list.replaceChildren();
      all.forEach(append);
    },
  });
}

/** The same control, for a value of another shape. Neither function is given an open one. */
export function shaped(control, toValue, fromValue) {
  const { read, write } = control;
  return Object.assign(control, {
    read: () => (read() === undefined ? undefined : toValue(read())),
    write: (value) => write(value ? fromValue(value) : undefined),
  });
}
