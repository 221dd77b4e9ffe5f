// A model in use: whether its rows have changed, and whether its answers are still right.

import { get, put, request, serverNow } from "../api.js";
import { timeline } from "../charts/timeline.js";
import { fill, h, path, reload } from "../dom.js";
import { bytes, count, moment, plural } from "../format.js";
import { field, form, segments, select } from "../forms.js";
import { isShare, metricText, metricTitle } from "../metrics.js";
import { card, deleteButton, facts, later, link, table, warnings } from "../widgets.js";
import { distanceText, driftView } from "./drift.js";
import { unlessLacking } from "./lacking.js";

const HOUR_MS = 3_600_000;
// Each as its number of periods, and the hours in one.
const WINDOWS = { "7 days": [7, 24], "24 hours": [8, 3], "30 days": [10, 72] };
const INTERVALS = { Days: "day", Weeks: "week", Months: "month" };
const FOLLOWED_COLUMNS = 4;
const FIGURES = ["error", "mean_cost", "balanced_accuracy", "macro_f1", "auc", "log_loss"];

const iso = (time) => new Date(time).toISOString();

async function driftOverTime(url, starts, length, { columns }) {
  const periods = [];
  // One at a time, since each takes a process of the server's pool.
  for (const start of starts) {
    const drift = await get(url, { since: iso(start), until: iso(start + length) });
    if (drift.rows) periods.push({ at: iso(start), ...drift });
  }
  if (periods.length < 2) return null;
  const follow = (name, find) => ({
    name,
    points: periods.filter(find).map((period) => {
      const { distance } = find(period);
      const text = `${distanceText(distance)} on ${plural(period.rows, "row")}`;
      return { at: period.at, value: distance, text };
    }),
  });
  const series = columns
    .slice(0, FOLLOWED_COLUMNS)
    .map(({ name }) => follow(name, (period) => period.columns.find((each) => each.name === name)));
  return [
    h("h3", "Over time"),
    timeline("distance", [...series, follow("the answers", (period) => period.predictions)]),
  ];
}

async function driftIn(model, [periods, hours]) {
  const [url, length] = [path`v1/models/${model.id}/drift`, hours * HOUR_MS];
  const last = Math.floor(serverNow() / length) * length;
  const starts = Array.from({ length: periods }, (_, i) => last - (periods - 1 - i) * length);
  const drift = await get(url, { since: iso(starts[0]) }).catch(unlessLacking);
  if (!drift)
    return h(
      "p.notice.info",
      "This version has no record of its training rows to compare with: it comes from an earlier release, or from a file without one. Train it again to watch for drift.",
    );
  if (!drift.rows) return h("p.muted", "This version has answered no calls in that time.");
  return [
    driftView(drift, model.classes),
    drift.dropped_rows > 0 &&
      h("p.notice", `${plural(drift.dropped_rows, "row")} were answered but not counted.`),
    await driftOverTime(url, starts, length, drift),
  ];
}

function driftCard(model) {
  const place = h("div");
  const choice = segments("Window", Object.keys(WINDOWS), (name) =>
    fill(place, later(driftIn(model, WINDOWS[name]))),
  );
  return card(
    "Drift",
    "The rows that this version was called with, beside those of training. It needs no labels, and keeps no row.",
    h("div.row", choice),
    place,
  );
}

function performanceView(model, versions, figure) {
  const valueOf = ({ metrics }) => metrics[figure];
  const series = versions.map(({ version, periods }) => ({
    name: `version ${version}`,
    points: periods.map((period) => ({
      at: period.start,
      value: valueOf(period),
      text: `${metricText(valueOf(period), figure)} on ${plural(period.rows, "row")}`,
    })),
  }));
  const rule = model.metrics.validation?.[figure];
  const columns = [
    {
      title: "Version",
      cell: ({ version }) => link(path`#/models/${model.name}@${version}`, `version ${version}`),
    },
    {
      title: metricTitle(figure),
      cell: (each) => metricText(valueOf(each), figure),
      style: "number",
    },
    { title: "Rows with a label", cell: ({ rows }) => count(rows), style: "number" },
    { title: "Rows answered", cell: (each) => count(each.logged_rows), style: "number" },
  ];
  return [
    timeline(metricTitle(figure), series, { rule, tickformat: isShare(figure) ? ".2~%" : "" }),
    rule != null &&
      h(
        "p.muted.small",
        `The dotted line is what version ${model.version} scored on its held-out rows.`,
      ),
    table(columns, versions),
    warnings(versions[0].warnings),
  ];
}

