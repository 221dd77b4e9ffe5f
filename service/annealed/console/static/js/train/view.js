// Training, as it happens or as it was recorded.

import { kinds, madeOf } from "../capabilities.js";
import { coolingChart, objectiveChart } from "../charts/fitting.js";
import { SIZE_CHART_EXPLAINED, sizeChart } from "../charts/search.js";
import { fill, h } from "../dom.js";
import { bytes, cell, duration, words } from "../format.js";
import { criterionValue, metricText, metricTitle } from "../metrics.js";
import { badge, card, table } from "../widgets.js";
import { Plane } from "./plane.js";

const FEWEST_STEPS = 4;

/** The options in which a candidate differs from some other of its kind. */
function ownOptions({ kind, options }, candidates) {
  if (options.members) return options.members.map((one) => kinds[one.kind].title).join(" · ");
  const rivals = candidates.filter((other) => other.kind === kind);
  const varies = ([name, value]) =>
    rivals.some((other) => JSON.stringify(other.options[name]) !== JSON.stringify(value));
  const spelt = (value) =>
    typeof value === "object" ? Object.entries(value).map(named).join(", ") : cell(value);
  const named = ([name, value]) => `${words(name)} ${value === null ? "default" : spelt(value)}`;
  return Object.entries(options).filter(varies).map(named).join(" · ");
}

/** What the search chose by comes first. */
const figureColumns = (criterion) =>
  [...new Set([criterion, "error", "log_loss"])].map((name) => ({
    title: metricTitle(name),
    cell: (one) => metricText(one[name] ?? criterionValue(one, name), name),
    style: "number",
  }));

const candidateColumns = (candidates, criterion) => [
  {
    title: "Kind",
    cell: ({ kind, chosen, distilled }) => [
      kinds[kind].title,
      " ",
      distilled && badge("distilled"),
      " ",
      chosen && badge("chosen", "good"),
    ],
  },
  ...figureColumns(criterion),
  { title: "Size", cell: (candidate) => bytes(candidate.bytes), style: "number" },
  { title: "Made of", cell: madeOf },
  { title: "Options", cell: (one) => h("span.muted", ownOptions(one, candidates)), style: "wrap" },
  { title: "Took", cell: (candidate) => duration(candidate.seconds), style: "number" },
];

/** Growing a model warms it again. This is the one cooling that holds `step`, or else the last. */
function coolingAround(steps, step) {
  const coolings = [];
  for (const next of steps.filter(({ temperature }) => temperature)) {
    if (next.temperature <= coolings.at(-1)?.at(-1).temperature) coolings.at(-1).push(next);
    else coolings.push([next]);
  }
  return coolings.find((cooling) => cooling.includes(step)) ?? coolings.at(-1);
}

/** A fit on a fold and the refit on every row sum over different rows, so they make no one line. */
function lastFit(steps) {
  const start = steps.findLastIndex((step, i) => !(step.iteration > steps[i - 1]?.iteration));
  return steps.slice(start);
}

export class TrainingView {
  #runs = new Map();
  #annealing = [];
  #fitting = [];
  #candidates = [];
  #criterion = "error";
  #isDue = false;

  constructor() {
    this.plane = new Plane(() => this.charts.cooling.draw());
    this.charts = {
      cooling: coolingChart(() => ({
        steps: coolingAround(this.#annealing, this.plane.step),
        cursor: this.plane.step,
      })),
      fitting: objectiveChart(() => this.#fitting),
      sizes: sizeChart(() => ({ candidates: this.#candidates, criterion: this.#criterion })),
    };
    this.list = h("div.candidates");
    this.cards = {
      plane: card(
        "Decision regions",
        "Dots are some of your rows, less far outliers, and shading is the class that the model gives there. Diamonds are prototypes, if it has any.",
        this.plane.element,
      ),
      cooling: card(
        "Cooling",
        "Entropy is how undecided the model is. Hot, it commits to nothing; it firms up slowly, and so avoids early mistakes.",
        this.charts.cooling,
      ),
      fitting: card(
        "Fitting",
        "How badly the model explains the training rows. Lower is better.",
        this.charts.fitting,
      ),
      sizes: card("Quality against size", SIZE_CHART_EXPLAINED, this.charts.sizes),
      list: card(
        "Candidates",
        "Each is judged by the first figure, on rows that it did not train on.",
        this.list,
      ),
    };
    this.cards.cooling.classList.add("filled");
    this.cards.list.classList.add("wide");
    this.element = h("div.pair", Object.values(this.cards));
    this.#render();
  }

  /** One step of a running job. Several candidates may be in training at once. */
  addStep(step) {
    if (step.phase === "candidate") {
      this.#criterion = step.optimize ?? this.#criterion;
      this.#candidates = [...this.#candidates.filter(({ number }) => number !== step.number), step];
    } else {
      const run = this.#runs.get(step.candidate) ?? [];
      run.push(step);
      this.#runs.set(step.candidate, run);
      this.#follow(run);
    }
    if (!this.#isDue) setTimeout(() => this.#render(), 100);
    this.#isDue = true;
  }

  /** The whole record of a finished model, in place of the thinned live steps. */
  showTrace({ steps = [], candidates = [], optimize }) {
    this.#annealing = this.#fitting = [];
    this.#candidates = candidates;
    this.#criterion = optimize ?? this.#criterion;
    this.#follow(steps);
    this.#render();
  }

  #follow(steps) {
    const inPhase = (...phases) => steps.filter((step) => phases.includes(step.phase));
    const [annealing, rounds, fitting] = [
      inPhase("start", "anneal", "exchange"),
      inPhase("induce", "boost"),
      inPhase("fit"),
    ];
    // The last run stays on show until the next has enough steps to make a line.
    if (annealing.length >= Math.min(this.#annealing.length || 1, FEWEST_STEPS))
      this.#annealing = annealing;
    else if (rounds.length > 1) this.#fitting = rounds;
    else if (fitting.length) this.#fitting = lastFit(fitting);
  }

  #render() {
    this.#isDue = false;
    const pictured = this.#annealing.filter((step) => step.snapshot);
    const hasCooled = this.#annealing.some((step) => step.temperature);
    this.cards.plane.hidden = !pictured.length;
    this.cards.cooling.hidden = !hasCooled;
    this.cards.fitting.hidden = !this.#fitting.length || hasCooled;
    this.cards.sizes.hidden = this.cards.list.hidden = this.#candidates.length < 2;
    this.plane.show(pictured);
    const ranked = this.#candidates.toSorted(
      (a, b) => Boolean(b.chosen) - Boolean(a.chosen) || a.loss - b.loss,
    );
    fill(this.list, table(candidateColumns(ranked, this.#criterion), ranked));
    for (const chart of Object.values(this.charts)) chart.draw();
  }
}
