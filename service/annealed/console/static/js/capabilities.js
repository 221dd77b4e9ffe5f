// The server's kinds of model and formats of file, which are read before the first page is shown.

import { get } from "./api.js";
import { plural } from "./format.js";

export let kinds, formats;

export async function readCapabilities() {
  if (!kinds) ({ kinds, formats } = await get("v1/capabilities"));
}

/** The size of a model or a candidate. A committee counts its members, since their units differ. */
export function madeOf({ kind, size, members, options, units }) {
  if (kinds[kind].is_committee) return plural((members ?? options.members).length, "member");
  return plural(size?.units ?? units, kinds[kind].unit_name);
}
