"""What a job delivers is what it measured, wherever its time runs out."""

import math
import re
import time
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from annealed_engine.errors import OutOfTime
from annealed_engine.export import native
from annealed_engine.features import terms
from annealed_engine.metrics.evaluation import evaluate
from annealed_engine.selection import search
from annealed_engine.selection.candidates import Candidate
from annealed_engine.selection.time_limit import FITTING_ENDS, TimeLimit
from tests.engine.tables import as_source, blobs, codes, trained

LIMIT = 2
ALGORITHMS = {
    "maxent": {"kind": "maxent"},
    "rules": {"kind": "maxent", "induce": {"max_features": 4}, "l2": 1},
    "prototype": {"kind": "prototype", "prototypes": 2, "regularization": 0.1, "growth": False},
    "rbf": {"kind": "rbf", "units": 4, "regularization": 0.1, "metric": "euclidean"},
    "mlp": {"kind": "mlp", "units": 4, "regularization": 0.1, "activation": "relu"},
    "trees": {"kind": "trees", "depth": 2, "regularization": 2, "interactions": False},
    "layers": {"kind": "mlp", "layers": 2, "units": 8, "dropout": 0.1, "anneal": False},
    "auto": {"kind": "auto"},
}
ALGORITHMS["committee"] = {
    "kind": "committee",
    "members": [ALGORITHMS["trees"], ALGORITHMS["layers"]],
}
VALIDATIONS = [{"folds": 2}, {"fraction": 0.5}, {"method": "none"}]
# The three annealed kinds share one loop, so each takes one way of validating. `auto` is dear.
CASES = [
    *product(["maxent", "rules", "trees", "layers", "committee"], VALIDATIONS),
    *zip(["prototype", "rbf", "mlp"], VALIDATIONS, strict=True),
    ("auto", {"folds": 2}),
    *(pytest.param("auto", each, marks=pytest.mark.slow) for each in VALIDATIONS[1:]),
]


def needed(refusal):
    return int(re.search(r"about (\d+)", refusal.detail)[1])


class Clock:
    """Stands still for so many readings, and then jumps."""

    def __init__(self, monkeypatch):
        self.set(math.inf)
        monkeypatch.setattr(time, "monotonic", self.read)
        monkeypatch.setattr(time, "time", self.peek)

    def set(self, readings, jump=0):
        self.readings, self._last, self._jump = 0, readings, jump

    def read(self):
        self.readings += 1
        return self.peek()

    def peek(self):
        return 1_000 + self._jump * (self.readings > self._last)


