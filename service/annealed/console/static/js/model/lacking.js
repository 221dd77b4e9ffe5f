// Not every model has everything: it may be imported, or stored by an earlier release.

const CODES = ["no_held_out_rows", "effects_not_found", "no_profile", "log_not_found"];

/** Null in place of what the model lacks. Any other refusal stands. */
export function unlessLacking(error) {
  if (CODES.includes(error.code)) return null;
  throw error;
}
