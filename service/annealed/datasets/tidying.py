"""A batch's cells made ready to store: trimmed, within limits, and read if plain numbers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from annealed.datasets.readers.refusals import cell_too_long
from annealed.settings import Settings
from annealed_engine.columns.bulk import as_text, holds_numbers
from annealed_engine.columns.cells import Cells
from annealed_engine.columns.inference.evidence import kind_of
from annealed_engine.columns.names import quote
from annealed_engine.columns.plain import plain_numbers
from annealed_engine.columns.shapes import null_unless, text_buffers

FEW_ROWS = 4000
"""Up to here the fixed cost of each column outweighs that of its cells."""


class Strip(NamedTuple):
    """Neighbouring columns of a batch."""

    cells: list[Cells]
    """What the survey must see of each: its cells, or its numbers if they tell all."""
    texts: list[pa.StringArray | None]
    """The text of each, where the matrix does not give it back."""
    indices: Sequence[int]
    """Of the columns that are plain numbers."""
    matrix: NDArray[Any]
    """Those numbers, with shape (rows, indices)."""


def tidy(
    columns: Sequence[pa.Array], names: Sequence[str], first_row: int, settings: Settings
) -> Strip:
    """A strip of a batch, above which lie `first_row` rows."""
    if strip := _as_one_column(columns, settings):
        return strip
    cells, texts, vectors = [], [], {}
    for index, (column, name) in enumerate(zip(columns, names, strict=True)):
        if not (plain := holds_numbers(column) and plain_numbers(column)):
            column = _trimmed(as_text(column))
            if (row := _first_too_long(column, settings)) is not None:
                raise cell_too_long(f"row {first_row + row + 1}, column {quote(name)},", settings)
            plain = plain_numbers(column)
        cells.append(plain.values if plain and plain.is_bare else column)
        texts.append(plain.spellings if plain else column)
        if plain:
            vectors[index] = plain.values
    return Strip(cells, texts, list(vectors), _by_rows(np.array(list(vectors.values()))))


def _as_one_column(columns: Sequence[pa.Array], settings: Settings) -> Strip | None:
    """Short columns that are all plain numbers, laid end to end to share the fixed costs."""
    rows = len(columns[0])
    if rows > FEW_ROWS or len(set(map(type, columns))) > 1:
        return None
    if holds_numbers(columns[0]):
        joined = pa.concat_arrays(columns)
    elif isinstance(columns[0], pa.StringArray) and not any(map(_opens_with_word, columns)):
        joined = _trimmed(pa.concat_arrays(columns))
        if _first_too_long(joined, settings) is not None:
            return None
    else:
        return None
    if not (plain := plain_numbers(joined)):
        return None
    values = plain.values.reshape(-1, rows)

    def parts(whole: pa.Array) -> list[pa.Array]:
        return [whole.slice(start, rows) for start in range(0, len(whole), rows)]

    return Strip(
        list(values) if plain.is_bare else parts(joined),
        [None] * len(columns) if plain.spellings is None else parts(plain.spellings),
        range(len(columns)),
        _by_rows(values),
    )


def _opens_with_word(texts: pa.StringArray) -> bool:
    return kind_of(texts[0].as_py() or "") in ("word", "date")


def _by_rows(columns: NDArray[Any]) -> NDArray[Any]:
    """The transpose, in the narrowest type that holds it."""
    if columns.dtype.kind != "f":
        lowest, highest = int(columns.min()), int(columns.max())
        farthest = highest if lowest >= 0 else min(lowest, -highest - 1)
        columns = columns.astype(np.min_scalar_type(farthest), copy=False)
    return np.ascontiguousarray(columns.T)


def _trimmed(texts: pa.StringArray) -> pa.StringArray:
    """Without outer spaces, and with a null for each empty cell."""
    starts, content = text_buffers(texts)
    # Any space is a byte up to 32 or above 127, and columns of numbers seldom hold either.
    if len(content) and content.view(np.int8).min() <= ord(" "):
        texts = pc.utf8_trim_whitespace(texts)
        starts, _ = text_buffers(texts)
    is_filled = starts[1:] > starts[:-1]
    if len(texts) - np.count_nonzero(is_filled) > texts.null_count:
        return null_unless(is_filled, texts)
    return texts


def _first_too_long(texts: pa.StringArray, settings: Settings) -> int | None:
    starts, _ = text_buffers(texts)
    if (starts[1:] - starts[:-1]).max(initial=0) <= settings.max_cell_length:
        return None
    row = pc.index(pc.greater(pc.utf8_length(texts), settings.max_cell_length), True).as_py()
    return None if row < 0 else int(row)
