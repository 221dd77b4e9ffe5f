from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError
from scipy.sparse import csr_array

from annealed_engine.columns.inference.memory import as_source
from annealed_engine.errors import EngineError
from annealed_engine.export import native
from annealed_engine.metrics.evaluation import evaluate
from annealed_engine.settings import TrainingSettings, Validation
from annealed_engine.training import Study, train
from tests.engine.tables import blobs, codes, study_of, trained


def repeated(cells, times):
    return {name: np.tile(column, times).tolist() for name, column in cells.items()}


def test_folds_hold_out_every_row_once_with_the_classes_in_proportion():
    study = study_of(blobs(share=0.2), validation={"folds": 4})
    held_out = [split.held_out for split in study.plan.splits]
    assert sorted(np.concatenate(held_out)) == list(range(300))
    assert np.ptp([study.labelled.labels[rows].sum() for rows in held_out]) <= 1


def test_a_holdout_takes_its_fraction():
    (split,) = study_of(blobs(), validation={"fraction": 0.3}).plan.splits
    assert (len(split.training), len(split.held_out)) == (210, 90)


def test_copies_of_a_row_stay_on_one_side():
    study = study_of(repeated(blobs(100), 3))
    assert len(study.plan.splits) == 5
    for split in study.plan.splits:
        assert not set(split.training % 100) & set(split.held_out % 100)


def test_rows_that_coincide_by_chance_are_separate_observations():
    a, b = np.random.default_rng(0).integers(2, size=(2, 400))
    outcome = trained({"a": a, "b": b, "label": (a & b).tolist()})
    assert outcome.metrics["validation"]["error"] == 0


def test_a_rare_class_stays_in_training_and_is_named():
    cells = blobs()
    cells["label"][:2] = ["odd", "odd"]
    study = study_of(cells)
    assert all({0, 1} <= set(split.training) for split in study.plan.splits)
    assert "'odd'" in next(n.detail for n in train(study).notices if n.code == "rare_classes")


def test_groups_stay_together_and_are_no_feature():
    study = study_of(blobs() | {"site": np.arange(300) % 30}, validation={"group_by": "site"})
    assert study.schema.names == ("x", "y")
    assert len(study.plan.splits) == 5
    for split in study.plan.splits:
        assert not set(split.training % 30) & set(split.held_out % 30)


@pytest.mark.parametrize("method", ["holdout", "folds"])
def test_ordered_rows_are_validated_on_later_ones(method):
    when = np.random.default_rng(0).integers(50, size=300)
    study = study_of(blobs() | {"t": when}, validation={"method": method, "order_by": "t"})
    assert when[study.plan.splits[0].held_out].max() == 49
    for split in study.plan.splits:
        assert when[split.training].max() < when[split.held_out].min()


def test_a_second_dataset_is_scored_and_not_trained_on():
    second = blobs(100, seed=1, gap=-6)
    second["label"][0] = "new"
    outcome = trained(blobs(), second=second, validation={"dataset_id": "other"})
    assert (outcome.metrics["train"]["rows"], outcome.metrics["validation"]["rows"]) == (300, 99)
    assert outcome.metrics["validation"]["error"] > 0.4
    assert "unknown_classes" in codes(outcome)
    assert "validation_overlap" not in codes(outcome)


def test_copies_of_training_rows_in_a_second_dataset_are_not_scored():
    cells = blobs() | {"colour": ["red", "green", None] * 100}
    fresh = blobs(50, seed=1) | {"colour": ["blue", "green"] * 25}
    second = {name: [*fresh[name], *cells[name][:30]] for name in cells}
    outcome = trained(cells, second=second, validation={"dataset_id": "other"})
    (notice,) = outcome.notices
    assert (notice.code, notice.detail[:8]) == ("validation_overlap", "30 of 80")
    assert outcome.metrics["validation"]["rows"] == 50
    with pytest.raises(EngineError, match="Every row of the validation dataset is a copy"):
        trained(cells, second=cells, validation={"dataset_id": "other"})


def test_encodings_are_fitted_inside_each_split():
    cells = blobs()
    study = study_of(cells)
    (numbers,) = study.problem(study.settings.algorithm, fold=0).encoding.parts
    assert numbers.centre[0] == pytest.approx(cells["x"][study.plan.splits[0].training].mean())


