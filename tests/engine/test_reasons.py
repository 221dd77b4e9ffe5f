"""Reasons for single rows, and each column's effect across its range."""

import gc
from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array

from annealed_engine.classifier.calibration import Calibration
from annealed_engine.explanations import column_effects, find_reasons
from annealed_engine.export import native
from annealed_engine.model import Model
from annealed_engine.numerics.arrays import as_dense
from annealed_engine.structures.background import paths_from
from annealed_engine.structures.base import Structure
from annealed_engine.structures.leaf_shares import share_leaves
from annealed_engine.structures.paths import Contest
from tests.engine.fitted import ALGORITHMS, EVERYTHING, as_rows, fit, fitted, table
from tests.engine.tables import trained


def assert_adds_up(classifier, values):
    """The log odds less the effects are one constant for each pair of classes."""
    bias = np.linspace(0, 0.3, len(classifier.classes), dtype=np.float32)
    classifier = replace(classifier, calibration=Calibration(0.5, bias))
    prediction = classifier.predict(values)
    effects = find_reasons(classifier, values, 100, prediction).effects
    assert np.abs(effects).max() > 0.1
    logs, rows = np.log(prediction.probabilities), np.arange(len(values))
    labels = prediction.decisions
    rivals = np.where(np.arange(logs.shape[1]) == labels[:, None], -np.inf, logs).argmax(axis=1)
    rest = logs[rows, labels] - logs[rows, rivals] - effects.sum(axis=1)
    for pair in np.unique(pairs := labels * 10 + rivals):
        assert np.ptp(rest[pairs == pair]) < 5e-3


@pytest.mark.parametrize("name", ALGORITHMS)
def test_effects_add_up_to_the_calibrated_log_odds(name):
    classifier = native.load(native.dump(fitted(name, EVERYTHING)))
    values = classifier.schema.parse_rows(as_rows(table(60, seed=1)))
    assert_adds_up(classifier, values)
    without = tuple(replace(each, background=None) for each in classifier.members)
    assert_adds_up(replace(classifier, members=without), values)


@pytest.mark.parametrize(
    "name", ["maxent", "trees", "mlp", "rules", "rbf", "rbf-full", "committee"]
)
def test_sparse_rows_name_their_own_columns(name):
    rng = np.random.default_rng(0)
    block = (rng.random((300, 600)) < 0.004) * rng.integers(1, 4, (300, 600))
    block[:, 7] = 2 * (rng.random(300) < 0.3)
    cells = {"label": np.where(block[:, 7], "yes", "no").tolist()}
    classifier = fit(cells, ALGORITHMS[name], csr_array(block.astype(float)))
    assert_adds_up(classifier, classifier.schema.parse_matrix(block[:50]))
    (reasons,) = Model(classifier).reasons([{"feature8": 2}], 50)
    assert (reasons[0]["column"], reasons[0]["value"]) == ("feature8", 2)


@pytest.mark.parametrize("name", ["maxent", "rbf", "mlp", "prototype"])
def test_effects_add_up_where_categories_make_the_rows_sparse(name):
    cells = table() | {"shop": [f"shop {n % 140}" for n in range(300)]}
    classifier = fit(
        cells,
        ALGORITHMS[name],
        features={"types": {"shop": "categorical"}, "exclude": ["note", "opened"]},
    )
    assert not classifier.encoding.is_dense
    assert_adds_up(classifier, classifier.schema.parse_rows(as_rows(cells)[:60]))


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_a_new_kind_needs_only_scores_for_its_reasons(form):
    classifier = fitted("maxent", EVERYTHING)
    (member,) = classifier.members
    (matrix,) = classifier.ensemble.encode(classifier.schema.parse_rows(as_rows(table(5))))
    paths_to = paths_from(member.background, np.eye(matrix.shape[1], dtype=np.float32))
    paths, contest = paths_to(form(as_dense(matrix))), Contest(np.zeros(5, int), np.ones(5, int))
    slow = Structure.contributions(member.structure, paths, contest)
    assert abs(slow - member.structure.contributions(paths, contest)).max() < 1e-5


def test_a_trees_shares_are_shapley_values():
    # 4 a b + c, where the answers are yes with the chances 1/2, 1/4 and 1/8.
    leaves = np.float32([[0, 0, 0, 4, 1, 1, 1, 5]])
    counts, scales = share_leaves(leaves, np.float32([[0.5, 0.25, 0.125]]))
    assert counts[:, 7] * scales == pytest.approx([1.25, 2.25, 0.875], abs=1e-3)


def loans(count=1500):
    rng = np.random.default_rng(0)
    debt, gap = rng.integers(0, 100, count), rng.random(count) < 0.1
    plan = rng.choice(["monthly", "yearly"], count, p=[0.6, 0.4])
    flag = rng.choice(["none", "court"], count, p=[0.98, 0.02])
    odds = np.where(gap, 1, (debt - 50) / 25) + 1.5 * (plan == "monthly") + 3 * (flag == "court")
    return {
        "debt": np.where(gap, None, debt).tolist(),
        "plan": plan.tolist(),
        "flag": flag.tolist(),
        "since": [f"2024-{month:02}-01" for month in rng.integers(1, 13, count)],
        "label": np.where(odds - 3 + rng.logistic(size=count) > 0, "bad", "good").tolist(),
    }


