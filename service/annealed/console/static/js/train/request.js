// A job's request as nested objects, and the part of it that is written as JSON.

import { same } from "../inputs.js";
import { LABELS, reword } from "../wording.js";

const isObject = (value) => value?.constructor === Object;
const own = (object, key) => (Object.hasOwn(object, key) ? object[key] : undefined);

export const valueAt = (request, name) =>
  name.split(".").reduce((inner, key) => inner?.[key], request) ?? undefined;

export function put(request, name, value) {
  if (value === undefined) return;
  const keys = name.split(".");
  const last = keys.pop();
  keys.reduce((inner, key) => (inner[key] ??= {}), request)[last] = value;
}

/** What `request` says beyond `said`, or undefined if nothing. */
export function beyond(request, said) {
  if (!isObject(request)) return same(request, said) ? undefined : request;
  const rest = Object.entries(request)
    .map(([key, value]) => [key, beyond(value, isObject(said) ? own(said, key) : undefined)])
    .filter(([, value]) => value !== undefined);
  return rest.length ? Object.fromEntries(rest) : undefined;
}

const refuse = (message, ...fields) =>
  Object.assign(new Error(`“More settings” ${message}`), { fields: ["more", ...fields] });

export function parseMore(text) {
  let value;
  try {
    value = JSON.parse(text.trim() || "{}");
  } catch (error) {
    throw refuse(`is not JSON: ${error.message}`);
  }
  if (!isObject(value)) throw refuse('must be an object, such as {"seed": 1}.');
  return value;
}

/** The form's request with `more` added. Where they differ neither wins: that is refused. */
export function merged(request, more, name = "") {
  if (request === undefined || more === undefined) return request === undefined ? more : request;
  if (same(request, more)) return request;
  if (name === "features.exclude") return request.concat(more);
  if (isObject(request) && isObject(more)) {
    const inner = (key) => merged(own(request, key), own(more, key), name ? `${name}.${key}` : key);
    return Object.fromEntries(Object.keys({ ...request, ...more }).map((key) => [key, inner(key)]));
  }
  const { text, fields } = reword(`{${name.match(/^[a-z_]+(\.[a-z_]+)?/)[0]}}`);
  const [theirs, ours] = [more, request].map((value) => JSON.stringify(value));
  throw refuse(
    `sets ${name} to ${theirs}, but ${fields.length ? text : "the form"} sets it to ${ours}. Change one of them.`,
    ...fields,
  );
}

/** A sentence on the fields that the JSON sets where the form says otherwise or nothing, if any. */
export function describeOverlap(request, text) {
  let added;
  try {
    added = beyond(parseMore(text), request);
  } catch {
    return null;
  }
  const names = Object.keys(LABELS).filter((name) => valueAt(added, name) !== undefined);
  const labels = [...new Set(names.map((name) => `“${LABELS[name]}”`))];
  return labels.length ? `This also sets ${labels.join(", ")}, unlike the form.` : null;
}
