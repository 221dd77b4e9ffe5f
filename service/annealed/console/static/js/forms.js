// Fields, actions and dialogs.

import { h } from "./dom.js";
import { reword } from "./wording.js";

let fieldCount = 0;

export function field(label, control, hint) {
  control.id = `field-${++fieldCount}`;
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  return h(
    "div.field",
    h("label", { for: control.id }, label),
    control,
    hint && h("small", { id: `${control.id}-hint` }, hint),
  );
}

/** Like `field`, for a `content` of several controls. */
export const group = (label, content, hint) =>
  h("fieldset.field", h("legend", label), content, hint && h("small", hint));

/** `choices` are values, or [value, text] pairs. */
export function select(choices, chosen, attributes = {}) {
  const options = choices.map((choice) => {
    const [value, text] = Array.isArray(choice) ? choice : [choice, choice];
    return h("option", { value, selected: value === chosen }, text);
  });
  return h("select", attributes, options);
}

/** `error` is any with a `message`, or one of the server's with a `detail`. */
export const errorNotice = ({ message, detail }, labels) =>
  h("p.notice.error", { role: "alert" }, detail ? reword(detail, labels).text : message);

function unfold(element) {
  for (let outer = element; (outer = outer.parentElement?.closest("details"));) outer.open = true;
}

// A browser cannot point at an invalid field that is folded away, and would block its form unseen.
addEventListener("invalid", ({ target }) => unfold(target), { capture: true });

const labelOf = (control) => (control.labels?.[0] ?? control.querySelector("legend"))?.textContent;

/**
 * Put an error in view, and return a function that takes it away. A control within `scope` whose
 * `name` is a field of the API lends that field its label. If the error is about that control, it is
 * unfolded and marked and has the error beneath it. Any other error goes just after `anchor`.
 */
export function showRefusal(error, anchor, scope) {
  const controls = [...(scope?.querySelectorAll("[name]:enabled") ?? [])].filter(labelOf);
  const labels = Object.fromEntries(controls.map((control) => [control.name, labelOf(control)]));
  const fields = error.fields ?? reword(error.detail ?? "", labels).fields;
  const blamed = controls.filter(({ name }) => fields.includes(name));
  const notice = errorNotice(error, labels);
  for (const control of blamed) {
    unfold(control);
    control.ariaInvalid = "true";
  }
  const own = blamed[0]?.closest(".fields, .inline-form") ?? blamed[0]?.closest(".field");
  (own ?? anchor).after(notice);
  (blamed[0]?.elements?.[0] ?? blamed[0])?.focus();
  notice.scrollIntoView({ block: "nearest" });
  return () => {
    notice.remove();
    for (const control of blamed) control.ariaInvalid = null;
  };
}

const refusalRemovers = new WeakMap();

/** Run `work` with the button marked busy, and show a failure just after `anchor`. */
async function perform(button, anchor, work) {
  if (button.ariaBusy === "true") return;
  refusalRemovers.get(anchor)?.();
  button.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    refusalRemovers.set(anchor, showRefusal(error, anchor, button.form));
  } finally {
    button.ariaBusy = "false";
  }
}

export function action(selector, content, work) {
  const button = h(selector, { type: "button" }, content);
  button.addEventListener("click", () =>
    perform(button, button.closest(".page-head, .row, .samples, .scroll") ?? button, work),
  );
  return button;
}

/** A form whose last child is its submit button. */
export function form(selector, children, button, work) {
  const onsubmit = (event) => {
    event.preventDefault();
    perform(button, button, work);
  };
  return h(selector, { onsubmit }, children, button);
}

/** Resolves to whether the user agreed. If `work` is refused, the dialog stays open and says why. */
export function modal(title, agreement, content, work = () => {}) {
  const agree = h("button.primary", agreement);
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const buttons = h("div.row", cancel, agree);
  const onsubmit = (event) => {
    event.preventDefault();
    perform(agree, buttons, async () => {
      await work();
      dialog.close("agreed");
    });
  };
  const dialog = h(
    "dialog",
    { "aria-label": title },
    h("form.stack", { onsubmit }, h("h2", title), content, buttons),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "agreed");
    });
  });
}

/** Buttons of which one is pressed; `onchoose` hears of the first at once. */
export function segments(label, names, onchoose) {
  const buttons = names.map((name) =>
    h("button", { type: "button", onclick: () => choose(name) }, name),
  );
  function choose(name) {
    for (const button of buttons) button.ariaPressed = String(button.textContent === name);
    onchoose(name);
  }
  choose(names[0]);
  return h("div.segments", { role: "group", "aria-label": label }, buttons);
}
