"""A value means the same in a request, in a list of cells and in an Arrow column."""

import math
import pickle
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

from annealed_engine.columns.dates import read_date, write_date
from annealed_engine.columns.numbers import read_number
from annealed_engine.columns.schema import Column, Reading, Schema
from annealed_engine.columns.table import Profile, Table
from annealed_engine.errors import InvalidData

POINT, COMMA = Reading(), Reading(decimal=",")
GROUPED_POINT, GROUPED_COMMA = Reading(grouped=True), Reading(decimal=",", grouped=True)
seeded = settings(max_examples=100, derandomize=True, deadline=None, database=None)
MIXED = Schema((Column("x", "numeric"), Column("Town", "categorical"), Column("y", "numeric")))


@pytest.mark.parametrize(
    ("text", "reading", "value"),
    [
        ("-1.5e3", POINT, -1500),
        ("7,4", POINT, 7.4),
        ("7.4", GROUPED_COMMA, 7.4),
        ("0,076", GROUPED_POINT, 0.076),
        ("1,234", GROUPED_POINT, 1234),
        ("1,234", COMMA, 1.234),
        ("1.234", GROUPED_COMMA, 1234),
        ("1.234", COMMA, 1234),
        ("1,234", POINT, 1234),
        ("<0.5", POINT, 0.25),
        ("> 1,200.5", POINT, 1200.5),
        ("65+", POINT, 65),
        ("US$5", Reading(unit="$"), 5),
        ("¥900", Reading(unit="$"), math.inf),
        ("1:02:15", Reading(unit=":"), 3735),
        ("14:30", POINT, math.inf),
        ("12,34,567.5", POINT, 1234567.5),
        ("1'234.5", POINT, 1234.5),
        ("1 234,50 €", POINT, 1234.5),
        ("($1,200.00)", POINT, -1200),
        ("−3", POINT, -3),
        ("3.5-", POINT, -3.5),
        ("７.５", POINT, 7.5),
        ("7.1%", POINT, 0.071),
        *((text, POINT, math.inf) for text in ("1_0", "1,2,3", "(1", "--1", "inf", "0x1")),
    ],
)
def test_numbers(text, reading, value):
    assert read_number(text, reading) == value


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("2026-03-04", "2026-03-04T00:00:00"),
        ("2026/3/4 5:06", "2026-03-04T05:06:00"),
        ("2026-03-04T01:00:00.25+05:30", "2026-03-03T19:30:00.250000"),
        ("Wed, 04 Mar 2026 23:00:00 -0200", "2026-03-05T01:00:00"),
        ("March 4th, 2026 12:30 AM", "2026-03-04T00:30:00"),
        ("4-Mar-26", "2026-03-04T00:00:00"),
        ("04.03.2026", "2026-03-04T00:00:00"),
        ("3/25/99", "1999-03-25T00:00:00"),
        ("2024-02-29", "2024-02-29T00:00:00"),
        *(
            (text, None)
            for text in ("2026-02-29", "03/04/2026", "1.2.10", "2026-03-31 25:00", "4 Moo 2026")
        ),
    ],
)
def test_dates(text, moment):
    seconds = read_date(text, POINT)
    assert write_date(seconds) == f"{moment}Z" if moment else math.isinf(seconds)


@seeded
@given(st.datetimes(timezones=st.just(UTC)))
def test_the_calendar_is_pythons(moment):
    moment = moment.replace(microsecond=0)
    expected = (moment - datetime(1970, 1, 1, tzinfo=UTC)).total_seconds()
    assert read_date(moment.isoformat(), POINT) == expected


def parsed_every_way(column, cells):
    schema = Schema((column,))
    for parse in (
        lambda bad_rows: schema.parse_rows([{"x": cell} for cell in cells], bad_rows=bad_rows),
        lambda bad_rows: schema.parse(Table({"x": cells}), bad_rows=bad_rows),
        lambda bad_rows: schema.parse(Table({"x": pa.array(["", *cells])[1:]}), bad_rows=bad_rows),
    ):
        try:
            values = parse(bad_rows := {})
        except InvalidData as error:
            yield error.detail
            continue
        yield repr((values.numbers + 0).tolist()), sorted(bad_rows)


@seeded
@given(
    st.lists(st.none() | st.text("0123456789012345.,-+e %$?", max_size=7), min_size=1, max_size=6),
    st.sampled_from([POINT, COMMA, GROUPED_POINT, GROUPED_COMMA, Reading(missing=("1",))]),
)
def test_array_code_reads_numbers_as_the_rules_for_one_cell_do(cells, reading):
    first, *others = parsed_every_way(Column("x", "numeric", reading), cells)
    assert others == [first, first]