@pytest.mark.parametrize(
    ("name", "validation"),
    # Only with more folds than two does a committee add them up.
    [*CASES, ("committee", {"folds": 4})],
    ids=str,
)
def test_the_figures_hold_wherever_the_clock_runs_out(name, validation, monkeypatch):
    clock, cells, unseen = Clock(monkeypatch), blobs(800, gap=3), blobs(4_000, seed=1, gap=3)
    settings = {"algorithm": ALGORITHMS[name], "validation": validation}
    assert "time_limit" not in codes(trained(cells, time_limit_s=LIMIT, **settings))
    last = clock.readings
    # Stages are short at the start, and again in the refit at the end.
    moments = {*np.geomspace(1, last, 9)[:-1].astype(int), *(last - np.array([2, 8, last // 8]))}
    endings, needs = set(), []
    for turn, moment in enumerate(sorted(each for each in moments if each > 0)):
        clock.set(moment, LIMIT * (0.8 if turn % 3 == 2 else 2))
        try:
            outcome = trained(cells, time_limit_s=LIMIT, **settings)
        except OutOfTime as refusal:
            needs.append(needed(refusal))
            continue
        endings.update(codes(outcome))
        reported = outcome.metrics["validation"] or outcome.metrics["train"]
        real = evaluate(outcome.classifier, as_source(unseen))[0]
        assert real["error"] < 0.3, "clearly better than guessing, however early it was stopped"
        assert real["log_loss"] == pytest.approx(reported["log_loss"], abs=0.06), moment
    assert "time_limit" in endings
    assert min(needs) > LIMIT


def test_a_refit_that_was_cut_short_is_not_delivered(monkeypatch):
    clock, settings = Clock(monkeypatch), {"validation": {"folds": 2}, "time_limit_s": LIMIT}
    trained(blobs(), algorithm=ALGORITHMS["mlp"], **settings)
    clock.set(clock.readings - 20, 2 * LIMIT)
    outcome = trained(blobs(), algorithm=ALGORITHMS["mlp"], **settings)
    assert {"not_refitted", "time_limit"} <= set(codes(outcome))


def test_the_limit_stops_the_counting_of_terms(monkeypatch):
    clock, split, split_words = Clock(monkeypatch), [], terms.split_words
    monkeypatch.setattr(terms, "split_words", lambda text: split.append(text) or split_words(text))
    cells = {"note": [f"this is note {n}" for n in range(1_000)], "label": ["a", "b"] * 500}
    clock.set(100, LIMIT)
    with pytest.raises(OutOfTime) as refusal:
        trained(cells, features={"types": {"note": "text"}}, time_limit_s=LIMIT)
    assert len(set(split)) <= 110
    assert needed(refusal.value) > 10 * LIMIT


@pytest.mark.parametrize("share", [0.5, 0.25, 0.05])
@pytest.mark.parametrize("kind", ["maxent", "prototype", "rbf", "mlp", "trees"])
def test_a_table_with_nothing_to_learn_gives_the_class_shares(kind, share):
    cells, unseen = blobs(400, gap=0, share=share), blobs(5_000, seed=1, gap=0, share=share)
    outcome = trained(cells, algorithm={"kind": kind}, validation={"folds": 2})
    seen, wanted = (np.mean(np.array(each["label"]) == "yes") for each in (cells, unseen))
    real = evaluate(outcome.classifier, as_source(unseen))[0]
    assert real["log_loss"] < -wanted * np.log(seen) - (1 - wanted) * np.log(1 - seen) + 0.01


def test_when_time_is_short_every_core_lane_gets_a_fold_before_any_gets_a_second(monkeypatch):
    clock, run_trial = Clock(monkeypatch), search.run_trial

    def run_until_the_second_fold(study, trial, context):
        if trial.fold == 1:
            clock.set(-1, 2 * LIMIT)
        return run_trial(study, trial, context)

    monkeypatch.setattr(search, "run_trial", run_until_the_second_fold)
    outcome = trained(blobs(400), algorithm=ALGORITHMS["auto"], time_limit_s=LIMIT)
    assert {"maxent", "trees", "mlp"} <= {each["kind"] for each in outcome.trace["candidates"]}
    assert outcome.metrics["validation"]["split"]["method"] == "holdout"


def test_a_teacher_that_is_slower_than_forecast_leaves_time_for_its_students(monkeypatch):
    clock, run_trial = Clock(monkeypatch), search.run_trial

    def let_the_network_use_all_its_time(study, trial, context):
        if (trial.options.kind, trial.fold, trial.compression.max_bytes) == ("mlp", 0, None):
            clock.set(-1, trial.deadline - 1_000)
        return run_trial(study, trial, context)

    monkeypatch.setattr(search, "run_trial", let_the_network_use_all_its_time)
    cells = blobs(400)
    cells["label"] = np.where(np.sin(3 * cells["x"]) > cells["y"], "yes", "no").tolist()
    algorithm = {"kind": "auto", "max_bytes": 1_500}
    outcome = trained(cells, algorithm=algorithm, time_limit_s=20)
    assert "time_limit" in codes(outcome)
    assert len(native.dump(outcome.classifier)) <= 1_500


def test_a_member_that_is_fitted_on_more_folds_counts_each_once(monkeypatch):
    run_trial, estimates, estimate = search.run_trial, [], Candidate.refit_seconds
    monkeypatch.setattr(search, "run_trial", lambda *args: replace(run_trial(*args), seconds=1))

    def record(candidate, study):
        estimates.append(estimate(candidate, study))
        return estimates[-1]

    monkeypatch.setattr(Candidate, "refit_seconds", record)
    members = [{"kind": "maxent", "l2": 1}, ALGORITHMS["trees"]]
    trained(blobs(2_000), algorithm={"kind": "committee", "members": members})
    assert estimates == [pytest.approx(5 / 4)]


def test_fitting_ends_sooner_on_a_table_that_takes_long_to_measure():
    def ends(rows, columns):
        return TimeLimit(3, started=0).for_table(rows, columns).deadline(FITTING_ENDS)

    assert ends(100, 10) == pytest.approx(3 * FITTING_ENDS)
    assert ends(100, 10) > ends(1_000, 2_000) > ends(1_000_000, 5_000) == pytest.approx(1.5)
