import json

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics as reference

from annealed_engine.columns.labels import UNKNOWN_CLASS, UNLABELLED
from annealed_engine.metrics.summary import measure
from annealed_engine.selection.comparison import Evaluator


def forecasts(class_count, rows=600, seed=0):
    """Skewed labels, and coarse probabilities so that many rows tie."""
    rng = np.random.default_rng(seed)
    shares = np.linspace(3, 1, class_count)
    labels = rng.choice(class_count, rows, p=shares / shares.sum())
    votes = rng.integers(1, 6, (rows, class_count)) + 3 * np.eye(class_count)[labels]
    probabilities = (votes / votes.sum(axis=1, keepdims=True)).astype(np.float32)
    return labels, probabilities.argmax(axis=1), probabilities, names(class_count)


def names(class_count):
    return [f"c{index:03}" for index in range(class_count)]


@pytest.mark.parametrize("class_count", [2, 5])
@pytest.mark.parametrize("weighted", [False, True])
def test_metrics_agree_with_scikit_learn(class_count, weighted):
    labels, decisions, probabilities, classes = forecasts(class_count)
    weights = np.random.default_rng(1).integers(0, 9, 600).astype("f4") / 4 if weighted else None
    positive = 1 if class_count == 2 else None
    found = measure(labels, decisions, probabilities, classes, weights=weights, positive=positive)

    how = {"sample_weight": weights}
    scores = probabilities[:, 1] if class_count == 2 else probabilities
    expected = {
        "error": 1 - reference.accuracy_score(labels, decisions, **how),
        "baseline_error": 1 - reference.accuracy_score(labels, 0 * labels, **how),
        "balanced_accuracy": reference.balanced_accuracy_score(labels, decisions, **how),
        "macro_f1": reference.f1_score(labels, decisions, average="macro", **how),
        "log_loss": reference.log_loss(labels, probabilities, **how),
        "brier_score": reference.brier_score_loss(labels, scores, **how),
        "auc": reference.roc_auc_score(labels, scores, multi_class="ovr", **how),
        "average_precision": reference.average_precision_score(labels, scores, **how),
    }
    assert {key: found[key] for key in expected} == pytest.approx(expected, abs=1e-6)
    for name in ("macro_f1", "average_precision"):
        mass, costs = np.ones(600) if weights is None else weights, 1 - np.eye(class_count)
        searched = Evaluator(name, labels, mass, np.arange(600) % 2, costs, positive)
        assert searched(decisions, probabilities).criterion.value == 1 - found[name]
    np.testing.assert_allclose(
        found["confusion_matrix"]["counts"], reference.confusion_matrix(labels, decisions, **how)
    )
    np.testing.assert_allclose(
        [
            [row[key] for row in found["per_class"]]
            for key in ("precision", "recall", "f1", "support")
        ],
        reference.precision_recall_fscore_support(labels, decisions, **how),
        rtol=1e-6,
    )


def test_the_interval_is_wilsons():
    found = measure(*forecasts(3))
    wilson = binomtest(round(found["error"] * 600), 600).proportion_ci(method="wilson")
    assert found["error_interval"] == pytest.approx(list(wilson))


def test_each_point_of_a_curve_is_what_its_threshold_gives():
    labels, decisions, probabilities, classes = forecasts(2)
    found = measure(labels, decisions, probabilities, classes, positive=1)

    curve = found["precision_recall"][0]
    assert curve["label"] == found["positive_class"] == classes[1]
    for point, threshold in enumerate(curve["threshold"]):
        flagged = probabilities[:, 1] >= threshold
        assert curve["precision"][point] == pytest.approx(labels[flagged].mean(), abs=1e-6)
        assert curve["recall"][point] == pytest.approx(flagged[labels == 1].mean(), abs=1e-6)

    curve = found["accuracy_by_coverage"]
    assert curve["coverage"][-1] == 1
    for point, threshold in enumerate(curve["min_confidence"]):
        kept = probabilities.max(axis=1) >= threshold
        right = (labels == decisions)[kept]
        assert curve["coverage"][point] == pytest.approx(kept.mean(), abs=1e-6)
        assert curve["accuracy"][point] == pytest.approx(right.mean(), abs=1e-6)


def test_calibration_error_is_the_gap_between_confidence_and_accuracy():
    labels = np.array([0] * 7 + [1] * 3 + [1] * 6 + [0] * 4)
    probabilities = np.array([[0.9, 0.1]] * 10 + [[0.4, 0.6]] * 10, np.float32)
    found = measure(labels, probabilities.argmax(axis=1), probabilities, names(2))
    assert found["calibration_error"] == pytest.approx(0.1)
    assert found["reliability"] == {
        "confidence": [0.6, 0.9],
        "accuracy": [0.6, 0.7],
        "share": [0.5, 0.5],
    }


def test_odd_rows_are_counted_and_an_unknown_class_is_an_error():
    labels = np.array([0, 1, 1, UNKNOWN_CLASS, UNLABELLED, 0])
    decisions = np.array([0, 1, 0, 1, 0, -1])
    costs = np.array([[0, 1], [20, 0]], np.float32)
    found = measure(labels, decisions, np.full((6, 2), 0.5, np.float32), names(2), costs=costs)

    counts = [found[f"{kind}rows"] for kind in ("", "unlabelled_", "unknown_class_", "abstained_")]
    assert counts == [5, 1, 1, 1]
    assert (found["coverage"], found["error"], found["mean_cost"]) == (0.8, 0.5, 21 / 4)
    assert found["log_loss"] == pytest.approx(np.log(2))
    assert found["confusion_matrix"] == {
        "labels": [*names(2), None],
        "counts": [[1, 0, 0], [1, 1, 0], [0, 1, 0]],
        "complete": True,
    }


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("labels", "decisions", "undefined"),
    [
        ([], [], "error"),
        ([UNLABELLED], [0], "error"),
        ([UNKNOWN_CLASS], [0], "log_loss"),
        ([0, 1], [-1, -1], "error"),
        ([1, 1], [1, 1], "auc"),
    ],
)
def test_what_is_undefined_is_null(labels, decisions, undefined):
    probabilities = np.tile(np.float32([1, 0]), (len(labels), 1))
    found = measure(np.array(labels, int), np.array(decisions, int), probabilities, names(2))
    assert found[undefined] is None
    assert json.loads(json.dumps(found, allow_nan=False)) == found


def test_five_hundred_classes_stay_small():
    found = measure(*forecasts(500, rows=5000))
    assert len(json.dumps(found)) < 150_000
    assert len(found["per_class"]) == 500
    assert not found["confusion_matrix"]["complete"]
    counts = [cell["count"] for cell in found["top_confusions"]]
    assert counts == sorted(counts, reverse=True)
