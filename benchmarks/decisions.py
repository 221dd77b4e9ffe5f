"""How often a goal holds on new rows, what its margin costs, and whether wrong labels come first.

python -m benchmarks.decisions --only simulation|version
python -m benchmarks.decisions --only tables|flipped --data DIR [--tables NAME ...] [--kind KIND]
"""

import argparse
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import threadpool_limits

from annealed_engine.classifier.predictions import LabelledPredictions
from annealed_engine.columns.inference.memory import as_source
from annealed_engine.metrics.thresholds import count_at_thresholds
from annealed_engine.model import Model
from annealed_engine.settings import Goal, TrainingSettings
from annealed_engine.training import Outcome, Study, train
from annealed_engine.training.delivered import as_delivered
from annealed_engine.training.goals import MARGIN, find_threshold
from benchmarks.data import TARGET, read_frame
from benchmarks.report import records
from tests.server import Server

GOALS = {"precision": (0.3, 0.5, 0.6, 0.7, 0.8, 0.9), "recall": (0.5, 0.7, 0.8, 0.9, 0.95)}
RATES = (0.02, 0.05, 0.1, 0.2)
TRADED = {"precision": "recall", "recall": "precision"}
FLIPPED = 0.02
DRAWS = 200
MANY_ROWS = 1_000_000
Case = tuple[LabelledPredictions, LabelledPredictions, int]
"""Held-out rows, new rows, and the positive class."""


def fit(frame: pd.DataFrame, kind: str) -> Outcome:
    source = as_source({name: column.to_numpy() for name, column in frame.items()})
    settings = TrainingSettings.model_validate({"target": TARGET, "algorithm": {"kind": kind}})
    return train(Study(source, settings))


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
            "holds": f"{np.mean([(a[name] or 0) >= s for s, a, _ in tried]):.0%}",
            "with no margin": f"{np.mean([(b[name] or 0) >= s for s, _, b in tried]):.0%}",
            "above the goal by": f"{np.mean([(a[name] or 0) - s for s, a, _ in tried]):.3f}",
            "the margin costs": f"{cost:.3f} of {other}",
        }


def draw(count: int, rng: np.random.Generator) -> LabelledPredictions:
    """About a fifth are positive, with an AUC of 0.84."""
    share = expit(rng.normal(-2, 1.7, count)).astype(np.float32)
    labels = (rng.random(count) < share).astype(np.intp)
    return as_predictions(labels, np.column_stack([1 - share, share]))


def simulation(_: argparse.Namespace) -> str:
    rng = np.random.default_rng(0)
    return records(
        {"held out": held_out, "new rows": new, **row}
        for held_out, new in ((500, 125), (500, 5_000), (5_000, 1_250), (5_000, 20_000))
        for row in summarise((draw(held_out, rng), draw(new, rng), 1) for _ in range(DRAWS))
    )


def frames(options: argparse.Namespace) -> Iterator[tuple[str, pd.DataFrame]]:
    every = sorted({path.parent.name for path in options.data.glob("*/train.csv*")})
    for name in options.tables or every:
        yield name, read_frame(options.data, name, "train")


def tables(options: argparse.Namespace) -> str:
    cases, ratios = [], defaultdict(list)
    for name, frame in frames(options):
        if frame[TARGET].nunique() == 2:
            outcome, test = fit(frame, options.kind), read_frame(options.data, name, "test")
            model = Model(outcome.classifier)
            labels = test[TARGET].map(model.classes.index).to_numpy()
            new = as_predictions(labels, model.predict(test.drop(columns=TARGET)).probabilities)
            cases.append((outcome.held_out, new, outcome.classifier.positive))
            estimated = as_delivered(outcome.held_out, outcome.predictions["train"])
            for rate in RATES:
                if found := try_goal((estimated, *cases[-1][1:]), Goal(rate=rate), 0.0):
                    ratios[rate].append(found["rate"] / rate)
    rates = records(
        {"rate": rate, "flagged over the goal, least to most": np.sort(each).round(2).tolist()}
        for rate, each in ratios.items()
    )
    return f"{records(summarise(cases))}\n\n{rates}"


def flipped(options: argparse.Namespace) -> str:
    rows = []
    for name, frame in frames(options):
        rng, classes = np.random.default_rng(0), np.unique(frame[TARGET])
        chosen = rng.choice(len(frame), round(FLIPPED * len(frame)), replace=False)
        places = np.searchsorted(classes, frame[TARGET].to_numpy()[chosen])
        places += rng.integers(1, len(classes), len(chosen))
        frame.loc[chosen, TARGET] = classes[places % len(classes)]
        outcome = fit(frame, options.kind)
        held_out = outcome.held_out
        is_flipped = np.isin(held_out.rows, chosen)
        error = np.mean((held_out.decisions != held_out.labels)[~is_flipped])
        found = is_flipped[held_out.least_likely(len(chosen))].sum() / len(chosen)
        rows.append(
            {
                "table": name,
                "rows": len(frame),
                "held out": len(held_out),
                "error on the others": f"{error:.1%}",
                "flipped rows in the first 2%": f"{found:.0%}",
            }
        )
    return records(rows)


def version(_: argparse.Namespace) -> str:
    """Through a server, for a model of a million rows that were all held out, with segments."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(MANY_ROWS, 3)).round(4), columns=["a", "b", "c"])
    frame[TARGET] = np.where(rng.random(MANY_ROWS) < expit(frame["a"] + frame["b"] - 2), "y", "n")
    frame["region"] = rng.choice([f"r{number}" for number in range(50)], MANY_ROWS)
    calls = {
        "version: goal": ("POST", "/versions", {"decision": {"goal": {"precision": 0.6}}}),
        "version: rate": ("POST", "/versions", {"decision": {"goal": {"rate": 0.05}}}),
        "version: threshold": ("POST", "/versions", {"decision": {"threshold": 0.2}}),
        "version: costs": ("POST", "/versions", {"decision": {"costs": {"y": {"n": 5}}}}),
        "held-out": ("GET", "/held-out", None),
        "thresholds": ("GET", "/thresholds", None),
        "show": ("GET", "", None),
    }
    with tempfile.TemporaryDirectory() as folder, Server(folder, "--workers", 1) as server:
        dataset = server.upload(frame.to_csv(index=False))
        linear = {"kind": "maxent", "l2": 1.0}
        model = server.train(
            dataset["id"], algorithm=linear, validation={"folds": 2}, segment_by=["a", "region"]
        )

        def seconds(method: str, path: str, body: dict | None) -> float:
            began = time.perf_counter()
            url = f"/v1/models/{model['id']}{path}"
            server.client.request(method, url, json=body).raise_for_status()
            return time.perf_counter() - began

        times = {name: [seconds(*call) for _ in range(3)] for name, call in calls.items()}
    return records(
        {"call": name, "median seconds": f"{np.median(each):.3f}", "slowest": f"{max(each):.3f}"}
        for name, each in times.items()
    )


PARTS = {each.__name__: each for each in (simulation, tables, flipped, version)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--only", choices=PARTS, required=True)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--kind", default="auto")
    arguments = parser.parse_args()
    with threadpool_limits(1):
        print(PARTS[arguments.only](arguments))
