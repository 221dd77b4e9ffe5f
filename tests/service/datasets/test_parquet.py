"""Parquet as warehouses write it."""

import json
from datetime import date, datetime
from decimal import Decimal
from uuid import UUID

import numpy as np
import pyarrow as pa
import pytest

from annealed.client.frames import as_rows, to_arrow
from annealed.client.values import dump_row
from annealed.datasets.readers import parquet
from annealed_engine.columns.bulk import as_arrow, as_text
from tests.service.datasets.reading import read, refusal
from tests.service.datasets.writing import as_parquet

ID = "00000000-0000-4000-8000-00000000002a"
NANOSECONDS = 1_772_625_600_000_000_001
SIZES = pa.map_(pa.string(), pa.float64())
TYPES = {
    "uuid": (pa.array([UUID(ID).bytes, None], pa.uuid()), ID),
    "json": (pa.array(['{"a": 1}', None], pa.json_()), '{"a": 1}'),
    "binary": (pa.array([b"red", None]), "red"),
    "fixed binary": (pa.array([b"red", None], pa.binary(3)), "red"),
    "string view": (pa.array(["red", None], pa.string_view()), "red"),
    "float16": (pa.array(np.float16([1.5, np.nan])), 1.5),
    "float32": (pa.array([0.1, None], pa.float32()), 0.1),
    "int8": (pa.array([-7, None], pa.int8()), -7),
    "uint64": (pa.array([2**64 - 1, None], pa.uint64()), str(2**64 - 1)),
    "decimal": (pa.array([Decimal("1.234"), None], pa.decimal128(9, 3)), 1.234),
    "decimal zero": (pa.array([Decimal(0), None], pa.decimal128(38, 18)), 0),
    "decimal256": (pa.array([Decimal("-2.5"), None], pa.decimal256(60, 20)), -2.5),
    "date": (pa.array([date(9999, 12, 31), None]), "9999-12-31T00:00:00Z"),
    "time32": (pa.array([3_600_000, None], pa.time32("ms")), "1970-01-01T01:00:00Z"),
    "time64": (pa.array([3600 * 10**9 + 1, None], pa.time64("ns")), "1970-01-01T01:00:00Z"),
    "timestamp": (pa.array([NANOSECONDS, None], pa.timestamp("ns")), "2026-03-04T12:00:00Z"),
    "zoned": (pa.array([NANOSECONDS, None], pa.timestamp("ns", "+09:00")), "2026-03-04T12:00:00Z"),
    "duration": (pa.array([1_500_000_000, None], pa.duration("ns")), 1.5),
    "null": (pa.nulls(2), None),
}
NESTINGS = {
    "x": lambda cells: cells,
    "x.a": lambda cells: pa.StructArray.from_arrays([cells], ["a"]),
    "x.0": lambda cells: pa.ListArray.from_arrays([0, 1, 2], cells),
    "x.k": lambda cells: pa.MapArray.from_arrays([0, 1, 2], ["k", "k"], cells),
}


@pytest.mark.parametrize("name", NESTINGS)
@pytest.mark.parametrize("kind", TYPES)
def test_each_type_is_read_at_any_depth_and_sent_alike_by_the_client(kind, name):
    if (kind, name) == ("duration", "x.k") and int(pa.__version__.partition(".")[0]) < 27:
        pytest.skip("older Arrow forgets that a map's values are durations")
    cells, value = TYPES[kind]
    table = pa.table({"x": NESTINGS[name](cells), "n": [1, 2]})
    expected = [{name: value, "n": 1}, {name: None, "n": 2}]
    assert read(as_parquet(table)).rows == expected
    assert read(as_parquet(table, store_schema=kind == "duration")).rows == expected
    assert read(as_parquet(to_arrow(table))).rows == expected
    assert read(b"\n".join(map(dump_row, as_rows(to_arrow(table))))).rows == expected


@pytest.mark.parametrize("kind", TYPES)
def test_the_estimators_take_each_type_as_an_upload_does(kind):
    cells, value = TYPES[kind]
    texts = as_text(as_arrow(pa.chunked_array([cells]))).to_pylist()
    assert read(json.dumps([{"x": text} for text in texts])).column("x") == [value, None]


def test_int96_reaches_the_ends_of_the_calendar():
    moments = [datetime(9999, 12, 31), datetime(1, 1, 1), datetime(2026, 3, 4, 5, 6, 7)]  # noqa: DTZ001
    content = as_parquet(
        pa.table({"at": moments}), use_deprecated_int96_timestamps=True, store_schema=False
    )
    assert read(content).column("at") == [f"{each.isoformat()}Z" for each in moments]


@pytest.mark.parametrize("rows_at_once", [1, 1000])
def test_a_map_is_read_by_key(rows_at_once, monkeypatch):
    monkeypatch.setattr(parquet, "_MOST_ROWS", rows_at_once)
    boxes = [None, [("width", 1), ("depth", 2)], [("depth", 3), ("width", 9), ("width", 4)], []]
    table = read(as_parquet(pa.table({"box": pa.array(boxes, SIZES)})))
    assert table.column("box.width") == [None, 1, 4, None]
    assert table.column("box.depth") == [None, 2, 3, None]
    assert len(table.types) == 2


@pytest.mark.parametrize("kind", [pa.list_, pa.large_list, lambda item: pa.list_(item, 2)])
def test_nested_values_nest_further(kind):
    boxes = pa.array([[[("w", 1)], [("w", 2)]], [None, [("w", 3)]]], kind(SIZES))
    assert read(as_parquet(pa.table({"b": boxes}))).rows == [
        {"b.0.w": 1, "b.1.w": 2},
        {"b.0.w": None, "b.1.w": 3},
    ]


def test_two_values_under_one_name_are_refused():
    assert "'a.b'" in refusal(as_parquet(pa.table({"a": [{"b": 1}], "a.b": [2]}))).detail


def test_bytes_that_are_no_text_are_refused_by_column():
    error = refusal(as_parquet(pa.table({"photo": [b"\xff\xd8"]})))
    assert error.code == "unsupported_column"
    assert "'photo' holds binary" in error.detail


def test_text_in_the_encodings_of_the_second_version_is_read():
    table = pa.table({"s": [f"word{n}" for n in range(300)]})
    for encoding in "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY":
        content = as_parquet(table, use_dictionary=False, column_encoding=encoding)
        assert read(content).rows == table.to_pylist()


@pytest.mark.parametrize("rows", [200, 5000])
@pytest.mark.parametrize("last", [3.0, 2.5])
def test_singles_stay_numbers_though_their_first_fractions_are_declared_missing(rows, last):
    cells = pa.array([-999.9] * (rows - 1) + [last], pa.float32())
    table = read(as_parquet(pa.table({"x": cells})), missing=["-999.9"])
    assert table.types == {"x": "numeric"}
    assert table.column("x") == [None] * (rows - 1) + [last]
