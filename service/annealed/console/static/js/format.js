// Values as people read them. An undefined figure is a dash.

const orDash = (format) => (value) => (value == null ? "–" : format(value));

export const count = orDash((value) => value.toLocaleString("en"));
export const percent = orDash((value) => `${(100 * value).toFixed(1)}%`);
export const decimal = orDash((value) => value.toFixed(3));
export const plural = (n, noun, nouns = `${noun}s`) => `${count(n)} ${n === 1 ? noun : nouns}`;

export const number = orDash((value) =>
  Math.abs(value) >= 1000 ? String(Math.round(value)) : String(Number(value.toPrecision(4))),
);

export const signed = orDash((value) => `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(2)}`);

export const cell = orDash((value) => {
  if (typeof value === "number") return number(value);
  return Array.isArray(value) ? value.map(cell).join(", ") : String(value) || "–";
});

export const bytes = orDash((value) => {
  if (value < 1e3) return `${value} B`;
  return value < 1e6 ? `${(value / 1e3).toFixed(1)} kB` : `${(value / 1e6).toFixed(1)} MB`;
});

export const duration = orDash((seconds) => {
  if (seconds < 10 && !Number.isInteger(seconds)) return `${seconds.toFixed(1)} s`;
  const whole = Math.round(seconds);
  return whole < 60 ? `${whole} s` : `${Math.floor(whole / 60)} min ${whole % 60} s`;
});

export const moment = orDash((time) =>
  new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" }),
);

const inUtc = (time, style) => new Date(time).toLocaleString(undefined, { timeZone: "UTC", ...style });

/** The day of a date in a table. Those are in UTC, and another zone would move some by a day. */
export const day = orDash((time) => inUtc(time, { dateStyle: "medium" }));

/** A date in a table, with its time of day unless that is midnight. */
export const date = orDash((time) => {
  if (time.includes("T00:00:00")) return day(time);
  return inUtc(time, { dateStyle: "medium", timeStyle: time.endsWith(":00Z") ? "short" : "medium" });
});

/** "time_limit" as "time limit". */
export const words = (name) => name.replaceAll("_", " ");

export const modelRef = (model) => `${model.name}@${model.version}`;
export const columnCount = (model) => model.features.length + (model.sparse_features?.count ?? 0);