@pytest.fixture(scope="module", params=["maxent", "trees"])
def lender(request):
    return trained(loans(), algorithm={"kind": request.param}, validation={"method": "none"})


def test_reasons_speak_for_the_label_that_was_decided(lender):
    model = Model(lender.classifier)
    rows = [{"debt": 50, "plan": "monthly", "flag": "none", "since": "2024-03-01"}]
    strict = {"costs": {"bad": {"good": 20}}}
    assert (model.predict(rows).labels, model.predict(rows, decision=strict).labels) == (
        ["good"],
        ["bad"],
    )
    (accepted,), (declined,) = model.reasons(rows, 9), model.reasons(rows, 9, decision=strict)
    # The commonest category can be a reason, but hardly one that nearly every row has.
    assert (declined[0]["column"], declined[0]["value"]) == ("plan", "monthly")
    assert abs(next(each["effect"] for each in declined if each["column"] == "flag")) < 0.15
    assert [each | {"effect": -each["effect"]} for each in reversed(accepted)] == declined
    assert {each["value"] for each in declined} == {50, "monthly", "none", "2024-03-01T00:00:00Z"}
    assert model.reasons(rows, 2, decision=strict | {"min_confidence": 1}) == [declined[:2]]


def test_reasons_follow_a_stored_threshold():
    asked = {"decision": {"threshold": 0.05}, "validation": {"method": "none"}}
    model = Model(trained(loans(), **asked).classifier)
    rows = [{"debt": 80, "plan": "yearly", "flag": "none", "since": "2024-03-01"}]
    assert model.predict(rows).probabilities[0, 0] < 0.5
    for decision in (None, {"abstain_within": 0.4}):
        ((first,),) = model.reasons(rows, 1, decision=decision)
        assert (first["column"], first["effect"]) == ("debt", pytest.approx(1.2, abs=0.4))


def test_a_rule_that_does_not_hold_counts_only_for_the_columns_that_fail_it():
    safe = [
        {"column": "debt", "op": "<", "value": 60},
        {"column": "plan", "op": "==", "value": "yearly"},
    ]
    model = Model(fit(loans(), {"kind": "maxent", "indicators": [{"when": safe}]}))
    rows = [{"debt": debt, "plan": "yearly"} for debt in (90, 10)]
    failed, met = ({each["column"]: each["effect"] for each in row} for row in model.reasons(rows))
    assert failed["plan"] == 0 != failed["debt"]
    assert met["plan"] == met["debt"] > 0


def test_a_gap_is_a_reason_with_no_value_and_no_rows_have_none(lender):
    model = Model(lender.classifier)
    rows = [{"debt": None, "plan": "monthly", "flag": "court", "since": None}]
    found = {each["column"]: each["value"] for each in model.reasons(rows, 4)[0]}
    assert found == rows[0]
    assert model.reasons([]) == []


@pytest.mark.parametrize("name", ["trees", "rules", "maxent"])
def test_a_model_that_learned_nothing_has_no_effect_to_speak_of(name):
    cells = {"x": [1.5] * 20, "label": ["a", "b"] * 10}
    model = Model(fit(cells, ALGORITHMS[name], features={"include": ["x"]}))
    assert [each["effect"] for each in model.reasons([{"x": 7}])[0]] in ([], [0])


def test_listing_leaves_the_collector_on_if_another_thread_has_just_resumed_it(monkeypatch):
    model = Model(fitted("maxent", EVERYTHING))
    with monkeypatch.context() as patch:
        patch.setattr(gc, "isenabled", lambda: False)
        model.reasons(as_rows(table(2)))
    assert gc.isenabled()


def test_effects_follow_the_truth_across_each_range(lender):
    curves = {each["column"]: each for each in lender.effects}
    assert [each["label"] for each in curves.values()] == ["bad"] * 4
    debt, (monthly, yearly) = curves["debt"], curves["plan"]["points"]
    values, effects = ([point[key] for point in debt["points"]] for key in ("value", "effect"))
    assert values == sorted(values)
    assert np.polyfit(values, effects, 1)[0] == pytest.approx(1 / 25, rel=0.3)
    assert debt["missing"]["effect"] > 0.4
    assert debt["missing"]["share"] == pytest.approx(0.1, abs=0.03)
    assert (monthly["value"], curves["plan"]["missing"]) == ("monthly", None)
    assert monthly["effect"] - yearly["effect"] == pytest.approx(1.5, abs=0.5)
    assert curves["since"]["points"][0]["value"] == "2024-01-01T00:00:00Z"


def test_of_several_classes_an_effect_is_on_the_one_that_it_moves_most():
    classifier = fitted("maxent", EVERYTHING)
    values = classifier.schema.parse_rows(as_rows(table()))
    labels = {each["column"]: each["label"] for each in column_effects(classifier, values)}
    assert labels["colour"] == "birch"
    assert "note" not in labels
