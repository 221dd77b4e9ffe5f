"""What every kind promises, held against trees, layered networks and committees."""

import pickle

import numpy as np
import pytest
from scipy.sparse import random_array
from scipy.special import expit

from annealed_engine.export import native
from annealed_engine.learners.base import Context
from annealed_engine.metrics.evaluation import evaluate
from annealed_engine.selection.trials import run_trial
from annealed_engine.training import train
from tests.engine.fitted import EVERYTHING, as_rows, coded_table, fit, table
from tests.engine.tables import as_source, blobs, predicted, study_of, trained
from tests.engine.test_explanations import assert_adds_up

TREES = {"kind": "trees", "depth": 3, "regularization": 2, "interactions": True}
LAYERS = {"kind": "mlp", "layers": 2, "units": 8, "dropout": 0.1, "anneal": False}
KINDS = {
    "trees": TREES,
    "layers": LAYERS,
    "committee": {"kind": "committee", "members": [{"kind": "maxent", "l2": 1}, TREES, LAYERS]},
}
FOLDS = {"folds": 4}
"""Enough for a committee to add up its folds."""
UNSEEN = blobs(4_000, seed=1, gap=1.5)


@pytest.fixture(params=KINDS)
def algorithm(request):
    return KINDS[request.param]


def share_called_yes(classifier):
    return predicted(classifier, as_rows(UNSEEN)).decisions.mean()


def test_probabilities_are_calibrated(algorithm):
    outcome = trained(blobs(1_500, gap=1.5), algorithm=algorithm, validation=FOLDS)
    truth = expit(1.5 * (UNSEEN["x"] - 0.75))
    found = predicted(outcome.classifier, as_rows(UNSEEN)).probabilities[:, 1]
    assert np.abs(found - truth).mean() < 0.07
    assert evaluate(outcome.classifier, as_source(UNSEEN))[0]["calibration_error"] < 0.05


@pytest.mark.parametrize("validation", [FOLDS, {"method": "none"}], ids=["folds", "none"])
@pytest.mark.parametrize(
    "favour",
    [{"costs": {"yes": {"no": 6}}}, {"class_weight": {"yes": 6}}, {"weight_column": "weight"}],
    ids=["costs", "classes", "rows"],
)
def test_costs_and_weights_move_the_decision_as_they_should(algorithm, favour, validation):
    cells = blobs(1_500, gap=1.5)
    if "weight_column" in favour:
        cells["weight"] = [6 if label == "yes" else 1 for label in cells["label"]]
    outcome = trained(cells, algorithm=algorithm, validation=validation, **favour)
    # The best rule says yes from x = 0.75 - ln(6) / 1.5, which 82% of rows reach.
    assert share_called_yes(outcome.classifier) == pytest.approx(0.82, abs=0.1)


def test_rows_of_no_weight_teach_nothing(algorithm):
    cells = blobs(900, gap=4)
    cells["weight"] = [1, 0, 0] * 300
    cells["label"] = [
        label if weight else "yes"
        for label, weight in zip(cells["label"], cells["weight"], strict=True)
    ]
    outcome = trained(cells, algorithm=algorithm, validation=FOLDS, weight_column="weight")
    assert evaluate(outcome.classifier, as_source(blobs(seed=1, gap=4)))[0]["error"] < 0.06


@pytest.mark.parametrize(
    ("make", "features"),
    [(table, {"include": EVERYTHING, "types": {"note": "text"}}), (coded_table, {})],
    ids=["every type", "codes"],
)
def test_it_explains_and_survives_its_file_to_the_bit(algorithm, make, features):
    classifier = fit(make(), algorithm, features=features, validation=FOLDS)
    values = classifier.schema.parse_rows([{}, *as_rows(make(40, seed=1))], absent="missing")
    assert_adds_up(classifier, values)
    assert sum(each["weight"] for each in classifier.describe_members()) == pytest.approx(1)

    loaded = native.load(file := native.dump(classifier))
    assert native.dump(loaded) == file
    again = loaded.schema.parse_rows([{}, *as_rows(make(40, seed=1))], absent="missing")
    assert np.array_equal(loaded.predict(again).probabilities, classifier.predict(values)[1])


