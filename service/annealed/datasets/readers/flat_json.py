"""Flat JSON objects, a block at a time by Arrow.

Python's `json` defines how a file is read, and names the line of any fault. Arrow is several times
faster, so it gets those files on which the two cannot differ.
"""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from annealed.datasets.threads import THREADS, read_ahead
from annealed.settings import MEBIBYTE
from annealed_engine.columns.cells import EXACT_INTEGERS

BLOCK_CHARACTERS = 4 * MEBIBYTE
"""Parsed at a time: enough to repay each column's fixed cost, in little memory."""
_TYPES = {int: pa.float64(), float: pa.float64(), bool: pa.bool_(), str: pa.string()}
_BETWEEN_ITEMS = re.compile(r"\}\s*,\s*\{")
_LAST_OF_A_LIST = re.compile(r"(?s).*\}\s*,")
_BARE_NULL = re.compile(r"(?:^|\})\s*null")


class NotFlat(Exception):
    """The file is nested, irregular or faulty, and must be read value by value."""


def flat_batches(file: IO[str], head: Sequence[Any], *, is_list: bool) -> Iterator[pa.RecordBatch]:
    """The file's rows in batches. The keys and types of its `head` must do for all the rest."""
    parse = partial(_parse_items if is_list else _parse, row=_row_type(head))
    file.seek(0)
    lines = iter(lambda: file.read(BLOCK_CHARACTERS) + file.readline(BLOCK_CHARACTERS), "")
    with ThreadPoolExecutor(THREADS) as threads:
        blocks = _items_of_list(file) if is_list else lines
        for parsing in read_ahead(threads.submit(parse, block) for block in blocks):
            yield parsing.result()


def _row_type(head: Sequence[Any]) -> pa.Schema:
    if not all(isinstance(record, dict) for record in head):
        raise NotFlat
    kinds: dict[str, type] = {}
    for record in head:
        for key, value in record.items():
            if value is not None or key not in kinds:
                kinds[key] = str if value is None else type(value)
    try:
        return pa.schema({key: _TYPES[kind] for key, kind in kinds.items()})
    except (KeyError, UnicodeEncodeError):
        raise NotFlat from None


def _items_of_list(file: IO[str]) -> Iterator[str]:
    """The text of the list's items in blocks, each cut at its last `},`."""
    held = file.read(BLOCK_CHARACTERS).lstrip().removeprefix("[")
    while more := file.read(BLOCK_CHARACTERS):
        if not (items := _LAST_OF_A_LIST.match(held)):
            raise NotFlat
        yield held[: items.end() - 1]
        held = held[items.end() :] + more
    if not (held := held.rstrip()).endswith("]"):
        raise NotFlat
    yield held[:-1]


def _parse_items(items: str, row: pa.Schema) -> pa.RecordBatch:
    # A line break that lands inside a string fails to parse, as does a cut there.
    lines, commas = _BETWEEN_ITEMS.subn("}\n{", items)
    if len(batch := _parse(lines, row)) != commas + 1:
        raise NotFlat
    return batch


def _parse(lines: str, row: pa.Schema) -> pa.RecordBatch:
    # Every key takes room in every row, even where the rows leave most of them out.
    if lines.count("{") * len(row) > len(lines):
        raise NotFlat
    content = lines.encode()
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(content),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(content) + 1),
            pyarrow.json.ParseOptions(
                explicit_schema=row,
                newlines_in_values=True,
                unexpected_field_behavior="error",
            ),
        )
        table.validate(full=True)
    except pa.ArrowException:
        raise NotFlat from None
    if not len(table) or any(map(_is_inexact, table.columns)):
        raise NotFlat
    # Before version 27, Arrow reads a bare `null` as a row of nulls.
    if all(column.null_count for column in table.columns) and _BARE_NULL.search(lines):
        raise NotFlat
    return table.combine_chunks().to_batches()[0]


def _is_inexact(column: pa.ChunkedArray) -> bool:
    is_numbers = pa.types.is_floating(column.type)
    return is_numbers and (pc.max(pc.abs(column)).as_py() or 0) >= EXACT_INTEGERS