function performanceCard(model) {
  const place = h("div");
  const figure = select(
    FIGURES.map((name) => [name, metricTitle(name)]),
    model.headline?.metric,
    { "aria-label": "Figure", onchange: refresh },
  );
  let interval;

  async function measure() {
    const { items } = await get(path`v1/models/${model.name}/performance`, { interval });
    if (!items.length) return h("p.muted", "No logged row has its true label yet.");
    return performanceView(model, items, figure.value);
  }

  function refresh() {
    fill(place, later(measure()));
  }

  const choice = segments("Period", Object.keys(INTERVALS), (name) => {
    interval = INTERVALS[name];
    refresh();
  });
  const element = card(
    "Performance",
    "How the answers that callers got compare with the true labels, by when they were given.",
    h("div.row.apart", choice, h("div", figure)),
    place,
  );
  return Object.assign(element, { refresh });
}

function retentionForm(url, log) {
  const days = h("input", {
    type: "number",
    name: "retention_days",
    value: log?.retention_days ?? 90,
    min: 0,
    step: "any",
    required: true,
  });
  return form(
    "form.inline-form",
    field("Days to keep a row", days),
    log ? h("button", "Change") : h("button.primary", "Turn the log on"),
    () => put(url, { retention_days: days.valueAsNumber }).then(reload),
  );
}

const logFacts = (log) =>
  facts([
    ["Rows", count(log.rows)],
    ["Labels", count(log.feedback)],
    ["Oldest", moment(log.oldest_at)],
    ["Size", bytes(log.bytes)],
    ...(log.dropped_rows ? [["Rows that found no room", count(log.dropped_rows)]] : []),
  ]);

function feedbackCard({ name }, onstored) {
  const file = h("input", { type: "file", accept: ".csv,text/csv", required: true });
  const receipt = h("div.stack.tight", { role: "status" });

  async function send() {
    fill(receipt);
    const options = {
      method: "POST",
      body: file.files[0],
      headers: { "Content-Type": "text/csv" },
    };
    const answer = await (await request(path`v1/models/${name}/feedback`, options)).json();
    fill(
      receipt,
      h("p.notice.good", `Stored ${plural(answer.received, "label")}.`),
      warnings(answer.warnings),
    );
    await onstored();
  }

  return card(
    "True labels",
    "A CSV file with the columns “id” and “label”. Each id is one that a caller sent with its row.",
    form("form.inline-form", field("File of labels", file), h("button", "Send them"), send),
    receipt,
  );
}

function logCards(model, url, log) {
  if (!log)
    return card(
      "Performance",
      `Only true labels show whether the answers are still right. For that, a log must keep the rows that every version of “${model.name}” is called with. It is off, and no row is kept.`,
      retentionForm(url, null),
    );
  const [performance, held] = [performanceCard(model), h("div", logFacts(log))];
  const consequence = "Its rows and labels are erased, and cannot be brought back.";
  const stop = deleteButton("the log", consequence, url, reload, "Turn off");
  const onstored = async () => {
    performance.refresh();
    fill(held, logFacts(await get(url)));
  };
  return [
    performance,
    h(
      "div.pair",
      card(
        "The log",
        `It is on, and keeps the rows that every version of “${model.name}” is called with.`,
        h("div.row.apart", held, stop),
        retentionForm(url, log),
      ),
      feedbackCard(model, onstored),
    ),
  ];
}

export async function monitorView(model) {
  const url = path`v1/models/${model.name}/log`;
  const log = await get(url).catch(unlessLacking);
  return [driftCard(model), logCards(model, url, log)];
}
