import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from annealed_engine.columns.inference.memory import as_source
from annealed_engine.columns.segments import MOST_SEGMENTS, read_segments
from annealed_engine.errors import InvalidSettings
from annealed_engine.metrics.evaluation import evaluate
from annealed_engine.samples import churn
from tests.engine.tables import study_of, trained

CUSTOMERS = churn(600)
UNUSED = {"target": "churned", "features": {"exclude": ["region"]}}


def counts(cells, **options):
    (found,) = read_segments(as_source({"c": cells}), ["c"], **options)
    sizes = np.bincount(found.codes, minlength=len(found.segments))
    return {each.value: size for each, size in zip(found.segments, sizes, strict=True) if size}


@pytest.fixture(scope="module")
def outcome():
    return trained(CUSTOMERS, segment_by=["Region", "satisfaction"], **UNUSED)


def test_a_segment_has_the_figures_of_its_rows_alone(outcome):
    fresh = churn(500, seed=1)
    metrics, _ = evaluate(outcome.classifier, as_source(fresh), segment_by=["region"])
    assert len(metrics["segments"]) == 5
    for segment in metrics["segments"]:
        outside = np.array(fresh["region"]) != segment["value"]
        alone, _ = evaluate(outcome.classifier, as_source(fresh), skipped=outside)
        for name in (segment.keys() & alone.keys()) - {"unlabelled_rows"}:
            assert segment[name] == alone[name], name
        low, high = segment["positive_rate_interval"]
        assert low <= segment["positive_rate"] <= high
    json.dumps(metrics, allow_nan=False)


def test_held_out_rows_lie_in_their_own_segments(outcome):
    assert "region" not in outcome.classifier.schema.names
    segments = outcome.metrics["validation"]["segments"]
    churned = np.array(CUSTOMERS["churned"]) == "yes"
    for each in segments:
        inside = [str(value) == str(each["value"]) for value in CUSTOMERS[each["column"]]]
        assert (each["rows"], each["prevalence"]) == (sum(inside), churned[inside].mean())
    assert (segments[-1]["value"], segments[-1]["kind"]) == (None, "missing")


def test_a_second_dataset_is_divided_by_its_own_values():
    second = churn(200, seed=1) | {"region": ["abroad"] * 200}
    asked = {"segment_by": ["region"], "validation": {"dataset_id": "second"}, **UNUSED}
    (segment,) = trained(CUSTOMERS, second=second, **asked).metrics["validation"]["segments"]
    assert (segment["value"], segment["rows"]) == ("abroad", 200)
    del second["region"]
    with pytest.raises(InvalidSettings, match="segment_by names 'region'"):
        study_of(CUSTOMERS, second=second, **asked)


def test_few_numbers_are_values_and_many_are_ranges():
    assert counts([2, 10, 2, None, 0.5]) == {"0.5": 1, "2": 2, "10": 1, None: 1}
    assert list(counts(list(range(100)))) == [
        "under 20",
        "20 to under 40",
        "40 to under 60",
        "60 to under 80",
        "80 or more",
    ]
    mostly_zero = counts([0] * 900 + list(range(1, 101)))
    assert (mostly_zero["0"], len(mostly_zero)) == (900, 5)
    assert len(counts(list(range(40)), categorical=["c"])) == 40


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(st.floats(-1e30, 1e30, width=64), min_size=25, max_size=40, unique=True),
    st.integers(0, 300),
)
def test_every_number_lies_within_its_range(numbers, repeats):
    numbers = np.array(numbers + numbers[:1] * repeats)
    (found,) = read_segments(as_source({"c": numbers}), ["c"])
    assert len(set(found.codes)) == len(found.segments) - 1 > 1
    for number, code in zip(numbers, found.codes, strict=True):
        segment = found.segments[code]
        assert segment.kind == "range" or float(segment.value) == number
        assert segment.low is None or segment.low <= number
        assert segment.high is None or number < segment.high


@pytest.mark.parametrize(
    ("days", "first", "last"),
    [
        (3, "2023-12-30", "2024-01-01"),
        (100, "2023-12", "2024-04"),
        (1000, "2023-Q4", "2026-Q3"),
        (3000, "2023", "2032"),
        (15_000, "2020s", "2060s"),
    ],
)
def test_dates_fall_into_the_shortest_periods_that_are_few(days, first, last):
    periods = list(counts((np.datetime64("2023-12-30") + np.arange(days)).astype(str).tolist()))
    assert (periods[0], periods[-1]) == (first, last)


def test_of_very_many_values_the_rare_ones_are_pooled():
    assert counts(["Oslo"] * 20 + [f"town {n}" for n in range(500)]) == {
        "Oslo": 20,
        "500 other values": 500,
    }
    assert len(counts([f"town {n % 200}" for n in range(4000)])) == MOST_SEGMENTS + 1
    assert counts([None] * 5) == {None: 5}
    assert max(map(len, counts(["a long note " * 500, "short"]))) < 210
