"""Training profiles, and the drift that is measured against them."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from scipy.sparse import random_array

from annealed_engine.classifier.profile import TrainingProfile
from annealed_engine.columns.buffer import ValuesBuffer
from annealed_engine.columns.schema import Schema
from annealed_engine.columns.values import Values
from annealed_engine.errors import InvalidModelFile, InvalidSettings
from annealed_engine.export import native
from annealed_engine.metrics.drift import measure_drift
from annealed_engine.model import Model, load
from annealed_engine.samples import churn
from tests.engine.tables import blobs, trained

QUICK = {"kind": "maxent", "l2": 1.0}


def as_rows(cells):
    return [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)]


def moved(drift):
    return [column["name"] for column in drift["columns"] if column["drifted"]]


def column(drift, name):
    return next(each for each in drift["columns"] if each["name"] == name)


@pytest.fixture(scope="module")
def model():
    return Model(trained(churn(3000), target="churned", algorithm=QUICK).classifier)


@pytest.fixture(scope="module")
def rows():
    return as_rows(churn(1000, seed=1))


@pytest.mark.parametrize("count", [1, 20, 200, 1000, 10_000])
def test_rows_like_those_of_training_have_not_drifted(model, count):
    drift = model.drift(as_rows(churn(count, seed=count)))
    assert (drift["rows"], drift["drifted"]) == (count, False)


def test_the_same_few_rows_served_over_and_over_have_not_drifted(model, rows):
    assert not model.drift(rows * 20)["drifted"]


@pytest.mark.parametrize(
    ("name", "change", "sign"),
    [
        ("age", lambda age: age and age + 8, None),
        ("monthly_charge", lambda charge: charge * 100, "out_of_range"),
        ("contract", lambda contract: f"{contract}-2", "unseen"),
        ("usage_gb", lambda _: None, "missing"),
        ("region", lambda _: None, "missing"),
        ("signed_up", lambda _: "1970-01-20", "out_of_range"),
    ],
)
def test_the_column_that_moved_is_named_alone(model, rows, name, change, sign):
    drift = model.drift([row | {name: change(row[name])} for row in rows])
    assert drift["drifted"]
    assert moved(drift) == [name]
    first = drift["columns"][0]
    assert sum(each["share"] for each in first["bins"]) == pytest.approx(1)
    if sign:
        assert first[sign] == 1


def test_later_dates_are_no_drift(model, rows):
    assert moved(model.drift([row | {"signed_up": "2030-06-01"} for row in rows])) == []


def test_a_shift_too_small_to_matter_is_not_drift_however_sure():
    model = Model(trained(blobs(60_000), algorithm=QUICK, validation={"method": "none"}).classifier)
    later = blobs(60_000, seed=1)
    matrix = np.column_stack([later["x"], later["y"]])
    assert moved(model.drift(np.add(matrix, [0, 0.1]))) == []
    shifted = model.drift(np.add(matrix, [0, 0.5]))
    assert moved(shifted) == ["y"]
    between_normals = np.sqrt(1 - np.exp(-(0.5**2) / 8))
    assert shifted["columns"][0]["distance"] == pytest.approx(between_normals, rel=0.1)


def test_predictions_drift_with_the_classes():
    model = Model(trained(blobs(2000), algorithm=QUICK).classifier)
    predictions = model.drift(as_rows(blobs(1000, seed=1, share=0.9)))["predictions"]
    assert predictions["drifted"]
    assert predictions["classes"][1]["share"] > 0.7 > predictions["classes"][1]["training_share"]


@pytest.mark.parametrize("costs", [None, {"yes": {"no": 10}}])
def test_the_expected_error_is_near_the_true_one_under_the_models_decision(costs):
    model = Model(trained(blobs(4000), algorithm=QUICK, costs=costs).classifier)
    later = blobs(10_000, seed=1)
    true = np.mean(np.array(model.predict(as_rows(later)).labels) != later["label"])
    assert model.drift(as_rows(later))["expected_error"] == pytest.approx(true, abs=0.02)


def test_counts_of_parts_add_up_to_those_of_the_whole(model, rows):
    classifier = model.classifier

    def count(values):
        return classifier.profile.count(values, *classifier.predict(values)[:2])

    parts = [classifier.schema.parse_rows(rows[a:b]) for a, b in [(0, 1), (1, 2), (2, 90)]]
    whole = count(classifier.schema.parse_rows(rows[:90]))
    np.testing.assert_allclose(sum(map(count, parts)), whole, rtol=1e-4)
    buffer = ValuesBuffer(parts[0])
    for part in parts:
        buffer.add(part)
    np.testing.assert_allclose(count(buffer.gather()), whole, rtol=1e-4)


def test_a_buffer_gives_back_every_cell_in_order(model, rows):
    schema = model.classifier.schema
    rows = [row | {"plan": None} if place % 3 else row for place, row in enumerate(rows[:200])]
    parts = [schema.parse_rows(rows[a:b]) for a, b in pairwise([0, 1, 2, 3, 10, 11, 200])]
    buffer = ValuesBuffer(parts[0])
    for part in parts:
        buffer.add(part)
    # What a long request has gathered goes into the recorder's buffer.
    outer = ValuesBuffer(parts[0])
    outer.add(buffer.gather())
    outer.add(parts[0])
    gathered, rows = outer.gather(), [*rows, rows[0]]
    np.testing.assert_array_equal(gathered.numbers, schema.parse_rows(rows).numbers)
    for name, strings in gathered.strings.items():
        cells = [[*strings.levels, None][code] for code in strings.codes]
        assert cells == [row[name] for row in rows]


def sentences(count, seed, topic=0):
    rng = np.random.default_rng(seed)
    words = rng.zipf(1.3, (count, 8)) + topic * (rng.random((count, 8)) < 0.4)
    return {
        "note": [" ".join(f"w{word}" for word in row) for row in words],
        "shop": [f"s{shop}" for shop in rng.integers(0, 400, count)],
        "label": rng.choice(["a", "b"], count).tolist(),
    }


def test_texts_and_rare_categories_drift_only_when_they_change():
    features = {"types": {"note": "text", "shop": "categorical"}}
    settings = {"algorithm": QUICK, "features": features, "validation": {"method": "none"}}
    model = Model(trained(sentences(800, 0), **settings).classifier)
    same = model.drift(as_rows(sentences(3000, 1)))
    assert moved(same) == []
    for each in same["columns"]:
        assert each["unseen"] == pytest.approx(each["training_unseen"], abs=0.04)
    other = model.drift(as_rows(sentences(300, 1, topic=10**6)))
    assert moved(other) == ["note"]
    assert column(other, "note")["unseen"] > 0.4


def profile_of(schema, values):
    answers = np.zeros(len(values), int), np.full((len(values), 2), 0.5, np.float32)
    return TrainingProfile.of(schema, values, ("a", "b"), *answers), answers


def test_a_wide_sparse_table_has_a_small_profile_that_names_its_common_columns():
    def table(seed, scale=1):
        rng = np.random.default_rng(seed)
        block = random_array((1000, 50_000), density=2e-4, rng=rng, format="lil")
        block[:, 6] = scale * rng.random((1000, 1))
        return Values(np.zeros((1000, 0)), {}, sparse=block.tocsr())

    profile, answers = profile_of(Schema((), 50_000), table(0))
    assert len(profile.counts) < 1000

    def drift(values):
        return measure_drift(profile, profile.count(values, *answers)).model_dump()

    assert moved(drift(table(1))) == []
    assert moved(drift(table(1, scale=3))) == ["feature7"]


def test_a_profile_quotes_no_value_of_a_single_row():
    cells = blobs(300) | {"who": ["common"] * 299 + ["Ada Lovelace"]}
    profile = trained(cells, algorithm=QUICK, features={"types": {"who": "categorical"}})
    numbers, categories = profile.classifier.profile.bins
    assert not np.isin(numbers.cuts, np.float32([cells["x"], cells["y"]])).any()
    assert categories.common == ("common",)


@pytest.mark.parametrize(
    "numbers", [[np.nan], [0.0, -0.0], [1e300, -1e300, 1.0], [1e-300, 0], [0.1], [-3e38, 3e38, 7]]
)
def test_any_numbers_fall_within_their_own_range(numbers):
    schema = trained(blobs(40), algorithm=QUICK, validation={"method": "none"}).classifier.schema
    values = Values(np.resize(numbers, (2, 60)).T, schema.positions)
    profile, answers = profile_of(schema, values)
    drift = measure_drift(profile, profile.count(values, *answers))
    assert not drift.drifted
    assert [each.out_of_range for each in drift.columns] == [0, 0]


def test_the_profile_travels_in_the_file(model, rows):
    assert load(native.dump(model.classifier)).drift(rows) == model.drift(rows)


def test_another_models_profile_is_refused(model):
    other = trained(blobs(), algorithm=QUICK).classifier
    mixed = native.dump(replace(other, profile=model.classifier.profile))
    with pytest.raises(InvalidModelFile):
        load(mixed)


def test_a_profile_takes_nothing_of_max_bytes():
    algorithm = {"kind": "auto", "kinds": ["maxent"], "max_bytes": 2000}
    classifier = trained(blobs(), algorithm=algorithm).classifier
    file = native.dump(classifier)
    assert len(file) <= 2000
    with pytest.raises(InvalidSettings, match="profile=true"):
        load(file).drift([{"x": 0, "y": 0}])
    whole = native.complete(file, {}, native.PROFILES.dump(classifier.profile), None)
    assert load(whole).drift([{"x": 0, "y": 0}])["rows"] == 1
