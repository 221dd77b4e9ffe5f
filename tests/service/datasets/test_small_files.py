"""Files of a few kilobytes that stand for gigabytes, read under a cap on memory."""

import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import psutil
import pyarrow as pa
import pytest

from annealed.errors import ServiceError
from tests.service.datasets.reading import ingested
from tests.service.datasets.writing import as_ods, as_parquet, as_xlsx

pytestmark = pytest.mark.skipif(not psutil.LINUX, reason="only Linux enforces RLIMIT_DATA")

ROOM = 600 * 2**20
ROWS = 1000
LONG = pa.DictionaryArray.from_arrays([None] + [0] * (ROWS - 1), ["x" * 500_000])


def cap_memory():
    outcome(as_parquet(pa.table({"x": [1]})))
    resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + ROOM,) * 2)


def outcome(content):
    """The number of rows, or the code of the refusal."""
    try:
        with ingested(content) as (table, _):
            return table.row_count
    except ServiceError as error:
        return error.code


@pytest.fixture(scope="module")
def capped():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), cap_memory) as process:
        yield lambda content: process.submit(outcome, content).result()


def lists(lengths, items):
    return pa.ListArray.from_arrays(np.cumsum([0, *lengths]), items)


def far_cells(workbook):
    for sheet in workbook:
        sheet["Z1048576"] = 1


@pytest.mark.parametrize(
    ("cells", "is_categorical", "expected"),
    [
        (lambda: LONG, False, ROWS),
        (lambda: LONG, True, ROWS),
        (lambda: lists([0, *[1] * (ROWS - 1)], LONG[1:]), False, ROWS),
        (lambda: pa.MapArray.from_arrays(range(ROWS + 1), ["k"] * ROWS, LONG), False, ROWS),
        (lambda: lists([20_000_000], pa.nulls(20_000_000)), False, "too_many_columns"),
        (lambda: lists([0] * 20_000 + [30_000], pa.nulls(30_000)), False, "too_many_columns"),
    ],
    ids=[
        "repeated text",
        "repeated category",
        "text in lists",
        "text in maps",
        "long list",
        "one long list",
    ],
)
def test_parquet_is_decoded_a_little_at_a_time(capped, cells, is_categorical, expected):
    table = pa.table({"x": cells()})
    content = as_parquet(table, store_schema=is_categorical, compression="zstd")
    assert len(content) < 5000
    assert capped(content) == expected


@pytest.mark.parametrize("sheets", ["A", "ABC"])
def test_a_cell_far_from_its_table_is_refused(capped, sheets):
    content = as_xlsx(far_cells, **{name: [["x"], [1]] for name in sheets})
    assert capped(content) == "unpacked_too_large"


def test_a_cell_far_from_an_ods_table_is_refused(capped):
    gap = '<table:table-row table:number-rows-repeated="1048000"></table:table-row>'
    assert capped(as_ods([["x"], [1], gap, [None] * 25 + [1]])) == "unpacked_too_large"
