import json
from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy.sparse import random_array

from annealed_engine.explanations import explain
from annealed_engine.explanations.listings import list_prototypes
from annealed_engine.explanations.medians import median_rows
from annealed_engine.settings import Decision
from annealed_engine.structures.base import Points, Structure
from annealed_engine.structures.mlp import Mlp
from annealed_engine.structures.paths import LISTED, Contest, Paths
from tests.engine.fitted import ALGORITHMS, EVERYTHING, MIXED, NUMERIC, as_rows, fit, fitted, table

KINDS = ["prototype", "rbf", "mlp", "maxent"]
ROWS = as_rows(table(40, seed=1))
ROWS[0] = dict.fromkeys(ROWS[0])
ROWS[1] |= {"width": 400, "colour": "unheard of"}


def total(entries):
    return sum(entry["contribution"] for entry in entries)


def assert_adds_up(classifier, values):
    explanations = explain(classifier, values)
    json.dumps(explanations, allow_nan=False)
    labels = np.array(classifier.classes)
    decisions = classifier.predict(values).decisions
    for found, scores, decided in zip(
        explanations, classifier.scores(values), decisions, strict=True
    ):
        assert found["label"] == classifier.classes[decided] != found["runner_up"]
        own, rival = scores[labels == found["label"]], scores[labels == found["runner_up"]]
        assert rival.max() == pytest.approx(scores[labels != found["label"]].max())
        margin = pytest.approx(own.max() - rival.max(), abs=1e-4, rel=1e-4)
        assert found["margin"] == margin
        assert found["baseline"] + total(found["contributions"]) + found["remainder"] == margin
    return explanations


@pytest.mark.parametrize(
    ("name", "columns"),
    [*((name, NUMERIC) for name in ALGORITHMS), *((kind, EVERYTHING) for kind in KINDS)],
)
def test_contributions_add_up_to_the_margin(name, columns):
    classifier = fitted(name, columns)
    assert_adds_up(classifier, classifier.schema.parse_rows(ROWS))


@pytest.mark.parametrize("kind", KINDS)
def test_a_wide_sparse_block_lists_only_the_largest(kind):
    block = random_array((200, 3000), density=0.05, rng=0).tocsr()
    labels = (block[:, :200].sum(axis=1) > 5).astype(int)
    classifier = fit({"label": labels}, ALGORITHMS[kind], block)
    rows = [
        {f"feature{n + 1}": float(x) for n, x in enumerate(row) if x} for row in block[:3].toarray()
    ]
    found = assert_adds_up(classifier, classifier.schema.parse_rows(rows))[0]
    assert len(found["contributions"]) == LISTED
    for entry in found["contributions"]:
        assert entry["value"] == pytest.approx(rows[0].get(entry["columns"][0], 0))
    assert len(classifier.importance) == 200


@pytest.mark.parametrize("name", ["rbf", "rbf-full", "mlp", "mlp-relu"])
def test_the_closed_forms_are_the_integrated_gradients(name):
    structure = fitted(name, NUMERIC).members[0].structure
    start, end = np.random.default_rng(0).normal(size=(2, 1, structure.width))
    found = structure.contributions(Paths.between(start, end), Contest(*np.array([[0], [2]])))

    def margin(points):
        return structure.scores(points) @ [1, 0, -1]

    points = start + (end - start) * (np.arange(20_000)[:, None] + 0.5) / 20_000
    slopes = [
        (margin(points + h) - margin(points - h)).mean() / 2e-5
        for h in 1e-5 * np.eye(structure.width)
    ]
    np.testing.assert_allclose(found, (end - start) * slopes, atol=2e-3)


@pytest.mark.parametrize(("activation", "slope"), [("tanh", 1 - np.tanh(0.5) ** 2), ("relu", 1)])
def test_columns_that_cancel_out_in_a_unit_keep_their_shares(activation, slope):
    inwards, outwards = np.float32([[1], [-1]]), np.float32([[1, 0]])
    mlp = Mlp(inwards, np.float32([0.5]), activation, outwards, np.zeros(2, "f4"), np.arange(2))
    row, contest = np.float32([[2, 2]]), Contest(*np.array([[0], [1]]))
    explained = mlp.contributions(Paths.between(0 * row, row), contest)
    reasons = mlp.explainer(None, np.eye(2, dtype="f4"))(row, contest)
    np.testing.assert_allclose([explained, reasons], [[[2 * slope, -2 * slope]]] * 2, rtol=1e-6)


def test_values_are_the_users_own():
    classifier = fitted("maxent", EVERYTHING)
    row = ROWS[5]
    (found,) = explain(classifier, classifier.schema.parse_rows([row]))
    entries = {entry["columns"][0]: entry for entry in found["contributions"]}
    expected = {name: row[name] for name in EVERYTHING} | {"opened": f"{row['opened']}T00:00:00Z"}
    assert {name: entry["value"] for name, entry in entries.items()} == expected
    assert entries["note"]["terms"][0]["feature"].startswith("note has")