@pytest.mark.parametrize("validation", [FOLDS, {"method": "none"}], ids=["folds", "none"])
def test_it_resumes_elsewhere_to_the_same_model(algorithm, validation):
    def study():
        return study_of(coded_table(600), algorithm=algorithm, validation=validation)

    def map_trials(trials):
        copies = pickle.loads(pickle.dumps(trials))
        return pickle.loads(pickle.dumps([run_trial(other, each, Context()) for each in copies]))

    checkpoints = []
    whole = train(study(), save_checkpoint=lambda make: checkpoints.append(make())).classifier
    for checkpoint in dict.fromkeys([checkpoints[0], checkpoints[len(checkpoints) // 2]]):
        other = study()
        resumed = train(study(), map_trials=map_trials, checkpoint=checkpoint).classifier
        assert native.dump(resumed) == native.dump(whole)


def test_a_wide_sparse_block(algorithm):
    block = random_array((300, 400), density=0.02, rng=0).tolil()
    labels = np.arange(300) % 2
    block[:, 7] = labels[:, None]
    classifier = fit({"label": labels}, algorithm, block.tocsr(), validation=FOLDS)
    values = classifier.schema.parse_rows([{"feature8": 1}, {"feature9": 0.5}])
    assert [each["label"] for each in assert_adds_up(classifier, values)] == ["1", "0"]


def odd_tables():
    """Each with the settings that it needs, and the error that a model must beat on it."""
    plain = blobs(120, gap=6)
    is_yes = np.array(plain["label"]) == "yes"
    only = {"label": plain["label"]}
    days = np.datetime64("2025-01-01") + 200 * is_yes + np.arange(120)
    notes = [f"note {n} says it {'is fine' if y else 'broke down'}" for n, y in enumerate(is_yes)]
    classes = np.arange(520) % 130
    corners = {f"x{n}": (classes >> n & 1) + np.arange(520) / 1e4 for n in range(8)}
    return {
        "one row of a class": (plain | {"label": ["odd", *plain["label"][1:]]}, {}, 0.1),
        "constant and empty": (plain | {"same": [1] * 120, "none": [None] * 120}, {}, 0.1),
        "nearly constant": (only | {"x": [1] + [0] * 119}, {}, 0.6),
        "only categories": (only | {"c": np.where(is_yes, "up", "down").tolist()}, {}, 0.1),
        "only dates": (only | {"day": list(map(str, days))}, {}, 0.1),
        "only text": (only | {"note": notes}, {"features": {"types": {"note": "text"}}}, 0.1),
        "130 classes": (corners | {"label": classes}, {"validation": {"fraction": 0.3}}, 0.95),
        "25 rows": (blobs(25, gap=8), {}, 0.25),
        "4 rows": ({"x": [0, 1, 8, 9], "label": ["a", "a", "b", "b"]}, {}, 0.6),
        "no validation": (plain, {"validation": {"method": "none"}}, 0.1),
        "holdout": (plain, {"validation": {"method": "holdout"}}, 0.1),
        "ordered": (plain | {"t": np.arange(120)}, {"validation": {"order_by": "t"}}, 0.1),
        "grouped": (plain | {"g": np.arange(120) // 6}, {"validation": {"group_by": "g"}}, 0.1),
        "second dataset": (
            plain,
            {"validation": {"dataset_id": "second"}, "second": blobs(60, seed=1, gap=6)},
            0.1,
        ),
    }


@pytest.mark.parametrize("name", odd_tables())
def test_odd_tables(algorithm, name):
    cells, settings, error = odd_tables()[name]
    outcome = trained(cells, algorithm=algorithm, **settings)
    assert outcome.metrics["train"]["error"] < error
    classifier = native.load(native.dump(outcome.classifier))
    assert_adds_up(classifier, classifier.schema.parse_rows([{}], absent="missing"))
