// Every view has an address after the "#", so any of them can be bookmarked or shared.

import { readCapabilities } from "./capabilities.js";
import { fill, h } from "./dom.js";
import { offerToForgetKey } from "./key.js";
import { comparePage } from "./pages/compare.js";
import { datasetPage } from "./pages/dataset.js";
import { datasetsPage } from "./pages/datasets.js";
import { encodersPage } from "./pages/encoders.js";
import { homePage } from "./pages/home.js";
import { jobPage } from "./pages/job.js";
import { jobsPage } from "./pages/jobs.js";
import { keysPage } from "./pages/keys.js";
import { modelsPage } from "./pages/lists.js";
import { modelPage } from "./pages/model.js";
import { offerThemes } from "./theme.js";
import { empty, loading } from "./widgets.js";

// A page takes {query, signal} and what its pattern captures, and resolves to its content.
const PAGES = [
  [/^\/$/, homePage],
  [/^\/datasets$/, datasetsPage],
  [/^\/datasets\/([^/]+)$/, datasetPage],
  [/^\/jobs$/, jobsPage],
  [/^\/jobs\/([^/]+)$/, jobPage],
  [/^\/encoders$/, encodersPage],
  [/^\/keys$/, keysPage],
  [/^\/models$/, modelsPage],
  [/^\/compare\/([^/]+)$/, comparePage],
  [/^\/models\/([^/]+)(?:\/(\w+))?$/, modelPage],
];

const main = document.querySelector("main");
let visit = null;

async function content(address, signal) {
  await readCapabilities();
  const [pathname, search] = address.split("?");
  for (const [pattern, page] of PAGES) {
    const captured = pathname.match(pattern)?.slice(1).filter(Boolean).map(decodeURIComponent);
    if (captured) return page({ query: new URLSearchParams(search), signal }, ...captured);
  }
  return failure({ status: 404, message: "The console has no page at this address." });
}

const DEAD_ENDS = { 403: "Not for this key", 404: "Nothing here" };

function failure({ status, message }) {
  const view = DEAD_ENDS[status]
    ? empty(DEAD_ENDS[status], message, h("a.button", { href: "#/" }, "Go to the start"))
    : empty("This page could not be shown", message, h("button", { onclick: show }, "Try again"));
  document.title = "annealed";
  return h("div.card", { role: "alert" }, view);
}

async function show() {
  const isFirst = visit === null;
  visit?.abort();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  visit = new AbortController();
  const { signal } = visit;
  const address = location.hash.slice(1) || "/";
  for (const entry of document.querySelectorAll(".masthead nav a")) {
    entry.ariaCurrent = entry.hash && address.startsWith(entry.hash.slice(1)) ? "page" : null;
  }
  // A quick answer replaces the old page directly, with no flash of a spinner between them.
  const spinner = setTimeout(() => signal.aborted || fill(main, loading()), 200);
  const page = await content(address, signal).catch(failure);
  clearTimeout(spinner);
  if (signal.aborted) return;
  fill(main, h("div.stack", page));
  if (!isFirst) main.focus({ preventScroll: true });
  scrollTo(0, 0);
}

offerThemes(document.querySelector("#theme"));
offerToForgetKey(document.querySelector("#forget-key"));
document.querySelector("#skip").addEventListener("click", () => main.focus());
addEventListener("hashchange", show);
show();
