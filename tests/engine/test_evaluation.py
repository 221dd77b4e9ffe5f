import numpy as np
import pytest

from annealed_engine.columns.inference.memory import as_source
from annealed_engine.errors import InvalidData
from annealed_engine.metrics.evaluation import evaluate
from annealed_engine.settings import Decision
from tests.engine.fitted import MIXED, as_rows, fitted, table


def test_odd_rows_are_counted_and_reported():
    classifier, cells = fitted("maxent", MIXED), table(100, seed=2)
    cells["label"][:5] = [None, None, "oak", "oak", "elm"]
    cells["colour"][:2] = ["mauve", "teal"]
    metrics, notices = evaluate(classifier, as_source(cells))

    decisions = classifier.predict(classifier.schema.parse_rows(as_rows(cells))).decisions
    wrong = np.array(classifier.classes)[decisions[2:]] != cells["label"][2:]
    assert metrics["error"] == pytest.approx(wrong.mean())
    assert (metrics["rows"], metrics["unlabelled_rows"], metrics["unknown_class_rows"]) == (
        98,
        2,
        3,
    )
    details = {notice.code: notice.detail for notice in notices}
    assert list(details) == ["unlabelled_rows", "unknown_classes", "unknown_value"]
    assert "2 of 100" in details["unknown_value"]


def test_a_decision_trades_coverage_for_accuracy_as_the_curve_says():
    classifier, source = fitted("maxent", MIXED), as_source(table(200, seed=2))
    plain, _ = evaluate(classifier, source)
    curve = {key: values[30] for key, values in plain["accuracy_by_coverage"].items()}
    choosy, _ = evaluate(classifier, source, Decision(min_confidence=curve["min_confidence"]))
    assert choosy["coverage"] == pytest.approx(curve["coverage"])
    assert choosy["error"] == pytest.approx(1 - curve["accuracy"], abs=1e-6)
    assert choosy["error"] < plain["error"]


def test_the_mean_cost_is_by_the_decisions_costs():
    classifier, source = fitted("maxent", MIXED), as_source(table(200, seed=2))
    metrics, _ = evaluate(classifier, source, Decision(costs={"ash": {"birch": 3, "cedar": 3}}))
    costs = np.array([[0, 3, 3], [1, 0, 1], [1, 1, 0]])
    counts = metrics["confusion_matrix"]["counts"]
    assert metrics["mean_cost"] == pytest.approx((costs * counts).sum() / 200)


def test_a_table_without_labels_is_refused():
    with pytest.raises(InvalidData, match="No row has a label"):
        evaluate(fitted("maxent", MIXED), as_source(table(10) | {"label": [None] * 10}))
