"""How often a goal holds on new rows, what its margin costs, and whether wrong labels come first.

python -m benchmarks.decisions --only simulation
python -m benchmarks.decisions --only tables|flipped --data DIR [--tables NAME ...]
"""

import argparse
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from scipy.special import expit
from threadpoolctl import threadpool_limits

from annealed_engine.classifier.predictions import LabelledPredictions
from annealed_engine.metrics.ranking import count_at_thresholds
from annealed_engine.model import Model
from annealed_engine.settings import Goal
from annealed_engine.training.delivered import as_delivered
from annealed_engine.training.goals import MARGIN, find_threshold
from benchmarks.data import TARGET, halves, list_sets, read_frame
from benchmarks.fitting import fit
from benchmarks.report import publish

GOALS = {"precision": (0.3, 0.5, 0.6, 0.7, 0.8, 0.9), "recall": (0.5, 0.7, 0.8, 0.9, 0.95)}
RATES = (0.02, 0.05, 0.1, 0.2)
TRADED = {"precision": "recall", "recall": "precision"}
FLIPPED = 0.02
FLIPPED_SETS = ("sms-spam", "satimage", "business/home-equity-default", "texts/trec")
DRAWS = 200
Case = tuple[LabelledPredictions, LabelledPredictions, int]
"""Held-out rows, new rows, and the positive class."""


def as_predictions(labels: np.ndarray, probabilities: np.ndarray) -> LabelledPredictions:
    rows = np.arange(len(labels))
    return LabelledPredictions(rows, labels, probabilities, probabilities.argmax(axis=1), None)


def try_goal(case: Case, goal: Goal, margin: float) -> dict | None:
    """The counts of the new rows, unless the goal is said to be out of reach."""
    held_out, new, positive = case
    threshold, shortfall = find_threshold(goal, held_out, positive, margin)
    return None if shortfall else count_at_thresholds(new, positive, [threshold], 0.5)[0]


def summarise(cases: Iterable[Case]) -> Iterator[dict]:
    """Over the goals within reach, less any precision that calling every row positive gives."""
    found = defaultdict(list)
    for case in cases:
        prevalence = np.mean(case[0].labels == case[2])
        for name, shares in GOALS.items():
            for share in shares:
                goal = Goal(**{name: share})
                is_trivial = name == "precision" and share < prevalence + 0.05
                if not is_trivial and (wary := try_goal(case, goal, MARGIN)):
                    found[name].append((share, wary, try_goal(case, goal, 0.0)))
    for name, tried in found.items():
        other = TRADED[name]
        cost = np.mean([bare[other] - wary[other] for _, wary, bare in tried])
        yield {
            "goal": name,
            "cases": len(tried),
            "holds_pct": 100 * np.mean([(a[name] or 0) >= s for s, a, _ in tried]),
            "holds_without_margin_pct": 100 * np.mean([(b[name] or 0) >= s for s, _, b in tried]),
            "margin_cost": cost,
        }


def draw(count: int, rng: np.random.Generator) -> LabelledPredictions:
    """About a fifth are positive, with an AUC of 0.84."""
    share = expit(rng.normal(-2, 1.7, count)).astype(np.float32)
    labels = (rng.random(count) < share).astype(np.intp)
    return as_predictions(labels, np.column_stack([1 - share, share]))


def simulation(_: argparse.Namespace) -> None:
    rng = np.random.default_rng(0)
    rows = (
        {"held_out_rows": held_out, "new_rows": new, **row}
        for held_out, new in ((500, 125), (500, 5_000), (5_000, 1_250), (5_000, 20_000))
        for row in summarise((draw(held_out, rng), draw(new, rng), 1) for _ in range(DRAWS))
    )
    publish("decisions-simulation", rows)


def tables(options: argparse.Namespace) -> None:
    cases, rates = [], []
    for name in options.tables or list_sets(options.data):
        training, test = halves(options.data, name)
        if training[TARGET].nunique() == 2:
            outcome = fit(training)
            model = Model(outcome.classifier)
            labels = test[TARGET].map(model.classes.index).to_numpy()
            new = as_predictions(labels, model.predict(test.drop(columns=TARGET)).probabilities)
            cases.append((outcome.held_out, new, outcome.classifier.positive))
            estimated = as_delivered(outcome.held_out, outcome.predictions["train"])
            for rate in RATES:
                if found := try_goal((estimated, *cases[-1][1:]), Goal(rate=rate), 0.0):
                    rates.append({"table": name, "goal": rate, "flagged": found["rate"]})
    publish("decisions-goals", summarise(cases))
    publish("decisions-rates", rates)


def find_flipped(folder: Path, name: str) -> dict:
    """How many of the labels that were changed at random come first among the doubtful ones."""
    frame = read_frame(folder, name, "train")
    rng, classes = np.random.default_rng(0), np.unique(frame[TARGET])
    chosen = rng.choice(len(frame), round(FLIPPED * len(frame)), replace=False)
    places = np.searchsorted(classes, frame[TARGET].to_numpy()[chosen])
    places += rng.integers(1, len(classes), len(chosen))
    frame.loc[chosen, TARGET] = classes[places % len(classes)]
    held_out = fit(frame).held_out
    is_flipped = np.isin(held_out.rows, chosen)
    return {
        "table": Path(name).name,
        "error_on_others_pct": 100 * np.mean((held_out.decisions != held_out.labels)[~is_flipped]),
        "found_pct": 100 * is_flipped[held_out.least_likely(len(chosen))].sum() / len(chosen),
    }


def flipped(options: argparse.Namespace) -> None:
    names = options.tables or FLIPPED_SETS
    publish("decisions-flipped", (find_flipped(options.data, name) for name in names))


PARTS = {each.__name__: each for each in (simulation, tables, flipped)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--only", choices=PARTS, required=True)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--tables", nargs="+")
    arguments = parser.parse_args()
    if arguments.only != "simulation" and not arguments.data:
        parser.error(f"{arguments.only} needs --data")
    with threadpool_limits(1):
        PARTS[arguments.only](arguments)
