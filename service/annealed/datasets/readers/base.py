"""What every reader gives: a table's cells, in batches."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import length_hint
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from annealed.errors import Invalid
from annealed.settings import MEBIBYTE
from annealed_engine.columns.bulk import as_arrow, as_text, holds_fractions, holds_numbers
from annealed_engine.columns.cells import Cells
from annealed_engine.columns.names import quote, tidy_name
from annealed_engine.columns.reading import ColumnType
from annealed_engine.errors import Notice
from annealed_engine.numerics.arrays import Sparse

_T = TypeVar("_T")
Row: TypeAlias = Sequence[str]
"""One row of a file, as its cells of text."""

WITH_FRACTIONS = pa.large_string()
"""The type of text among which true fractions were written out, whose point is beyond doubt."""
_BATCH_CELLS = 500_000
"""A batch becomes a stored row group, which is the least that a reader must fetch."""
_FEWEST_BATCH_ROWS = 300
"""For wide tables, since each column of a batch has a fixed cost."""
_BATCH_CHARACTERS = 16 * MEBIBYTE
"""Bounds the memory of a batch of long texts, which a count of rows would not."""


class Batch(NamedTuple):
    columns: list[pa.Array]
    """Text, or numbers where the file holds them as such."""
    sparse: tuple[pa.ListArray, pa.ListArray] | None = None
    """Each row's column numbers, and its values there."""


@dataclass
class RawTable:
    """A table split into cells, none of which has been interpreted."""

    header: Row
    """A name for each column, which is empty where the file gives none."""
    batches: Iterable[Batch]
    read_as: dict[str, Any] = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)
    """Like `read_as`, complete only once the batches have been read."""
    blank_rows: list[int] = field(default_factory=list)
    """For each row that was skipped as blank or a subtotal, how many were kept before it."""
    types: dict[int, ColumnType] = field(default_factory=dict)
    """The types that the file itself declares, by position."""
    conventions: dict[str, Any] = field(default_factory=dict)
    """The options `decimal`, `date_order` and `missing`, where the source knows better."""
    readings: dict[int, dict[str, Any]] = field(default_factory=dict)
    """By position, fields of a `Reading` that the cells no longer show, and a model should have."""
    cases: list[NDArray[np.uint64]] = field(default_factory=list)
    """The `cases` of the rows, in chunks, if some are from a prediction log."""


def sparse_lists(block: Sparse, start: int) -> tuple[pa.ListArray, pa.ListArray]:
    """A block whose first column has the number `start`, as `Batch.sparse`."""
    offsets = block.indptr.astype(np.int32)
    numbers = (block.indices + start).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, numbers), pa.ListArray.from_arrays(offsets, block.data)


def batch_rows(width: int) -> int:
    return max(_BATCH_CELLS // max(width, 1), _FEWEST_BATCH_ROWS)


def widening(width: int) -> int:
    """How many times more bytes a batch takes, since each of its columns has a fixed cost."""
    return min(1 + width // 500, 3)


def is_full_batch(rows: int, width: int, characters: int) -> bool:
    return rows >= batch_rows(width) or characters >= _BATCH_CHARACTERS


def count_characters(cells: Iterable[object]) -> int:
    return sum(map(length_hint, cells))


def grouped(
    items: Iterable[_T], size_of: Callable[[_T], int], is_full: Callable[[list[_T], int], bool]
) -> Iterator[list[_T]]:
    """The items in order, in groups that each end once `is_full` says so of them and their size."""
    group, size = [], 0
    for item in items:
        group.append(item)
        size += size_of(item)
        if is_full(group, size):
            yield group
            group, size = [], 0
    if group:
        yield group


def _texts(cells: list[str]) -> pa.StringArray:
    return pa.array(cells, pa.string())


def in_batches(
    rows: Iterable[Sequence[Any]], as_column: Callable[[list[Any]], pa.Array] = _texts
) -> Iterator[Batch]:
    """Turn rows of equal length into columns."""
    # Not by `grouped`: holding each row's own list makes an upload a tenth slower.
    cells: list[Any] = []
    count = characters = width = 0

    def batch() -> Batch:
        return Batch([as_column(cells[column::width]) for column in range(width)])

    for row in rows:
        cells += row
        count, width = count + 1, len(row)
        characters += count_characters(row)
        if is_full_batch(count, width, characters):
            yield batch()
            cells, count, characters = [], 0, 0
    if cells:
        yield batch()


def rows_equal_to(wanted: Row, columns: Sequence[pa.Array]) -> np.ndarray:
    rows = np.arange(len(columns[0]))
    for name, column in zip(wanted, columns, strict=True):
        cells = as_text(column if len(rows) == len(column) else column.take(rows))
        cells = pc.utf8_trim_whitespace(cells).fill_null("")
        rows = rows[pc.equal(cells, name).to_numpy(zero_copy_only=False)]
        if not len(rows):
            break
    return rows


def filled(row: Row) -> int:
    return sum(1 for cell in row if cell.strip())


def shown(row: Row) -> str:
    return ", ".join(filter(None, row))


def as_cells(values: Cells, name: str = "") -> pa.Array:
    try:
        cells = as_arrow(values)
    except (pa.ArrowException, TypeError):
        kind = getattr(values, "type", "values")
        detail = (
            f"Column {quote(name)} holds {kind}, which cannot be read as numbers, text or dates."
        )
        raise Invalid("unsupported_column", detail) from None
    is_mixed = not holds_numbers(cells) and holds_fractions(values)
    return cells.cast(WITH_FRACTIONS) if is_mixed else cells


def column_names(header: Row) -> list[str]:
    """Distinct, tidy names: `column3` where there is none, and `x_2` for a second `x`."""
    tidied = list(map(tidy_name, header))
    taken = set(tidied)
    names: dict[str, None] = {}
    copies: dict[str, int] = {}
    for position, given in enumerate(tidied, 1):
        name = stem = given or f"column{position}"
        while name in names or (name != given and name in taken):
            copies[stem] = copies.get(stem, 1) + 1
            name = f"{stem}_{copies[stem]}"
        names[name] = None
    return list(names)
