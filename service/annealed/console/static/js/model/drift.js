// How far some rows have moved from those of training.

import { h } from "../dom.js";
import { count, percent, plural } from "../format.js";
import { classColor } from "../theme.js";
import { badge, bars, card, facts, table } from "../widgets.js";

const SHOWN_COLUMNS = 5;
const MOST_NAMED = 4;
const SHOWN_BINS = 12;

export const distanceText = (distance) => distance.toFixed(2);

/** Each bin's share now, under its share in training. Of many, those that moved most. */
function shares(title, bins, colorOf = () => "var(--hot)") {
  const moved = (bin) => Math.abs(bin.share - bin.training_share);
  const most = bins.toSorted((a, b) => moved(b) - moved(a)).slice(0, SHOWN_BINS);
  const shown = bins.filter((bin) => most.includes(bin));
  const largest = Math.max(...shown.flatMap((bin) => [bin.share, bin.training_share])) || 1;
  const entries = shown.map((bin) => ({
    name: bin.label,
    share: bin.share / largest,
    mark: bin.training_share / largest,
    text: [h("span.muted", `${percent(bin.training_share)} → `), percent(bin.share)],
    color: colorOf(bin),
  }));
  return h("div.stack.tight", h("h3", title), bars(entries));
}

const beside = (now, before) => [
  percent(now),
  before > 0.0005 && h("span.muted", ` (was ${percent(before)})`),
];

const COLUMNS = [
  {
    title: "Column",
    cell: ({ name, drifted }) => [name, " ", drifted && badge("drifted", "hot")],
  },
  { title: "Distance", cell: ({ distance }) => distanceText(distance), style: "number" },
  {
    title: "Missing",
    cell: (each) => beside(each.missing, each.training_missing),
    style: "number",
  },
  {
    title: "Unseen values",
    cell: (each) => beside(each.unseen, each.training_unseen),
    style: "number",
  },
  { title: "Out of range", cell: (each) => percent(each.out_of_range), style: "number" },
];

function verdict({ drifted, columns, predictions }) {
  if (!drifted) return h("p.notice.good", "Nothing has drifted further than chance explains.");
  const moved = columns.filter((column) => column.drifted).map(({ name }) => `“${name}”`);
  const parts = [
    ...(moved.length > MOST_NAMED ? [plural(moved.length, "column")] : moved),
    predictions.drifted && "the answers",
  ];
  return h("p.notice", `Drift in ${new Intl.ListFormat("en").format(parts.filter(Boolean))}.`);
}

export function driftView(drift, classes) {
  const { rows, columns, predictions } = drift;
  const shown = columns.filter(({ drifted }, rank) => drifted || rank < SHOWN_COLUMNS);
  const answers = shares("The answers", predictions.classes, ({ label }) =>
    classColor(classes.indexOf(label)),
  );
  return [
    verdict(drift),
    facts([
      ["Rows", count(rows)],
      [
        "Error to expect, by the probabilities",
        beside(drift.expected_error, drift.training_expected_error),
      ],
    ]),
    h("p.muted.small", "Bars are shares of these rows, and ticks those of training."),
    h(
      "div.flowing",
      answers,
      columns.filter(({ bins }) => bins.length).map(({ name, bins }) => shares(name, bins)),
    ),
    table(COLUMNS, shown),
    h(
      "p.muted.small",
      "A distance runs from 0, as in training, to 1, with no value in common.",
      shown.length < columns.length && ` These are the ${shown.length} columns that moved most.`,
    ),
  ];
}

export const tableDriftCard = (drift, classes) =>
  card("Drift", "This file's rows beside those of training.", driftView(drift, classes));
