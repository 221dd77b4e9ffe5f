// One row's prediction, with the reasons for it.

import { h } from "../dom.js";
import { number, percent, signed } from "../format.js";
import { classColor } from "../theme.js";
import { bars, classColumn, classLabel, table, warnings } from "../widgets.js";
import { valueColumn } from "./columns.js";
import { abstentionText, ruleText } from "./decision.js";
import { reasonsView } from "./reasons.js";

const SHOWN_CLASSES = 5;
const SHOWN_FEATURES = 8;
const UNUSUAL = 0.99;

/** The likeliest classes, and the label's own if it is not among them. */
function probabilityBars(ranked, label) {
  const shown = ranked.filter(({ name }, rank) => rank < SHOWN_CLASSES || name === label);
  return bars(shown.map((entry) => ({ ...entry, text: percent(entry.share) })));
}

/** Why the answer is not what the bars suggest. */
function surprise(model, label, ranked) {
  if (label === null) return abstentionText(model);
  const [likeliest] = ranked;
  if (ranked.find(({ name }) => name === label).share === likeliest.share) return null;
  const rule = ruleText(model) ?? "Its decision weighs the classes differently.";
  return `“${likeliest.name}” is likelier, but the model answers “${label}”. ${rule}`;
}

function nearestPrototypes({ nearest, contributions }, model) {
  const names = contributions
    .slice(0, 4)
    .flatMap(({ columns }) => columns)
    .filter((name) => nearest.every(({ values }) => Object.hasOwn(values, name)));
  const columns = [
    classColumn(model.classes),
    ...[...new Set(names)].map((name) => valueColumn(model, name, ({ values }) => values)),
    { title: "Distance", cell: ({ distance }) => number(distance), style: "number" },
  ];
  return [h("h3", "Nearest prototypes"), table(columns, nearest)];
}

/** The words, and the rules, that the columns' reasons are made of. */
function details({ contributions, features = [] }) {
  const terms = contributions.flatMap(({ terms = [] }) => terms);
  const rules = features.filter(({ feature, columns }) => feature !== columns[0]);
  const [title, items] = terms.length
    ? ["Words that count most", terms]
    : ["Rules that hold", rules];
  const columns = [
    { title: "When", cell: ({ feature }) => feature, style: "words" },
    {
      title: "Adds",
      cell: ({ contribution }) => signed(contribution),
      style: "number",
    },
  ];
  const largest = items
    .toSorted((a, b) => Math.abs(b.contribution) - Math.abs(a.contribution))
    .slice(0, SHOWN_FEATURES);
  return (
    items.length > 0 &&
    h("details", { open: terms.length > 0 }, h("summary", title), table(columns, largest))
  );
}

export function answerView(model, answer) {
  const { classes } = model;
  const [[label], [why]] = [answer.labels, answer.explanations];
  const ranked = answer.probabilities[0]
    .map((share, i) => ({ name: classes[i], share, color: classColor(i) }))
    .sort((a, b) => b.share - a.share);
  const note = surprise(model, label, ranked);
  return [
    h("p.verdict", label === null ? "No answer: too unsure" : classLabel(label, classes)),
    probabilityBars(ranked, label),
    note && h("p.notice.info", note),
    warnings(answer.warnings),
    why.unusualness >= UNUSUAL &&
      h(
        "p.notice",
        "This row lies further from every prototype than nearly all training rows did.",
      ),
    reasonsView(model, answer),
    details(why),
    why.nearest && nearestPrototypes(why, model),
  ];
}
