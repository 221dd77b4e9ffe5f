// The public API. Paths are relative, so that the console works behind a proxy's prefix.

import { path } from "./dom.js";
import { askForKey, storedKey } from "./key.js";
import { reword } from "./wording.js";

class ApiError extends Error {
  constructor(status, code, detail) {
    super(reword(detail).text);
    Object.assign(this, { status, code, detail });
  }
}

// The header `Date` is cut to seconds and may be one old, so a smaller gap is no skew.
const LEAST_SKEW_MS = 3000;
let skewMs = 0;

/** The time by the server's clock, which is the one that jobs and keys are stamped by. */
export const serverNow = () => Date.now() + skewMs;

function noteClock(response) {
  const gap = Date.parse(response.headers.get("Date")) - Date.now();
  skewMs = Math.abs(gap) > LEAST_SKEW_MS ? gap : 0;
}

const succeeds = (promise) => promise.then(Boolean, () => false);

/** Why a request got no answer. A browser tells nothing, and the server is only one suspect. */
async function connectionError(body) {
  const file = body?.get?.("file");
  if (file && !(await succeeds(file.slice(0, 1).arrayBuffer()))) {
    const detail = `'${file.name}' cannot be opened. It is a folder, or has changed since you chose it. Choose the file again.`;
    return new ApiError(0, "unreadable", detail);
  }
  if (!(await succeeds(fetch("healthz"))))
    return new ApiError(0, "unreachable", "The server does not answer. Is it still running?");
  const cause = file
    ? "The file may be larger than it, or a proxy before it, takes."
    : "Try again.";
  return new ApiError(
    0,
    "interrupted",
    `The server is running, but the request broke off. ${cause}`,
  );
}

/** A successful response. When the server wants a key, ask for one and try again. */
export async function request(url, { json, headers = {}, ...options } = {}) {
  if (json !== undefined) {
    options.body = JSON.stringify(json);
    headers["Content-Type"] = "application/json";
  }
  for (;;) {
    const key = storedKey();
    if (key) headers.Authorization = `Bearer ${key}`;
    const response = await fetch(url, { ...options, headers }).catch(async (error) => {
      throw options.signal?.aborted ? error : await connectionError(options.body);
    });
    noteClock(response);
    if (response.ok) return response;
    const mayRetry = response.status === 401 && (key !== storedKey() || (await askForKey()));
    if (!mayRetry) throw await refusal(response);
  }
}

async function refusal(response) {
  const problem = await response.json().catch(() => ({}));
  const detail = problem.detail ?? `The server answered ${response.status} ${response.statusText}`;
  return new ApiError(response.status, problem.code, detail);
}

export async function get(url, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value != null);
  return (await request(given.length ? `${url}?${new URLSearchParams(given)}` : url)).json();
}

export const post = async (url, json) => (await request(url, { method: "POST", json })).json();
export const put = (url, json) => request(url, { method: "PUT", json });
export const remove = (url) => request(url, { method: "DELETE" });

export async function upload(url, file, fields = {}, signal) {
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) body.append(name, value);
  body.append("file", file);
  return (await request(url, { method: "POST", body, signal })).json();
}

/** The first `count` items of a list, however many pages that takes, and the cursor after them. */
export async function firstItems(count, url, parameters = {}) {
  const items = [];
  let next = null;
  do {
    const limit = Math.min(count - items.length, 1000);
    const page = await get(url, { ...parameters, limit, after: next });
    items.push(...page.items);
    next = page.next;
  } while (next && items.length < count);
  return { items, next };
}

export const all = async (url, parameters) => (await firstItems(Infinity, url, parameters)).items;

/** For what a page can do without: null if it has been deleted, or is beyond the key's role. */
export function unlessRefused(error) {
  if (error.status === 403 || error.status === 404) return null;
  throw error;
}

/** Rows to illustrate a model with. It has none if it was imported or its dataset deleted. */
export async function firstRows(datasetId, limit) {
  const page =
    datasetId && (await get(path`v1/datasets/${datasetId}/rows`, { limit }).catch(unlessRefused));
  return page?.items ?? [];
}
