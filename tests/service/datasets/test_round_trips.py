"""Random tables, written in random dialects, read back as the same values."""

import csv
import gzip
import io
from datetime import datetime
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from annealed.datasets.readers import delimited
from annealed_engine.columns.bulk import as_text
from annealed_engine.columns.plain import plain_numbers
from annealed_engine.columns.shapes import count_shapes
from tests.service.datasets.reading import read

DATE_SPELLINGS = [
    "%Y-%m-%dT%H:%M:%S",
    "%d/%m/%Y %H:%M:%S",
    "%m/%d/%Y %I:%M:%S %p",
    "%d %b %Y %H:%M:%S",
]
LETTERS = st.text("abcé ,;|\t\n\"'#%", max_size=12).map(lambda text: f"w{text}z")
CENTS = st.integers(-(10**9), 10**9)
MOMENTS = st.datetimes(datetime(1971, 1, 1), datetime(2060, 1, 1))  # noqa: DTZ001
ROWS = st.lists(
    st.tuples(CENTS, st.none() | st.integers(-999, 999), LETTERS, MOMENTS), min_size=3, max_size=30
)


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(
    rows=ROWS,
    delimiter=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    grouped=st.booleans(),
    dates=st.sampled_from(DATE_SPELLINGS),
    gap=st.sampled_from(["", "NA", "?", "null", "#N/A"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    line_end=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    title=st.sampled_from(["", "Orders of March\n", "Orders\n\n"]),
    packed=st.booleans(),
    block=st.sampled_from([40, 10_000]),
)
def test_a_table_survives_any_dialect(
    rows, delimiter, decimal, grouped, dates, gap, quoting, line_end, encoding, title, packed, block
):
    # One row settles the order of day and month, and gives every column a value.
    rows = [*rows, (150, 1, "wz", datetime(2026, 3, 25))]  # noqa: DTZ001
    marks = str.maketrans(".,", ",." if decimal == "," else ".,")
    text = io.StringIO(title)
    text.seek(len(title))
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=line_end)
    writer.writerow(["price", "count", "note", "placed"])
    for cents, count, note, moment in rows:
        price = format(cents / 100, ",.2f" if grouped else ".2f").translate(marks)
        writer.writerow([price, gap if count is None else count, note, moment.strftime(dates)])
    content = text.getvalue().encode(encoding)

    # Random letters do not tell a code page.
    options = {"encoding": encoding} if encoding == "cp1252" else {}
    with mock.patch.object(delimited, "BLOCK_CHARACTERS", block):
        table = read(gzip.compress(content) if packed else content, **options)

    assert table.rows == [
        {"price": cents / 100, "count": count, "note": note, "placed": f"{at:%Y-%m-%dT%H:%M:%S}Z"}
        for cents, count, note, at in rows
    ]


NUMERALS = st.from_regex(r"[-+]?[0-9]{0,9}\.?[0-9]{0,9}(e-?[0-9])?", fullmatch=True).filter(
    lambda text: any(map(str.isdigit, text.partition("e")[0]))
)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        NUMERALS | st.sampled_from(["NA", "?", None, "0", "0.000001", "0.00001", "999999999.5"]),
        max_size=4,
    )
)
def test_plain_numbers_give_back_their_value_and_their_text(odd):
    cells = [*odd, "1.5", "-0.25", "7", "12.125", "3"]
    plain = plain_numbers(pa.array(cells, pa.string()))
    assert plain.as_written().to_pylist() == cells
    expected = [np.nan if cell in ("NA", "?", None) else float(cell) for cell in cells]
    np.testing.assert_array_equal(plain.values, expected)


def test_singles_are_worth_what_their_text_is():
    random = np.random.default_rng(0)
    sized = random.normal(size=20_000) * 10.0 ** random.integers(-7, 14, 20_000)
    edges = [*2.0 ** np.arange(-30, 40), *10.0 ** np.arange(-9, 15), 0, np.nan]
    singles = pa.array(np.concatenate([sized, sized.round(3), edges]).astype(np.float32))
    plain, texts = plain_numbers(singles), as_text(singles)
    np.testing.assert_array_equal(plain.values, texts.cast(pa.float64()))
    assert plain.as_written().equals(texts)


@pytest.mark.parametrize("width", [3, 150])
def test_training_gets_the_same_numbers_however_each_block_was_stored(width, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 20 * width)
    expected = np.arange(40 * width).reshape(40, width) * 7.0 - 300
    expected[10:20] /= 4
    cells = np.array([[f"{value:g}" for value in row] for row in expected], object)
    cells[12, 0], cells[25, 1], cells[26, 2], cells[33, 2] = "1.50", "NA", "", "$9"
    expected[12, 0], expected[25, 1], expected[26, 2], expected[33, 2] = 1.5, np.nan, np.nan, 9
    content = "\n".join(map(",".join, cells))

    table = read(content, header=False)
    np.testing.assert_array_equal(np.column_stack(list(table.numbers.values())), expected)
    as_text = read(content, header=False, types={"column1": "text"})
    assert as_text.column("column1") == list(cells[:, 0])


def test_a_reading_overrules_what_looked_like_plain_numbers():
    table = read("a;b;c\n1.234;-999;0,5\n950;4;1\n", missing={"b": ["-999"]})
    np.testing.assert_array_equal(
        list(table.numbers.values()), [[1234, 950], [np.nan, 4], [0.5, 1]]
    )


def test_columns_laid_end_to_end_keep_their_own_shapes():
    cells = [["1.50", "x", "2.25"], [None], ["x", "7", "3.75", "x"]]
    columns = [pa.array(each, pa.string()) for each in cells]
    together = list(count_shapes(columns))
    assert together == [next(count_shapes([column])) for column in columns]
    assert together[0] == [("1.11", 2, 0, True), ("x", 1, 1, False)]
    assert together[2] == [("x", 2, 0, False), ("1", 1, 1, False), ("1.11", 1, 2, False)]
