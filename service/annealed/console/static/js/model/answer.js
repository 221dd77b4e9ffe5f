// One row's prediction, with the reasons for it.

import { h } from "../dom.js";
import { cell, number, percent, signed } from "../format.js";
import { classColor } from "../theme.js";
import { bars, classLabel, table, warnings } from "../widgets.js";

const SHOWN = 8;
const UNUSUAL = 0.99;

function likeliest(classes, probabilities) {
  const entries = classes.map((name, i) => ({
    name,
    share: probabilities[i],
    text: percent(probabilities[i]),
    color: classColor(i),
  }));
  return bars(entries.sort((a, b) => b.share - a.share).slice(0, 5));
}

function reasons({ label, runner_up: rival, contributions }, classes) {
  const shown = contributions.slice(0, SHOWN).filter(({ contribution }) => contribution);
  if (!shown.length) return null;
  const largest = Math.abs(shown[0].contribution);
  const entries = shown.map(({ columns, value, contribution }) => ({
    name: columns.length === 1 ? `${columns[0]} = ${cell(value)}` : columns.join(" and "),
    share: Math.abs(contribution) / largest,
    text: signed(contribution),
    color: classColor(classes.indexOf(contribution > 0 ? label : rival)),
  }));
  return [
    h("h3", "Why ", classLabel(label, classes), " and not ", classLabel(rival, classes)),
    bars(entries),
  ];
}

function nearestPrototypes({ nearest, contributions }, classes) {
  const names = contributions
    .slice(0, 4)
    .flatMap(({ columns }) => columns)
    .filter((name) => nearest.every(({ values }) => Object.hasOwn(values, name)));
  const columns = [
    { title: "Class", cell: ({ label }) => classLabel(label, classes) },
    ...[...new Set(names)].map((name) => ({
      title: name,
      cell: ({ values }) => cell(values[name]),
      style: typeof nearest[0].values[name] === "string" ? "" : "number",
    })),
    { title: "Distance", cell: ({ distance }) => number(distance), style: "number" },
  ];
  return [h("h3", "Nearest prototypes"), table(columns, nearest)];
}

function featuresThatFired({ features, label }, classes) {
  const columns = [
    { title: "When", cell: ({ feature }) => feature, style: "wrap" },
    { title: "Adds", cell: ({ contribution }) => signed(contribution), style: "number" },
  ];
  return [
    h("h3", "What went into the score of ", classLabel(label, classes)),
    table(columns, features.slice(0, SHOWN)),
  ];
}

export function answerView({
  classes,
  labels: [label],
  probabilities: [probabilities],
  explanations: [why],
  warnings: notices,
}) {
  return [
    h("p.verdict", label === null ? "No answer: too unsure" : classLabel(label, classes)),
    likeliest(classes, probabilities),
    warnings(notices),
    why.unusualness >= UNUSUAL &&
      h(
        "p.notice",
        "This row lies further from every prototype than nearly all training rows did.",
      ),
    reasons(why, classes),
    why.features?.some(({ feature, columns }) => feature !== columns[0]) &&
      featuresThatFired(why, classes),
    why.nearest && nearestPrototypes(why, classes),
  ];
}
