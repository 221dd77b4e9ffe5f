"""A batch's Parquet file, streamed as it is or as CSV."""

from collections.abc import Iterator
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from annealed.settings import MEBIBYTE
from annealed.spreadsheets import FORMULA, NUMBER

CSV_BLOCK_CELLS = 200_000
"""Converted at a time, so that a download holds a few megabytes however large it is."""


def as_parquet(file: BinaryIO) -> Iterator[bytes]:
    with file:
        while chunk := file.read(MEBIBYTE):
            yield chunk


def as_csv(file: BinaryIO) -> Iterator[bytes]:
    with file:
        parquet = pq.ParquetFile(file, pre_buffer=False)
        names = defuse(pa.array(parquet.schema_arrow.names)).to_pylist()
        blocks = parquet.iter_batches(CSV_BLOCK_CELLS // len(names) + 1, use_threads=False)
        for number, block in enumerate(blocks):
            columns = [defuse(each) if each.type == pa.string() else each for each in block.columns]
            sink = pa.BufferOutputStream()
            options = csv.WriteOptions(include_header=number == 0)
            csv.write_csv(pa.record_batch(columns, names=names), sink, options)
            yield sink.getvalue().to_pybytes()


def defuse(texts: pa.StringArray) -> pa.StringArray:
    """The texts, with an apostrophe before any that a spreadsheet would run as a formula."""
    is_formula = pc.match_substring_regex(texts, FORMULA)
    if not pc.any(is_formula).as_py():
        return texts
    is_formula = pc.and_not(is_formula, pc.match_substring_regex(texts, NUMBER))
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", texts, ""), texts)
