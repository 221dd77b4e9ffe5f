"""A batch's Parquet file, streamed as it is or as CSV."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter
from typing import BinaryIO

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from annealed.settings import MEBIBYTE
from annealed.spreadsheets import FORMULA, NUMBER

CSV_BLOCK_CELLS = 200_000
FEWEST_BLOCK_ROWS = 256


def as_parquet(file: BinaryIO) -> Iterator[bytes]:
    with file:
        while chunk := file.read(MEBIBYTE):
            yield chunk


def as_csv(file: BinaryIO) -> Iterator[bytes]:
    """Arrow's own writer would take five times as long over the probabilities as orjson does."""
    with file:
        parquet = pq.ParquetFile(file, pre_buffer=False)
        names = _quoted(pa.array(parquet.schema_arrow.names)).to_pylist()
        yield f"{','.join(names)}\n".encode()
        block_rows = max(CSV_BLOCK_CELLS // len(names), FEWEST_BLOCK_ROWS)
        for block in parquet.iter_batches(block_rows, use_threads=False):
            cells: list[pa.Array] = []
            for kind, group in groupby(block.columns, attrgetter("type")):
                columns = list(group)
                cells += map(_quoted, columns) if kind == pa.string() else [_numbers(columns)]
            lines = pc.binary_join_element_wise(*cells, ",", null_handling="replace")
            yield "\n".join([*lines.to_pylist(), ""]).encode()


def _quoted(texts: pa.StringArray) -> pa.StringArray:
    return pc.binary_join_element_wise('"', pc.replace_substring(defuse(texts), '"', '""'), '"', "")


def _numbers(columns: Iterable[pa.Array]) -> pa.StringArray:
    """For each row, its cells of all these columns with commas between."""
    matrix = np.column_stack([column.to_numpy(zero_copy_only=False) for column in columns])
    text = orjson.dumps(matrix, option=orjson.OPT_SERIALIZE_NUMPY)
    return pa.array(text[2:-2].replace(b"null", b"").split(b"],["), pa.string())


def defuse(texts: pa.StringArray) -> pa.StringArray:
    """An apostrophe keeps a spreadsheet from running text as a formula. A number needs none."""
    is_formula = pc.match_substring_regex(texts, FORMULA)
    if not pc.any(is_formula).as_py():
        return texts
    is_formula = pc.and_not(is_formula, pc.match_substring_regex(texts, NUMBER))
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", texts, ""), texts)