@seeded
@given(
    st.lists(st.tuples(*[st.integers(0, 32)] * 3), min_size=20, max_size=30),
    st.sampled_from(["{:02}/{:02}/20{:02}", "20{:02}-{:02}-{:02}T03:04:05.5-01:00", "{}.{}.{:04}"]),
    st.sampled_from([None, "dmy", "mdy"]),
)
def test_array_code_reads_dates_as_the_rules_for_one_cell_do(fields, spelling, order):
    cells = [spelling.format(*numbers) for numbers in fields]
    first, *others = parsed_every_way(Column("x", "datetime", Reading(date_order=order)), cells)
    assert others == [first, first]


def test_spellings_of_one_category_meet():
    groups = [
        [1, 1.0, "1", "1.00"],
        [1.5, "1.50"],
        [True, "TRUE"],
        ["Köln", " KO\u0308LN"],
        ["01"],
        ["NA"],
    ]
    rows = [{"c": cell} for group in [*groups, [None, "", "?", "nan"]] for cell in group]
    codes = Schema((Column("c", "categorical"),)).parse_rows(rows).strings["c"].codes
    assert codes.tolist() == [n for n, group in enumerate(groups) for _ in group] + [-1] * 4


def test_rows_bind_by_name_in_any_form():
    for rows, columns in [
        ([{"y": None, "Town": "a", "x": 1, "other": []}], None),
        ([{" X": "1", "town": "a", "Y": "NA"}], None),
        ([[1.0, "a", None]], ["x", "Town", "y"]),
        ([["a", None, 0, 1]], ["TOWN", "y", "other", "x"]),
    ]:
        values = MIXED.parse_rows(rows, columns=columns)
        np.testing.assert_array_equal(values.numbers, [[1, np.nan]])
        assert values.strings["Town"].levels == ["a"]
    assert len(MIXED.parse_rows([])) == 0
    assert pickle.loads(pickle.dumps(MIXED)) == MIXED


def test_nested_rows_bind_as_they_did_in_a_file():
    schema = Schema((Column("a.b", "numeric"), Column("c.1", "numeric")))
    assert schema.parse_rows([{"a": {"b": 1}, "c": [2, 3]}]).numbers.tolist() == [[1, 3]]


def test_a_feature_left_out_is_refused_unless_allowed():
    rows = [{"x": 1, "Town": "a", "y": 2}, {"x": 1, "Twon": "a", "y": 2}]
    with pytest.raises(InvalidData, match=r"Row 2.* lacks 'Town'.*Did you mean 'Twon'"):
        MIXED.parse_rows(rows)
    assert MIXED.parse_rows(rows, absent="missing").strings["Town"].codes.tolist() == [0, -1]
    assert np.isnan(MIXED.parse_rows([[1]], columns=["x"], absent="missing").column("y")).all()


@pytest.mark.parametrize("good_rows", [0, 2])
@pytest.mark.parametrize(
    "cell", [True, "many", "1e999", math.inf, 10**400, [1], {}], ids=lambda c: repr(c)[:9]
)
def test_a_bad_number_is_named_by_row_and_column(cell, good_rows):
    rows = [{"x": 2, "Town": "a", "y": y} for y in [*[3] * good_rows, cell]]
    with pytest.raises(InvalidData, match=rf"Row {good_rows + 1} .*column 'y'"):
        MIXED.parse_rows(rows)


def test_a_table_is_read_by_its_own_conventions_but_not_its_own_strays():
    own = Profile("x", "numeric", Reading(decimal=",", stray=("oops",)))
    table = Table({"x": pa.array(["1,234", "oops"])}, columns={"x": own}, first_row=10)
    values = Schema((Column("x", "numeric", GROUPED_POINT),)).parse(table, bad_rows=(bad := {}))
    assert values.numbers[0, 0] == 1.234
    assert bad[1].startswith("Row 12, column 'x'")


def test_sparse_columns_bind_by_number():
    schema = Schema((), sparse_width=3)
    for values in (
        schema.parse_rows([{"feature1": 5, "3": "7", "feature9": 1}]),
        schema.parse(Table({"feature3": [7], "feature1": ["5"]})),
        schema.parse(Table({}, csr_array([[9.0, 5, 0, 7, 9]]), sparse_start=0)),
    ):
        assert values.sparse.toarray().tolist() == [[5, 0, 7]]
    with pytest.raises(InvalidData, match="feature1 to feature3"):
        schema.parse_rows([{"x": 1}])
