"""Types, profiles, the choice of features, and labels."""

import numpy as np
import pytest

from annealed_engine.columns.bulk import as_arrow, as_text
from annealed_engine.columns.inference.choice import choose_features
from annealed_engine.columns.inference.memory import as_source
from annealed_engine.columns.labels import read_labels
from annealed_engine.columns.leaks import find_leaks
from annealed_engine.columns.loading import read_values
from annealed_engine.columns.options import FeatureOptions, LabelOptions
from annealed_engine.columns.schema import Column, Reading, Schema
from annealed_engine.errors import EngineError, InvalidData

ROWS = 200
RNG = np.random.default_rng(0)
LABELS = RNG.choice(["no", "yes"], ROWS)
NOISE = RNG.normal(size=ROWS)
WORDS = [first + second for first in ("ba", "ko", "mi", "tu") for second in "lmnprstvxz"]


def phrases(length):
    return [" ".join(RNG.choice(WORDS, length)) for _ in range(ROWS)]


def profile(cells):
    return as_source({"x": cells}).columns[0]


def choose(cells, name="x", **features):
    source = as_source({name: cells, "noise": NOISE, "label": LABELS})
    schema, notices = choose_features(source, "label", FeatureOptions(**features))
    return source, schema, [notice.code for notice in notices]


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["1", 2.5, None, "NA"], "numeric"),
        (["007", "12"], "categorical"),
        (["01.5", "12.5", "107.0"], "numeric"),
        (["038.11", "38.11", "250.0"], "categorical"),
        ([True, False], "categorical"),
        (["1", "2", "3", "more"] * 50, "categorical"),
        (["40-49", "50-59"], "categorical"),
        (["2019-20", "2020-21"], "categorical"),
        (["2026-03-04", "null"], "datetime"),
        (np.array(["2026-03-04"], "datetime64[ns]"), "datetime"),
        (RNG.choice(WORDS, ROWS), "categorical"),
        (["neither agree nor disagree", "do not agree at all"] * 50, "categorical"),
        (phrases(2), "text"),
        (phrases(9), "text"),
        ([f"東京の天気は晴れです{n}" for n in range(30)], "text"),
    ],
)
def test_types(cells, kind):
    assert profile(cells).type == kind


def test_a_few_stray_words_leave_a_column_numeric_and_are_pointed_out():
    source, schema, codes = choose(["unknown", *map(str, NOISE[1:])])
    assert (source.columns[0].missing, codes) == (1, ["stray_words"])
    assert np.isnan(schema.parse_rows([{"x": "unknown", "noise": 0}]).column("x")).all()
    with pytest.raises(EngineError, match="'other'"):
        schema.parse_rows([{"x": "other", "noise": 0}])


def test_a_large_category_keeps_its_count_and_its_frequent_values():
    found = profile([f"c{n}" for n in range(100_000)] + ["Common", "common", "common"] * 20)
    assert found.frequent[0] == ("common", 60)
    assert found.distinct == 100_002  # among so many, the two spellings are counted apart


def test_few_numbers_are_counted_like_categories():
    assert profile(["1", "0", "1.0", "NA"]).frequent == (("1", 2), ("0", 1))
    assert profile(NOISE).frequent == ()


