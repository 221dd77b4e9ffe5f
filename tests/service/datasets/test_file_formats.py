import gzip
import json
from datetime import UTC, date, datetime

import pandas as pd
import pyarrow as pa
import pytest

from annealed.datasets.readers import flat_json
from tests.service.datasets.reading import read, refusal
from tests.service.datasets.writing import as_ods, as_parquet, as_xlsx

HEADER = ["zip", "weight", "day", "ripe"]
CELLS = [
    ["01234", 1.234, date(2026, 3, 4), True],
    ["90210", None, date(2026, 3, 5), False],
    ["01234", 12345678901.0, date(2026, 4, 6), True],
]
ROWS = [
    {"zip": "01234", "weight": 1.234, "day": "2026-03-04T00:00:00Z", "ripe": "true"},
    {"zip": "90210", "weight": None, "day": "2026-03-05T00:00:00Z", "ripe": "false"},
    {"zip": "01234", "weight": 12345678901, "day": "2026-04-06T00:00:00Z", "ripe": "true"},
]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in CELLS]


def as_json(value):
    return json.dumps(value, default=str)


FILES = {
    "xlsx": lambda: as_xlsx(Data=[HEADER, *CELLS]),
    "xlsx with notes": lambda: as_xlsx(
        Notes=[["Counted in March"]], Data=[HEADER, *CELLS], Empty=[]
    ),
    "xlsx with a title and a margin": lambda: as_xlsx(
        Data=[[], [None, "Stock"], [], *([None, *row] for row in [HEADER, *CELLS])]
    ),
    "ods": lambda: as_ods([HEADER, *CELLS]),
    "parquet": lambda: as_parquet(pa.Table.from_pylist(RECORDS)),
    "parquet with an index": lambda: pd.DataFrame(RECORDS, index=[5, 2, 9]).to_parquet(),
    "json": lambda: as_json(RECORDS),
    "json lines": lambda: "\n".join(map(as_json, RECORDS)),
    "json lines, gzipped": lambda: gzip.compress("\r\n".join(map(as_json, RECORDS)).encode()),
    "json in a wrapper": lambda: as_json({"count": 3, "results": RECORDS}),
    "json lists": lambda: as_json([HEADER, *CELLS]),
    "json columns and rows": lambda: as_json({"columns": HEADER, "rows": CELLS}),
    "json by column": lambda: as_json({name: [r[name] for r in RECORDS] for name in HEADER}),
    "json from pandas": lambda: pd.DataFrame(json.loads(as_json(RECORDS))).to_json(),
    "arff": lambda: (
        """% Stock
        @RELATION stock
        @attribute zip {01234, 90210}
        @attribute 'weight' real
        @attribute day date "yyyy-MM-dd"
        @attribute ripe {true, false}
        @data
        '01234', 1.234, "2026-03-04", true % checked
        90210,?,2026-03-05,false
        {1 12345678901, 2 2026-04-06}
    """
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_table(name):
    content = FILES[name]()
    table = read(content)
    assert table.rows == ROWS
    assert list(table.types.values()) == ["categorical", "numeric", "datetime", "categorical"]
    assert read(content, **table.read_as).rows == ROWS


def test_two_sheets_of_data_need_a_choice():
    content = as_xlsx(March=[HEADER, *CELLS], April=[HEADER, CELLS[0]])
    error = refusal(content)
    assert error.code == "ambiguous_sheet"
    assert "'March', 'April'" in error.detail
    assert read(content, sheet="april").rows == ROWS[:1]
    assert refusal(content, sheet="May").code == "unknown_sheet"


def test_parquet_times_go_to_utc_and_short_floats_keep_their_digits():
    moment = pa.array([datetime(2026, 3, 4, 12, tzinfo=UTC)], pa.timestamp("ns", "Asia/Tokyo"))
    content = as_parquet(pa.table({"at": moment, "x": pa.array([0.1], pa.float32())}))
    assert read(content).rows == [{"at": "2026-03-04T12:00:00Z", "x": 0.1}]


def test_nested_values_get_columns_and_late_keys_count():
    records = [{"a": {"b": 1, "c": [2, 3]}}, {"a": {"b": 4, "c": [5, 6]}, "late": "x"}]
    for content in as_json(records), as_parquet(pa.Table.from_pylist(records[::-1]).take([1, 0])):
        assert read(content).rows[1] == {"a.b": 4, "a.c.0": 5, "a.c.1": 6, "late": "x"}


@pytest.mark.parametrize("block", [60, flat_json.BLOCK_CHARACTERS])
@pytest.mark.parametrize("write", [as_json, lambda rows: "\n".join(map(as_json, rows))])
@pytest.mark.parametrize(
    "odd", [{}, {"n": 2.5}, {"n": "two"}, {"n": 10**20 + 1}, {"late": "x},"}, {"day": {"a": 1}}]
)
def test_flat_json_is_read_as_it_would_be_value_by_value(odd, write, block, monkeypatch):
    monkeypatch.setattr(flat_json, "BLOCK_CHARACTERS", block)
    records = [{"n": n, "day": f"2026-03-0{n}", "ok": n > 2} for n in range(1, 9)] + [odd]
    types = {"n": "categorical", "day": "categorical"}
    assert read(write(records), types=types) == read(as_json({"rows": records}), types=types)


@pytest.mark.parametrize("odd", ["null", "7", "[1]", '{"a": 1, "a": 2}', '{"a": "\\udc00"}'])
def test_a_late_row_that_is_no_sound_object_is_refused(odd):
    assert refusal('{"a": "x"}\n' * 300 + odd).code in (
        "invalid_rows",
        "malformed_file",
        "invalid_value",
    )


def test_a_json_list_is_read_across_buffers():
    records = [{"n": n, "text": 'é"' * 5000} for n in range(100)]
    assert read(as_json(records)).rows == records


def test_libsvm_stays_sparse_whichever_number_it_starts_at():
    assert read("+1 3:0.1 1:2 # note\n-1\n-1 2000000:1e-3\n").rows == [
        {"label": 1, "feature1": 2, "feature3": 0.1},
        {"label": -1},
        {"label": -1, "feature2000000": 0.001},
    ]
    assert read("a 0:1 2:3\n").rows == [{"label": "a", "feature0": 1, "feature2": 3}]


def test_arff_dates_that_look_like_numbers_are_dates():
    content = "@relation r\n@attribute day date yyyyMMdd\n@data\n20260304\n"
    assert read(content).rows == [{"day": "2026-03-04T00:00:00Z"}]


def test_lvq_tells_a_comment_from_a_label():
    assert read("2\n# a comment\n1.5 2 A\nx 3 #\n").rows == [
        {"column1": 1.5, "column2": 2, "label": "A"},
        {"column1": None, "column2": 3, "label": "#"},
    ]


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ('{"a": 1}\n{"a": 2}\n{"a": }\n', 3),
        ('[{"a": 1},\n{"a": 2}\n{"a": 3}]', 3),
        ('[{"a": 1},\n{"a": 2', 2),
        ('[{"a": 1},\n{"a": 2, "a": 3}]', 2),
        ("1 1:2\n0 2:x\n", 2),
        ("1 1:2\n\n0 2:1 2:3\n", 3),
        ("2\n1 2 A\n1 B\n", 3),
        ("@relation r\n@attribute a real\n@data\n1\n2,3\n", 5),
        ("@relation r\n@attribute a string\n@data\n'open\n", 4),
    ],
)
def test_a_malformed_file_is_refused_with_its_line(content, line):
    assert f"line {line}:" in refusal(content).detail