def test_a_repeating_identifier_brings_a_split_by_group_and_a_warning():
    rng = np.random.default_rng(0)
    who = np.arange(600) % 60
    cells = {
        "customer_id": [f"c{each}" for each in who],
        "x": rng.normal(size=600),
        "label": rng.integers(2, size=60)[who].tolist(),
    }
    outcome = trained(cells)
    assert outcome.metrics["validation"]["error"] < 0.05
    assert outcome.metrics["validation_by_group"]["error"] > 0.2
    assert "optimistic_validation" in codes(outcome)


def test_a_target_named_in_another_letter_case_is_not_taken_for_the_identifier():
    who = np.arange(600) % 60
    cells = {
        "customer_id": [f"c{each}" for each in who],
        "x": np.random.default_rng(0).normal(size=600),
        "product_id": [f"p{each}" for each in who % 6],
    }
    metrics = trained(cells, target="Product_ID").metrics
    assert metrics["validation_by_group"]["split"]["group_by"] == "customer_id"


def test_a_date_brings_a_split_by_time():
    days = np.datetime64("2026-01-01") + np.arange(300)
    metrics = trained(blobs() | {"day": list(map(str, days))}).metrics
    assert metrics["validation_by_time"]["split"]["order_by"] == "day"
    assert metrics["validation_by_time"]["rows"] == pytest.approx(60, abs=1)


def test_a_table_too_small_to_split_trains_with_a_warning():
    outcome = trained(blobs(8))
    assert outcome.metrics["validation"] is None
    assert outcome.classifier.calibration.sharpness == 1
    assert "too_small_to_validate" in codes(outcome)


@pytest.mark.parametrize(
    "fields",
    [
        {"method": "none", "folds": 3},
        {"method": "holdout", "folds": 3},
        {"fraction": 0.2, "folds": 3},
        {"method": "dataset"},
        {"dataset_id": "a", "group_by": "b"},
        {"group_by": "a", "order_by": "b"},
    ],
)
def test_settings_that_do_not_apply_are_refused(fields):
    with pytest.raises(ValidationError):
        Validation(**fields)


@pytest.mark.parametrize(
    ("settings", "code"),
    [
        ({"costs": {"yes": {"maybe": 2}}}, "unknown_class"),
        ({"class_weight": {"maybe": 2}}, "unknown_class"),
        ({"algorithm": {"kind": "maxent", "max_terms": 5}}, "option_does_not_apply"),
        ({"weight_column": "y"}, "invalid_weight"),
        ({"weight_column": "w"}, "unknown_column"),
        ({"validation": {"order_by": "label"}}, "invalid_column"),
        ({"validation": {"group_by": "label"}}, "impossible_validation"),
        ({"validation": {"fraction": 0.0001}}, "impossible_validation"),
    ],
)
def test_settings_that_contradict_the_table_are_refused(settings, code):
    with pytest.raises(EngineError) as refusal:
        trained(blobs(), **settings)
    assert refusal.value.code == code


@pytest.mark.parametrize(
    "columns",
    [
        lambda unit: {"department": [f"D{each}" for each in unit]},
        lambda unit: {"department": 7 * unit},
        lambda unit: {
            "department": [f"D{each}" for each in unit],
            "head": [f"person {'abcdefghijklmnopqrstuvwx'[each]}" for each in unit],
        },
    ],
)
def test_rows_of_one_category_are_no_copies(columns):
    unit = np.arange(192) % 24
    study = study_of(columns(unit) | {"label": (unit % 2).tolist()})
    assert len(set(study.identities)) == 192
    if study.schema.words:
        outcome = train(study)
        assert outcome.metrics["train"]["error"] == outcome.metrics["validation"]["error"] == 0


def animals(is_shuffled, spell):
    """Five near copies of each of 40 animals, whose labels follow from nothing."""
    rng = np.random.default_rng(0)
    who = np.arange(200) // 5
    who = rng.permutation(who) if is_shuffled else who
    measures = rng.normal(size=(40, 30))[who] + rng.normal(size=(200, 30)) / 20
    cells = {f"x{column}": measures[:, column] for column in range(30)}
    return cells | {"animal": [*map(spell, who)], "label": rng.integers(2, size=40)[who].tolist()}


@pytest.mark.parametrize("is_shuffled", [False, True])
@pytest.mark.parametrize("spell", [int, "no. {} of the herd".format])
@pytest.mark.parametrize("exclude", [[], ["animal"]])
def test_groups_are_noticed_by_their_values(is_shuffled, spell, exclude):
    algorithm = {"kind": "maxent", "l2": 0.1}
    cells = animals(is_shuffled, spell)
    outcome = trained(cells, algorithm=algorithm, features={"exclude": exclude})
    assert outcome.metrics["validation_by_group"]["split"]["group_by"] == "animal"
    assert "optimistic_validation" in codes(outcome)


