"""Stored decisions: their rules, the thresholds of goals, and the held-out rows behind them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError
from scipy.special import expit, logit

from annealed_engine.classifier.decision import ABSTAINED
from annealed_engine.classifier.predictions import LabelledPredictions
from annealed_engine.errors import InvalidSettings
from annealed_engine.estimators import MaxEntClassifier
from annealed_engine.explanations import explain
from annealed_engine.export import native
from annealed_engine.export.c import to_c
from annealed_engine.export.onnx import to_onnx
from annealed_engine.metrics.ranking import count_at_thresholds
from annealed_engine.settings import Decision, Goal, StoredDecision
from annealed_engine.training import report
from annealed_engine.training.deciding import with_decision
from annealed_engine.training.delivered import as_delivered
from annealed_engine.training.goals import find_threshold
from tests.engine.tables import blobs, codes, predicted, trained
from tests.exports import run_c, run_onnx

LINEAR = {"kind": "maxent", "l2": 1.0}
ROWS = [{"x": x, "y": 0.0} for x in np.linspace(-3, 5, 200).tolist()]
COSTS = {"yes": {"no": 9}}


@pytest.fixture(scope="module")
def outcome():
    return trained(blobs(1000, share=0.25), algorithm=LINEAR, segment_by=["x", "y"])


def deciding(outcome, **decision):
    asked, training = StoredDecision(**decision), outcome.predictions["train"]
    return with_decision(outcome.classifier, asked, outcome.held_out, lambda: training)[0]


def answers(classifier, **decision):
    decisions, probabilities, _ = predicted(classifier, ROWS, Decision(**decision))
    return decisions, probabilities[:, classifier.positive]


def sample(count, rng, weights=None):
    """Rows whose probabilities are the true ones."""
    share = expit(rng.normal(-2, 2, count)).astype(np.float32)
    labels = (rng.random(count) < share).astype(int)
    probabilities = np.column_stack([1 - share, share])
    return LabelledPredictions(np.arange(count), labels, probabilities, labels * 0, weights)


def test_a_threshold_is_the_least_probability_of_a_positive_label(outcome):
    _, shares = answers(outcome.classifier)
    decisions, _ = answers(deciding(outcome, threshold=float(shares[80])))
    assert decisions.tolist() == [0] * 80 + [1] * 120


def test_costs_come_to_a_threshold(outcome):
    classifier = deciding(outcome, costs=COSTS)
    decisions, shares = answers(classifier)
    assert classifier.describe_decision()["threshold"] == pytest.approx(0.1)
    assert (decisions == (shares >= 0.1)).all()


@pytest.mark.parametrize("settings", [{}, {"class_weight": "balanced"}, {"costs": COSTS}])
def test_a_fit_knows_its_own_threshold(settings):
    classifier = trained(blobs(share=0.25), algorithm=LINEAR, **settings).classifier
    decisions, shares = answers(classifier)
    assert (decisions == (shares >= classifier.decision_rule().threshold)).all()


def test_a_request_replaces_the_rule_and_adds_to_the_rest(outcome):
    classifier = deciding(outcome, threshold=0.2, abstain_within=0.05)
    for asked, threshold, band in [
        ({}, 0.2, 0.05),
        ({"threshold": 0.7}, 0.7, 0.05),
        ({"costs": COSTS}, 0.1, 0.05),
        ({"costs": {}}, 0.5, 0.05),
        ({"abstain_within": 0}, 0.2, 0),
    ]:
        decisions, shares = answers(classifier, **asked)
        expected = np.where(abs(shares - threshold) < band, ABSTAINED, shares >= threshold)
        assert (decisions == expected).all(), asked
    decisions, shares = answers(classifier, min_confidence=0.5)
    assert ((decisions == ABSTAINED) == ((shares > 0.15) & (shares < 0.5))).all()


def test_batched_calls_and_explanations_follow_the_stored_decision(outcome):
    classifier = deciding(outcome, threshold=0.2, abstain_within=0.05)
    values = classifier.schema.parse_rows(ROWS[40:160])
    parts = classifier.predict_apart(values, [slice(0, 50), slice(50, 120)])
    whole = classifier.predict(values).decisions
    assert np.concatenate([each.decisions for each in parts]).tolist() == whole.tolist()
    assert explain(classifier, values) == explain(deciding(outcome, threshold=0.2), values)


@pytest.mark.parametrize(
    ("positive", "decision"),
    [
        (1, {"goal": {"recall": 0.9}, "abstain_within": 0.05}),
        (0, {"threshold": 0.3, "min_confidence": 0.45}),
        (1, {"costs": COSTS, "abstain_within": 0.04, "min_confidence": 0.2}),
        (1, {"threshold": 0.2}),
    ],
)
def test_exports_decide_as_the_model_does(outcome, tmp_path, positive, decision):
    flipped = replace(outcome, classifier=replace(outcome.classifier, positive=positive))
    classifier = deciding(flipped, **decision)
    expected = [label or "" for label in classifier.labels(answers(classifier)[0])]
    assert ("" in expected) == (len(decision) > 1)
    assert run_onnx(to_onnx(classifier), ROWS)[0] == expected
    assert run_c(to_c(classifier, "m"), ROWS, tmp_path)[0] == expected
    single = to_c(replace(classifier, weight_bits=None), "m", "single")
    assert "double" not in single
    assert run_c(single, ROWS, tmp_path)[0] == expected
    loaded = native.load(native.dump(classifier))
    assert loaded.describe_decision() == classifier.describe_decision()
    assert (answers(loaded)[0] == answers(classifier)[0]).all()


@pytest.mark.parametrize("goal", [{"precision": 0.7}, {"recall": 0.9}])
def test_a_goal_holds_on_new_rows_in_four_cases_of_five(goal):
    rng, ((name, wanted),) = np.random.default_rng(0), goal.items()
    reached = []
    for _ in range(200):
        threshold, shortfall = find_threshold(Goal(**goal), sample(2000, rng), 1)
        assert shortfall is None
        reached.append(count_at_thresholds(sample(1000, rng), 1, [threshold], 0.5)[0][name])
    assert np.mean(np.array(reached) >= wanted) >= 0.8
    assert np.mean(reached) < wanted + 0.07


def test_a_few_lucky_rows_do_not_vouch_for_a_precision():
    rows = sample(2000, np.random.default_rng(0))
    labels = (np.arange(2000) % 10 == 0).astype(int)
    labels[np.argsort(rows.probabilities[:, 1])[-5:]] = 1
    assert find_threshold(Goal(precision=0.5), replace(rows, labels=labels), 1).shortfall


def test_unequal_weights_widen_the_margin():
    rng = np.random.default_rng(0)
    rows = sample(4000, rng, rng.lognormal(0, 1, 4000).astype(np.float32))
    doubled = replace(rows, weights=np.full(4000, 2, np.float32))

    def recall(held_out):
        threshold = find_threshold(Goal(recall=0.8), held_out, 1).threshold
        return count_at_thresholds(held_out, 1, [threshold], 0.5)[0]["recall"]

    assert 0.8 < recall(doubled) == recall(replace(rows, weights=None)) < recall(rows)


def test_a_rate_has_no_margin(outcome):
    classifier = deciding(outcome, goal={"rate": 0.05})
    metrics = report.measure_split(
        classifier, report.SplitPredictions(outcome.predictions["train"])
    )
    assert metrics["positive_rate"] == pytest.approx(0.05, abs=0.003)


def with_log_odds(rows, odds):
    share = expit(odds).astype(np.float32)
    return replace(rows, probabilities=np.column_stack([1 - share, share]))


@pytest.mark.parametrize(("scale", "noise", "pull"), [(0.8, 0, 0), (1, 1, 0.5), (1, 0, 4)])
def test_a_rate_is_that_of_the_delivered_model(scale, noise, pull):
    """Its folds are more timid or noisier than it is, or it has learned its labels by heart."""
    rng = np.random.default_rng(0)
    rows, new = sample(20_000, rng), sample(100_000, rng)
    odds = logit(rows.probabilities[:, 1])
    held_out = with_log_odds(rows, scale * odds + rng.normal(0, noise, len(odds)))
    training = with_log_odds(rows, odds + pull * (rows.labels - rows.probabilities[:, 1]))
    threshold = find_threshold(Goal(rate=0.02), as_delivered(held_out, training), 1).threshold
    assert np.mean(new.probabilities[:, 1] >= threshold) == pytest.approx(0.02, rel=0.3)


def test_a_rate_cannot_part_rows_that_the_delivered_model_ties():
    rng = np.random.default_rng(0)
    rows = sample(2000, rng)
    odds = np.where(rows.probabilities[:, 1] > 0.3, 0.0, -2.5)
    held_out = with_log_odds(rows, odds + rng.normal(0, 0.05, len(odds)))
    assert find_threshold(Goal(rate=0.05), as_delivered(held_out, with_log_odds(rows, odds)), 1)[1]


@pytest.mark.parametrize("goal", [{"precision": 0.999}, {"recall": 1}, {"rate": 0.0001}])
def test_a_goal_out_of_reach_gets_the_best_there_is(outcome, goal):
    asked = StoredDecision(goal=goal)
    classifier, (notice,) = with_decision(outcome.classifier, asked, outcome.held_out)
    assert (notice.code, classifier.decision.goal_met) == ("goal_out_of_reach", False)
    if "rate" not in goal:
        best = float(notice.detail.split("vouch for is ")[1].split(". ")[0])
        assert deciding(outcome, goal=dict.fromkeys(goal, best)).decision.goal_met
        assert not deciding(outcome, goal=dict.fromkeys(goal, best + 0.002)).decision.goal_met


@pytest.mark.parametrize(
    "decision",
    [
        {"goal": {"recall": 0.9}},
        {"goal": {"rate": 0.05}},
        {"costs": COSTS, "abstain_within": 0.03},
        {"min_confidence": 0.8},
    ],
)
def test_a_later_decision_is_measured_as_a_jobs_is(outcome, decision):
    job = trained(
        blobs(1000, share=0.25), algorithm=LINEAR, segment_by=["x", "y"], decision=decision
    )
    later = deciding(outcome, **decision)
    assert later.decision == job.classifier.decision
    for split, predictions in outcome.predictions.items():
        assert (
            report.measure_split(
                later, report.SplitPredictions(predictions), outcome.metrics[split]
            )
            == job.metrics[split]
        )


def test_like_finds_the_threshold_again_for_the_same_class(outcome):
    like = deciding(outcome, goal={"recall": 0.9})
    settings = like.settings.model_dump()
    again = trained(blobs(600, seed=1, share=0.7), like=like, **settings)
    assert again.classifier.positive_class == "yes"
    assert again.classifier.decision.threshold != like.decision.threshold
    assert 0.9 < again.metrics["validation"]["per_class"][1]["recall"] < 0.95


def test_max_bytes_counts_the_decision():
    auto = {"kind": "auto", "kinds": ["maxent"], "max_bytes": 2000}
    model = trained(blobs(), algorithm=auto, decision={"goal": {"recall": 0.8}}).classifier
    assert model.decision.goal_met
    assert len(native.dump(model)) <= 2000


@pytest.mark.parametrize(
    ("options", "given", "message"),
    [
        (Decision, {"goal": {"recall": 0.9}}, "belongs in a job"),
        (Decision, {"costs": {}, "threshold": 0.5}, "not both"),
        (StoredDecision, {"goal": {"recall": 0.9}, "threshold": 0.5}, "its own threshold"),
        (StoredDecision, {"goal": {"recall": 0.9, "rate": 0.1}}, "exactly one"),
        (StoredDecision, {"goal": {}}, "exactly one"),
    ],
)
def test_a_decision_has_one_rule(options, given, message):
    with pytest.raises(ValidationError, match=message):
        options.model_validate(given)


def test_a_decision_that_does_not_suit_the_table_is_refused():
    three = blobs() | {"label": ["a", "b", "c"] * 100}
    for decision in ({"threshold": 0}, {"goal": {"rate": 0.1}}, {"abstain_within": 0.1}):
        with pytest.raises(InvalidSettings, match="needs two classes"):
            trained(three, decision=decision)
    with pytest.raises(InvalidSettings, match="needs held-out rows"):
        trained(blobs(12), decision={"goal": {"rate": 0.1}})


@pytest.mark.parametrize(
    "algorithm",
    [
        LINEAR,
        {"kind": "auto", "kinds": ["maxent"], "max_bytes": 3000},
        pytest.param({"kind": "auto"}, marks=pytest.mark.slow),
        pytest.param({"kind": "auto", "max_bytes": 4000}, marks=pytest.mark.slow),
        pytest.param({"kind": "maxent", "distil": True}, marks=pytest.mark.slow),
    ],
)
def test_every_row_is_held_out_and_flipped_labels_come_first(algorithm):
    cells = blobs(6000, gap=7.0)
    flipped = np.random.default_rng(1).choice(np.arange(1, 6000), 120, replace=False)
    for row in flipped:
        cells["label"][row] = "no" if cells["label"][row] == "yes" else "yes"
    cells["label"][0] = None
    outcome = trained(cells, algorithm=algorithm)
    held_out = outcome.held_out
    assert sorted(held_out.rows) == list(range(1, 6000))
    assert outcome.classifier.labels(held_out.labels) == [cells["label"][r] for r in held_out.rows]
    assert outcome.metrics["validation"]["split"] == {"method": "folds", "folds": 5}
    assert np.isin(held_out.rows[held_out.least_likely(120)], flipped).mean() >= 0.8


def test_rows_of_a_validation_dataset_keep_their_numbers():
    cells, fresh = blobs(), blobs(50, seed=1)
    second = {name: [*cells[name][:5], *fresh[name]] for name in cells}
    outcome = trained(cells, second=second, algorithm=LINEAR, validation={"dataset_id": "second"})
    assert "validation_overlap" in codes(outcome)
    assert outcome.held_out.rows.tolist() == list(range(5, 55))


def test_an_estimator_takes_a_decision():
    frame = pd.DataFrame(blobs(600, share=0.25))
    X, y = frame[["x", "y"]], np.where(frame["label"] == "yes", 10, 9)
    fitted = MaxEntClassifier(l2=1.0, decision={"goal": {"recall": 0.9}}).fit(X, y)
    is_positive = fitted.predict_proba(X)[:, 1] >= fitted.decision_["threshold"]
    assert (fitted.predict(X) == np.where(is_positive, 10, 9)).all()
    rows = pd.DataFrame(fitted.held_out())
    assert (y[rows["row"]] == rows["label"]).all()
    assert rows["probability"].is_monotonic_increasing
    fitted.set_params(decision={"costs": {10: {9: 4}}, "abstain_within": 0.1}).fit(X, y)
    is_near = abs(fitted.predict_proba(X)[:, 1] - 0.2) < 0.1
    assert [label is None for label in fitted.predict(X)] == is_near.tolist()