@pytest.mark.parametrize("name", ["xlsx", "parquet", "json lines, gzipped"])
def test_a_file_cut_short_is_refused(name):
    assert refusal(FILES[name]()[:-20]).code == "malformed_file"


@pytest.mark.parametrize("content", [b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "<html><table>"])
def test_what_is_no_table_is_refused(content):
    assert refusal(content).code == "unsupported_format"


@pytest.mark.parametrize(
    ("content", "limit", "value"),
    [
        (gzip.compress(b"1,2\n" * 1000), "max_unpacked_bytes", 1000),
        (FILES["parquet"](), "max_unpacked_bytes", 10),
        (FILES["xlsx"](), "max_document_bytes", 1000),
        (as_json({"rows": RECORDS * 9}), "max_document_bytes", 100),
        ("a,b,c\n1,2,3\n", "max_columns", 2),
        (as_json(RECORDS), "max_columns", 2),
        ("1 900:1\n", "max_sparse_columns", 100),
        ("a,b\n1," + "x" * 50, "max_cell_length", 20),
        ("a,b\n" + "1,x\n" * 300 + "1," + "x" * 50 + "\n", "max_cell_length", 20),
        (as_json([{"a": "x" * 50}]), "max_cell_length", 20),
        (as_json([{"a": {"b": {"c": 1}}}]), "max_json_depth", 2),
    ],
    ids=lambda value: value if isinstance(value, str) and value.startswith("max") else "",
)
def test_each_limit_is_named_and_adjustable(content, limit, value):
    assert f"ANNEALED_{limit.upper()}" in refusal(content, {limit: value}).detail
    assert read(content).rows