def test_very_many_values_are_estimated_closely():
    found = profile(np.random.default_rng(1).random(600_000))
    assert found.distinct == pytest.approx(600_000, rel=0.01)
    assert found.quantiles[2] == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize(
    ("name", "cells", "code"),
    [
        ("x", [f"C-{n}" for n in range(ROWS)], "identifier_columns"),
        ("customerId", RNG.choice(10**6, ROWS, replace=False), "identifier_columns"),
        ("x", np.arange(ROWS), "counter_columns"),
        ("x", RNG.permutation(ROWS) + 1, "counter_columns"),
        ("x", ["same", "Same"] * (ROWS // 2), "constant_columns"),
        ("x", [None] * ROWS, "constant_columns"),
        ("paid", RNG.choice(10**6, ROWS, replace=False), None),
        ("x", np.sort(RNG.random(ROWS)), None),
        ("x", phrases(9), None),
        ("x", ["ticked", None] * (ROWS // 2), None),
        ("store_id", RNG.integers(5, size=ROWS), None),
    ],
)
def test_useless_columns_are_left_out_unless_included(name, cells, code):
    _, schema, codes = choose(cells, name)
    assert (name in schema.names, codes) == (code is None, [code] if code else [])
    assert choose(cells, name, include=[name])[1].names == (name,)


def test_types_overrule():
    source, schema, _ = choose(["1,5", "2", "?", "lots"] * 50, types={"x": "numeric"})
    np.testing.assert_array_equal(
        read_values(source, schema).column("x")[:4], [1.5, 2, *[np.nan] * 2]
    )
    source, schema, _ = choose(["1", "2.0", "2", "NA"] * 50, types={"x": "categorical"})
    assert read_values(source, schema).strings["x"].codes[:4].tolist() == [0, 1, 1, -1]
    with pytest.raises(EngineError, match="cannot be numeric"):
        choose(phrases(1), types={"x": "numeric"})


@pytest.mark.parametrize(
    ("cells", "leaks"),
    [
        (np.char.add(LABELS, RNG.choice(["1", "2"], ROWS)), True),
        (np.where(LABELS == "yes", 10, 0) + RNG.random(ROWS), True),
        (np.where(LABELS == "yes", RNG.random(ROWS), np.nan), True),
        (np.where(LABELS == "yes", 2, 0) + NOISE, False),
        (RNG.choice(WORDS, ROWS), False),
    ],
)
def test_a_column_that_gives_the_label_away_is_pointed_out(cells, leaks):
    source, schema, _ = choose(cells)
    codes = read_labels(source, "label").codes
    notices = find_leaks(schema, read_values(source, schema), codes, np.arange(len(codes)))
    assert ["'x'" in notice.detail for notice in notices] == [True] * leaks


def test_a_continuous_target_is_refused_unless_declared():
    source = as_source({"x": NOISE, "label": NOISE.round(1)})
    with pytest.raises(EngineError, match="continuous"):
        choose_features(source, "label")
    assert choose_features(source, "label", FeatureOptions(types={"label": "categorical"}))


def labels_of(cells, classes=None, **options):
    labels = read_labels(as_source({"y": cells}), "y", LabelOptions(**options), classes)
    return labels.classes, labels.codes.tolist()


def test_a_float_is_one_category_whichever_program_spelt_it():
    rates = [1e-5, 2.5e-7, -1e-6, 12345678901.5, 3e16]
    schema = Schema((Column("rate", "categorical"),))
    cells = [*as_text(as_arrow(rates)).to_pylist(), *rates, "1E5", "1e+999", "100000"]
    parsed = schema.parse_rows([{"rate": cell} for cell in cells]).strings["rate"]
    assert parsed.codes.tolist() == [*range(5), *range(8)]


def test_a_whole_category_declared_missing_is_so_with_a_point():
    schema = Schema((Column("zone", "categorical", Reading(missing=("-1",))),))
    values = schema.parse_rows([{"zone": cell} for cell in ("-1", "-1.0", -1.0, "-1.5")])
    assert values.strings["zone"].levels == ["-1.5"]


def test_labels_are_as_written():
    assert labels_of(["007", "7", " 7.0", 7, None]) == (("007", "7"), [0, 1, 1, 1, -1])
    assert labels_of(["+1", "-1", "NA"]) == (("+1", "-1"), [0, 1, -1])
    assert labels_of(["true", "TRUE", "true", False]) == (("false", "true"), [1, 1, 1, 0])
    assert labels_of([1, "YES", "maybe"], classes=["+1", "yes"])[1] == [0, 1, -2]


def test_ambiguous_labels_wait_for_a_setting():
    for cells in ["a", "A", "a", "b"], ["a", "NA", "b"]:
        with pytest.raises(EngineError, match=repr(cells[1])):
            labels_of(cells)
    assert labels_of(["a", "A", "a", "b"], case="fold") == (("a", "b"), [0, 0, 0, 1])
    assert labels_of(["a", "A"], case="keep") == (("A", "a"), [1, 0])
    assert labels_of(["a", "A"], classes=["A", "a"])[1] == [1, 0]
    assert labels_of(["a", "NA", "b"], missing=["NA"]) == (("a", "b"), [0, -1, 1])
    assert labels_of(["a", "NA"], missing=[]) == (("NA", "a"), [1, 0])


def test_one_class_is_too_few():
    with pytest.raises(EngineError, match="only the class 'a'"):
        labels_of(["a", "a", ""])


def test_a_nested_value_past_a_null_or_a_short_list_is_missing():
    schema = Schema((Column("size.width", "numeric"), Column("readings.1", "numeric")))
    rows = [{"size": None, "readings": [1, 2]}, {"size": {"width": 3}, "readings": [1]}]
    np.testing.assert_array_equal(schema.parse_rows(rows).numbers, [[np.nan, 2], [3, np.nan]])
    with pytest.raises(InvalidData, match=r"size\.width"):
        schema.parse_rows([{"size": {"widht": 3}, "readings": []}])


def test_a_table_in_memory_is_read_whole_across_batches(monkeypatch):
    monkeypatch.setattr("annealed_engine.columns.inference.memory._BATCH_CELLS", 1)
    numbers, words = np.arange(10_000) / 8, ["a", "b", "c", "d"] * 2_500
    source = as_source({"x": numbers, "c": words})
    assert len(list(source.batches(["x", "c"]))) == 3
    values = read_values(source, Schema((Column("x", "numeric"), Column("c", "categorical"))))
    assert values.column("x").tolist() == numbers.tolist()
    assert [values.strings["c"].levels[code] for code in values.strings["c"].codes] == words