@pytest.mark.parametrize("name", ["maxent", "rules"])
def test_the_features_that_fired_add_up_to_the_score(name):
    classifier = fitted(name, MIXED)
    values = classifier.schema.parse_rows(ROWS)
    for found, scores in zip(explain(classifier, values), classifier.scores(values), strict=True):
        score = pytest.approx(scores.max(), abs=1e-4)
        assert found["score"] == score
        assert found["intercept"] + total(found["features"]) + found["other_features"] == score
        assert all(feature["value"] for feature in found["features"])


def test_of_two_classes_each_has_features_and_the_score_is_the_log_odds():
    cells = table()
    cells["label"] = [label == "ash" for label in cells["label"]]
    classifier = fit(cells, ALGORITHMS["maxent"], features={"include": NUMERIC})
    values = classifier.schema.parse_rows(ROWS[2:])
    explanations = explain(classifier, values)
    assert len({found["label"] for found in explanations if found["features"]}) == 2
    odds = np.abs(np.diff(np.log(classifier.predict(values).probabilities))).ravel()
    assert [found["score"] for found in explanations] == pytest.approx(odds, abs=1e-4)


def test_the_nearest_prototypes_and_how_unusual_a_row_is():
    classifier = fitted("prototype", NUMERIC)
    explanations = explain(classifier, classifier.schema.parse_rows(ROWS))
    for found in explanations:
        winner, rival = found["nearest"]
        assert (winner["label"], rival["label"]) == (found["label"], found["runner_up"])
        gap = rival["distance"] - winner["distance"]
        assert gap == pytest.approx(found["margin"], abs=1e-3, rel=1e-3)
        assert 0 < winner["values"]["width"] < 100
    assert explanations[1]["unusualness"] == 1
    usual = explain(classifier, classifier.schema.parse_rows(as_rows(table())))
    assert np.mean([found["unusualness"] for found in usual]) == pytest.approx(0.5, abs=0.05)


@dataclass(frozen=True, eq=False)
class Corners(Structure):
    """A new kind, whose two outputs are points on either side of the first column's centre."""

    output_classes = np.array([0, 2])
    prototypes = Points(np.float32([[1], [-1]]), np.array([7, 9]))
    units = parameter_count = 1

    def scores(self, matrix):
        return matrix @ self.prototypes.centres.T


def test_a_new_kind_with_prototypes_has_them_listed_with_their_medians():
    classifier = fitted("maxent", ("width",))
    classifier = replace(classifier, members=(replace(classifier.members[0], structure=Corners()),))
    wide, narrow = list_prototypes(classifier)
    assert [(each["label"], each["support"]) for each in (wide, narrow)] == [
        ("ash", 7),
        ("cedar", 9),
    ]
    assert wide["values"]["width"] > 55 > 45 > narrow["values"]["width"]
    values = classifier.schema.parse_rows([{"width": width} for width in (20, 30, 40, 70, 90)])
    medians = median_rows(classifier, values, np.array([2, 2, 2, 0, 1]))
    assert medians == [{"width": 70}, {"width": 30}]


def test_a_label_that_costs_decided_is_the_one_explained():
    classifier = fitted("maxent", NUMERIC)
    values = classifier.schema.parse_rows(ROWS)
    costs = {"birch": {"ash": 50, "cedar": 50}}
    explanations = explain(classifier, values, Decision(costs=costs, min_confidence=1))
    decisions = classifier.predict(values, Decision(costs=costs)).decisions
    assert [found["label"] for found in explanations] == [classifier.classes[d] for d in decisions]
    assert min(found["margin"] for found in explanations) < 0


@pytest.mark.parametrize("name", ALGORITHMS)
def test_importance_puts_the_columns_that_matter_first(name):
    importance = fitted(name, NUMERIC).importance
    assert set(list(importance)[:2]) == {"width", "height"}
    assert sum(importance.values()) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("name", ["mlp", "rbf"])
@pytest.mark.parametrize("columns", [NUMERIC, EVERYTHING])
def test_contributions_by_substitution_add_up_too(name, columns, monkeypatch):
    classifier = fitted(name, columns)
    monkeypatch.setattr(
        type(classifier.members[0].structure), "contributions", Structure.contributions
    )
    assert_adds_up(classifier, classifier.schema.parse_rows(ROWS[:5]))


@pytest.mark.parametrize("classes", [2, 3])
def test_trees_substitute_as_any_structure_does(classes):
    cells = table()
    cells["label"] = [label if classes == 3 else label == "ash" for label in cells["label"]]
    classifier = fit(cells, ALGORITHMS["trees"], features={"include": MIXED})
    trees, rng = classifier.members[0].structure, np.random.default_rng(0)
    start, end = rng.normal(size=(2, 30, classifier.encoding.width)).astype(np.float32)
    output = rng.integers(classes, size=30)
    paths, contest = Paths.between(start, end), Contest(output, (output + 1) % classes)
    expected = Structure.contributions(trees, paths, contest)
    assert expected.any()
    np.testing.assert_allclose(trees.contributions(paths, contest), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "method"),
    [("trees", "substitution"), ("mlp-layers", "deep_lift"), ("committee", "members")],
)
def test_the_method_is_named(name, method):
    classifier = fitted(name, NUMERIC)
    assert explain(classifier, classifier.schema.parse_rows(ROWS[:1]))[0]["method"] == method
