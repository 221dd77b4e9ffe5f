// The API key lives in this tab's session storage: it is in no URL, and ends with the tab.

import { h } from "./dom.js";
import { field, modal } from "./forms.js";

const SLOT = "annealed.key";
let pendingQuestion = null;

export const storedKey = () => sessionStorage.getItem(SLOT);

export function storeKey(key) {
  if (key) sessionStorage.setItem(SLOT, key);
  else sessionStorage.removeItem(SLOT);
  document.querySelector("#forget-key").hidden = !key;
}

/** Resolves to whether a key was given. Requests that fail together share one dialog. */
export function askForKey() {
  pendingQuestion ??= ask().finally(() => (pendingQuestion = null));
  return pendingQuestion;
}

async function ask() {
  const input = h("input", {
    type: "password",
    required: true,
    autocomplete: "off",
    pattern: "\\s*[!-~]+\\s*",
  });
  const given = await modal("This server needs a key", "Continue", [
    storedKey() && h("p.notice.error", { role: "alert" }, "That key was not accepted."),
    field(
      "API key",
      input,
      "The server's ANNEALED_API_KEY, or one from “annealed keys create”. It is kept until you close this tab.",
    ),
  ]);
  storeKey(given ? input.value.trim() : null);
  return given;
}

export function offerToForgetKey(button) {
  button.hidden = !storedKey();
  button.addEventListener("click", () => {
    storeKey(null);
    location.reload();
  });
}
