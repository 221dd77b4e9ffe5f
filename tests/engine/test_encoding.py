import numpy as np
import pytest
from scipy import sparse

from annealed_engine.columns.schema import Column, Schema
from annealed_engine.columns.table import Table
from annealed_engine.features.base import TrainingRows
from annealed_engine.features.encoders import EncodingStyle, fit_encoding
from annealed_engine.features.ranks import Ranks


def fitted(types, cells, **style):
    schema = Schema(tuple(Column(name, each) for name, each in types.items()))
    values = schema.parse(Table(cells))
    rows = TrainingRows(schema, values, np.arange(len(values)) % 2)
    return schema, values, fit_encoding(rows, EncodingStyle(**style))


def texts(encoding):
    return [column.text for column in encoding.columns]


@pytest.mark.parametrize("scaling", ["standard", "rank", "shared"])
@pytest.mark.parametrize(("centre", "unit"), [(0, 1), (1.7e9, 1), (0, 1e300), (0, 1e-200)])
def test_numbers_keep_their_digits_at_any_size(scaling, centre, unit):
    column = centre + unit * np.arange(8.0)
    _, values, encoding = fitted({"x": "numeric"}, {"x": column}, scaling=scaling)
    matrix = encoding.transform(values)
    assert matrix.dtype == np.float32
    np.testing.assert_allclose(matrix[:, 0], (np.arange(8) - 3.5) / np.arange(8).std(), atol=1e-5)
    decoded = np.array([row["x"] for row in encoding.decode(matrix)])
    np.testing.assert_allclose((decoded - centre) / unit, np.arange(8), atol=1e-4)


@pytest.mark.parametrize(("centre", "unit"), [(5, 1), (1e7, 3), (0, 4e37), (0, 1e-42)])
def test_rows_in_float32_are_scaled_as_those_in_float64(centre, unit):
    schema, _, encoding = fitted({"x": "numeric"}, {"x": centre + unit * np.arange(8.0)})
    rows = np.float32([centre + 0.3 * unit, centre + 7 * unit, -3e38, np.nan])[:, None]
    single, double = (schema.parse_matrix(rows.astype(each)) for each in ("f4", "f8"))
    np.testing.assert_allclose(encoding.transform(single), encoding.transform(double), atol=1e-6)


@pytest.mark.parametrize("strays", [[1e9], [-1e5], [999_999_999] * 10 + [np.nan] * 50])
def test_a_few_stray_cells_do_not_flatten_the_rest_of_a_column(strays):
    column = np.append(np.random.default_rng(0).normal(40, 5, 200), strays)
    _, values, encoding = fitted({"x": "numeric"}, {"x": column})
    matrix = encoding.transform(values)
    assert matrix[:200, 0].std() == pytest.approx(1, abs=0.2)
    assert np.abs(matrix).max() == 20


def test_shared_scaling_keeps_the_ratio_of_the_units():
    cells = {"x": [0, 1, 2], "y": [0, 10, 20]}
    _, values, encoding = fitted({"x": "numeric", "y": "numeric"}, cells, scaling="shared")
    assert encoding.transform(values)[2, 1] == pytest.approx(10 * encoding.transform(values)[2, 0])


def test_ranks_tell_apart_the_tail_of_a_column_that_is_mostly_zero():
    column = np.concatenate([np.zeros(990), np.geomspace(1, 1e9, 10)])
    _, values, encoding = fitted({"x": "numeric"}, {"x": column}, scaling="rank")
    assert (np.diff(encoding.transform(values)[989:, 0]) > 0).all()


def test_a_missing_number_is_the_mean_and_is_flagged_where_training_saw_one():
    types = {"x": "numeric", "y": "numeric"}
    schema, _, encoding = fitted(types, {"x": [1, None, 3], "y": [1, 2, 3]})
    assert texts(encoding) == ["x", "y", "x is missing"]
    assert encoding.transform(schema.parse_rows([{"x": None, "y": None}])).tolist() == [[0, 0, 1]]