def test_a_measurement_or_a_plain_category_is_no_group():
    rng = np.random.default_rng(0)
    age, town = rng.integers(18, 80, 600), rng.integers(30, size=600)
    cells = {"age": age, "town": [f"town {each}" for each in town], "label": (age > 50).tolist()}
    assert "validation_by_group" not in trained(cells).metrics


@pytest.mark.parametrize("visit", [{}, {"visit": np.random.default_rng(1).normal(size=180)}])
def test_repeated_noise_is_no_leak(visit):
    assert "possible_leak" not in codes(trained(repeated(blobs(60, gap=0), 3) | visit))


def test_a_leak_is_found_among_repeated_rows():
    assert "possible_leak" in codes(trained(repeated(blobs(60, gap=20), 3)))


@pytest.mark.parametrize(("asked", "positive"), [(None, "yes"), ("No", "no")])
def test_the_positive_class_is_the_models_whatever_rows_measure_it(asked, positive):
    second = blobs(seed=1, share=0.9)
    outcome = trained(
        blobs(share=0.2), second=second, validation={"dataset_id": "other"}, positive_class=asked
    )
    classifier = native.load(native.dump(outcome.classifier))
    evaluations = [evaluate(classifier, as_source(blobs(share=share)))[0] for share in (0.1, 0.9)]
    for metrics in (*outcome.metrics.values(), *evaluations):
        (own,) = [each for each in metrics["per_class"] if each["label"] == positive]
        assert metrics["positive_class"] == positive
        assert metrics["average_precision"] == own["average_precision"]


@pytest.mark.parametrize("kind", ["maxent", "prototype", "rbf", "mlp"])
@pytest.mark.parametrize(("share", "rarer"), [(0.25, "yes"), (0.75, "no")])
def test_a_file_that_names_no_positive_class_gets_the_rarer(kind, share, rarer):
    settings = {"algorithm": {"kind": kind}, "validation": {"method": "none"}}
    classifier = trained(blobs(share=share), **settings).classifier
    assert native.load(native.dump(replace(classifier, positive=None))).positive_class == rarer


def test_a_positive_class_needs_two_classes():
    with pytest.raises(EngineError, match="needs two classes"):
        study_of(blobs() | {"label": list("abc") * 100}, positive_class="a")


@pytest.mark.parametrize("kind", ["maxent", "prototype"])
def test_scaling_needs_something_to_scale(kind):
    cells = {"colour": ["red", "green"] * 20, "label": ["a", "b"] * 20}
    block = csr_array(np.random.default_rng(0).random((40, 3)))

    def fit(scaling, sparse=None, like=None):
        settings = {
            "algorithm": {"kind": kind, "scaling": scaling},
            "validation": {"method": "none"},
        }
        settings = TrainingSettings.model_validate({"target": "label", **settings})
        return train(Study(as_source(cells, sparse), settings, like=like)).classifier

    with pytest.raises(EngineError, match="numeric columns, and there are none"):
        fit("standard")
    with pytest.raises(EngineError, match="rank for sparse"):
        fit("rank", block)
    assert fit("shared", block).algorithm.scaling == "shared"

    plain = fit(None)
    assert plain.algorithm.scaling is None
    stored = plain.settings.overruled_by({"algorithm": {"kind": kind, "scaling": "rank"}})
    assert fit("rank", like=replace(plain, settings=stored)).settings == stored


def test_a_category_with_a_number_of_its_own_makes_no_copies():
    rng, rows = np.random.default_rng(0), np.arange(240) % 24
    cells = {"dept": [f"d{n}" for n in rows], "area": rng.random(24)[rows]}
    outcome = trained(cells | {"label": rng.integers(2, size=24)[rows]})
    assert outcome.metrics["validation"]["error"] == 0


@pytest.mark.parametrize(
    ("rows", "share", "splits", "searched"),
    [
        (1_999, 0.5, 5, 5),
        (4_999, 0.5, 3, 3),
        (5_000, 0.5, 5, 1),
        (5_000, 0.1, 3, 3),
        (20_001, 0.5, 1, 1),
    ],
)
def test_a_search_uses_fewer_folds_the_more_rows_there_are(rows, share, splits, searched):
    study = study_of(blobs(rows, share=share), algorithm={"kind": "maxent"})
    assert (len(study.plan.splits), len(study.folds)) == (splits, searched)
