"""A batch's cells made ready to store: trimmed, within limits, and read if plain numbers."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from annealed.datasets.readers.base import cell_too_long
from annealed.settings import Settings
from annealed_engine.columns.bulk import as_text, holds_numbers
from annealed_engine.columns.inference.evidence import kind_of
from annealed_engine.columns.inference.survey import Map
from annealed_engine.columns.names import quote
from annealed_engine.columns.plain import PlainNumbers, plain_numbers
from annealed_engine.columns.shapes import text_buffers
from annealed_engine.columns.table import STRIP

Tidied: TypeAlias = tuple[pa.Array, PlainNumbers | None]

_FEW_ROWS = 4000
"""Up to here the fixed cost of each column outweighs that of its cells."""


def tidy(
    columns: Sequence[pa.Array], names: Sequence[str], first_row: int, each: Map, settings: Settings
) -> Iterator[Tidied]:
    def one(cells: pa.Array, name: str) -> Tidied:
        if holds_numbers(cells) and (plain := plain_numbers(cells)):
            return cells, plain
        texts = _trimmed(as_text(cells))
        if (row := _first_too_long(texts, settings)) is not None:
            raise cell_too_long(f"row {first_row + row + 1}, column {quote(name)},", settings)
        return texts, plain_numbers(texts)

    def strip(start: int) -> list[Tidied]:
        span = slice(start, start + STRIP)
        return _as_one_column(columns[span], settings) or list(map(one, columns[span], names[span]))

    if len(columns[0]) > _FEW_ROWS:
        return iter(each(one, columns, names))
    return chain.from_iterable(each(strip, range(0, len(columns), STRIP)))


def _as_one_column(columns: Sequence[pa.Array], settings: Settings) -> list[Tidied] | None:
    """Short columns that are all plain numbers, laid end to end to share the fixed costs."""
    firsts = (column[0].as_py() or "" for column in columns)
    if not all(isinstance(column, pa.StringArray) for column in columns) or any(
        kind_of(cell) in ("word", "date") for cell in firsts
    ):
        return None
    texts = _trimmed(pa.concat_arrays(columns))
    if _first_too_long(texts, settings) is not None or not (plain := plain_numbers(texts)):
        return None
    rows = len(columns[0])
    return [
        (texts.slice(start, rows), plain.part(start, rows)) for start in range(0, len(texts), rows)
    ]


def _trimmed(texts: pa.StringArray) -> pa.StringArray:
    """Without outer spaces, and with a null for each empty cell."""
    starts, content = text_buffers(texts)
    # Any space is a byte up to 32 or above 127, and columns of numbers seldom hold either.
    if len(content) and content.view(np.int8).min() <= ord(" "):
        texts = pc.utf8_trim_whitespace(texts)
        starts, _ = text_buffers(texts)
    is_filled = starts[1:] > starts[:-1]
    if len(texts) - np.count_nonzero(is_filled) > texts.null_count:
        return pc.if_else(pa.array(is_filled), texts, None)
    return texts


def _first_too_long(texts: pa.StringArray, settings: Settings) -> int | None:
    starts, _ = text_buffers(texts)
    if (starts[1:] - starts[:-1]).max(initial=0) <= settings.max_cell_length:
        return None
    row = pc.index(pc.greater(pc.utf8_length(texts), settings.max_cell_length), True).as_py()
    return None if row < 0 else int(row)