def test_far_values_are_bounded_and_constant_columns_sway_nothing():
    schema, _, encoding = fitted({"x": "numeric", "y": "numeric"}, {"x": [0, 1e-3], "y": [5, 5]})
    row = encoding.transform(schema.parse_rows([{"x": -1e308, "y": 1e308}]))
    assert row.tolist() == [[-1e4, 0]]


def test_categories_match_any_spelling_and_unknown_ones_set_nothing():
    schema, _, encoding = fitted({"c": "categorical"}, {"c": ["Café", "tea", "tea", None]})
    assert texts(encoding) == ["c == tea", "c is missing", "c == Café"]
    values = schema.parse_rows([{"c": " CAFE\u0301 "}, {"c": "milk"}, {"c": None}])
    assert encoding.transform(values).tolist() == [[0, 0, 1], [0, 0, 0], [0, 1, 0]]
    assert [(name, rows.tolist()) for name, rows in encoding.unknown(values)] == [("c", [1])]


def test_many_categories_stay_sparse_and_keep_the_frequent():
    cells = {"c": [f"v{n}" for n in range(500)] + ["common"] * 5}
    _, values, encoding = fitted({"c": "categorical"}, cells, max_terms=100)
    matrix = encoding.transform(values)
    assert sparse.issparse(matrix)
    assert (encoding.width, texts(encoding)[0], matrix[:, [0]].sum()) == (100, "c == common", 5)


def test_dates_give_a_clamped_trend_the_cycles_that_they_span_and_their_gaps():
    days = np.datetime64("2026-03-02") + np.arange(14)
    cells = {"start": list(map(str, days)), "end": list(map(str, days + np.arange(14) % 3))}
    schema, values, encoding = fitted({"start": "datetime", "end": "datetime"}, cells)
    names, matrix = texts(encoding), encoding.transform(values)
    assert not [name for name in names if "time of day" in name or "time of year" in name]
    weekend = matrix[:, names.index("start: time of week (weekend)")] > 0
    assert weekend.tolist() == [False] * 5 + [True] * 2 + [False] * 5 + [True] * 2
    gaps = matrix[:, names.index("days from start to end")]
    assert np.corrcoef(gaps, np.arange(14) % 3)[0, 1] == pytest.approx(1)
    later = encoding.transform(schema.parse_rows([{"start": "2040-01-01", "end": None}]))
    assert later[0, 0] == matrix[-1, 0]
    assert np.isfinite(later).all()
    assert encoding.decode(matrix[:1])[0]["start"] == "2026-03-02T00:00:00Z"


@pytest.mark.parametrize(
    "moments",
    [
        np.datetime64("2020-01-01T00:00") + np.arange(40) * np.timedelta64(12, "h"),
        [f"{year}-01-01" for year in range(2000, 2024)],
    ],
    ids=["noon and midnight", "new year"],
)
def test_a_moment_between_those_of_training_is_no_outlier(moments):
    schema, _, encoding = fitted({"t": "datetime"}, {"t": list(map(str, moments))})
    assert np.abs(encoding.transform(schema.parse_rows([{"t": "2020-05-10T06:00"}]))).max() <= 6


def test_columns_are_found_in_another_encoding_by_meaning():
    *_, first = fitted({"c": "categorical"}, {"c": ["a", "a", "b"]})
    *_, second = fitted({"c": "categorical"}, {"c": ["b", "b", "b", "z", "z", "a"]})
    assert second.positions_in(first).tolist() == [1, -1, 0]


def test_ranks_interpolate_as_numpy_does_through_ties_gaps_and_both_ends():
    rng = np.random.default_rng(0)
    knots = np.sort(rng.normal(size=(6, 17)).round(1), axis=1)
    points = np.vstack([2 * rng.normal(size=(200, 6)), knots.T, np.full(6, np.nan)])
    expected = [np.interp(*each) for each in zip(points.T, knots, np.tanh(knots), strict=True)]
    np.testing.assert_allclose(Ranks(knots, np.tanh(knots)).apply(points).T, expected, atol=1e-12)
