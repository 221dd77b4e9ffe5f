"""Whole columns at once, in Arrow.

Nothing here decides what a cell means. Cells go to the rules for one cell, once for each distinct
value, unless those rules have shown on the cells' shape that array code gives the same answer.
"""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from annealed_engine.columns.cells import (
    EXACT_INTEGERS,
    Cells,
    cell_text,
    is_numbers,
    read_quantity,
)
from annealed_engine.columns.dates import count_to_seconds, layout_of
from annealed_engine.columns.numbers import missing_numbers, read_number
from annealed_engine.columns.reading import Column, Reading
from annealed_engine.columns.shapes import distinct, group_by_shape, shapes_of, text_buffers
from annealed_engine.numerics.arrays import Doubles, Flags, Indices

_PLAIN_CHARACTERS = "01.,-+eE"
FEW_CELLS = 16
"""So few cells do not repay the fixed cost of array code."""
_PROBE_ABOVE_CELLS = 1000
"""Among fewer cells, a cast that fails wastes less than a probe of every cast would."""
_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_TO_FLOATS = pc.CastOptions.unsafe(pa.float64())


def as_arrow(cells: Cells) -> pa.Array:
    """The cells as one array of integers, floats or text. Raises `TypeError` if they nest."""
    if isinstance(cells, (pa.StringArray, pa.IntegerArray, pa.DoubleArray)):
        return cells
    if not isinstance(cells, pa.Array | pa.ChunkedArray):
        if isinstance(cells, list | tuple) and bool in set(map(type, cells)):
            cells = list(map(cell_text, cells))
        try:
            cells = pa.array(cells, from_pandas=True)
        except (pa.ArrowException, OverflowError):
            cells = pa.array(map(cell_text, cells), pa.string())
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_float16(cells.type):
        cells = cells.cast(pa.float32())
    if pa.types.is_duration(cells.type):
        # In seconds, since one frame may count in microseconds and the next in nanoseconds.
        cells = pc.divide(
            cells.cast(pa.int64()).cast(options=_TO_FLOATS), _PER_SECOND[cells.type.unit]
        )
    return cells if holds_numbers(cells) else as_text(cells)


def holds_numbers(cells: pa.Array) -> bool:
    return isinstance(cells, (pa.IntegerArray, pa.FloatingPointArray))


def holds_fractions(cells: Cells) -> bool:
    """Whether some cells may be true fractions, whose point needs no reading once written out."""
    if hasattr(cells, "type"):
        return bool(pa.types.is_floating(cells.type) or pa.types.is_decimal(cells.type))
    if is_numbers(cells):
        return True
    has_floats = any(issubclass(kind, float) for kind in set(map(type, cells)))
    return has_floats and any(isinstance(cell, float) and cell % 1 > 0 for cell in cells)


def as_text(cells: pa.Array) -> pa.StringArray:
    if pa.types.is_string(cells.type):
        return cells
    if pa.types.is_nested(cells.type):
        raise TypeError("a list or an object is not a single value")
    if cells.type == pa.time64("ns"):
        cells = cells.cast(pa.time64("us"), safe=False)
    zone = getattr(cells.type, "tz", None)
    if zone not in (None, "UTC"):
        cells = cells.cast(pa.timestamp("us", zone), safe=False)
    if pa.types.is_time(cells.type) or cells.type == pa.uuid() or zone not in (None, "UTC"):
        return pa.array([cell_text(cell) or None for cell in cells.to_pylist()], pa.string())
    if zone:
        naive = cells.cast(pa.timestamp(cells.type.unit)).cast(pa.string())
        return pc.binary_join_element_wise(naive, "Z", "")
    if pa.types.is_floating(cells.type):
        # Arrow would write a whole number of eleven digits with an exponent.
        whole = pc.and_(pc.equal(pc.floor(cells), cells), pc.less(pc.abs(cells), EXACT_INTEGERS))
        integers = pc.if_else(whole, cells, None).cast(pa.int64(), safe=False).cast(pa.string())
        return pc.coalesce(integers, pc.if_else(pc.is_nan(cells), None, cells).cast(pa.string()))
    return cells.cast(pa.string())


def read_quantities(cells: Cells, column: Column) -> Doubles:
    if is_numbers(cells) and column.takes_numbers:
        return np.asarray(cells, np.float64)
    array = as_arrow(cells)
    if isinstance(getattr(cells, "type", None), pa.Decimal128Type):
        array = pa.array(cast_to_floats(array), from_pandas=True)
    values: Doubles
    if epoch := column.reading.epoch:
        values = count_to_seconds(_plain_numbers(as_text(array), column.reading), epoch)
    elif column.type == "datetime":
        values = _dates_by_layout(as_text(array), column.reading)
    elif holds_numbers(array):
        values = cast_to_floats(array)
    else:
        values = _plain_numbers(array, column.reading)
    if column.reading.missing:
        is_missing = declared_missing(pc.utf8_trim_whitespace(as_text(array)), column.reading)
        if column.type == "numeric":
            is_missing |= np.isin(values, missing_numbers(column.reading))
        values = np.where(is_missing, np.nan, values)
    # What array code found unreadable is so, unless it may be a stray word or is no count.
    rest = np.flatnonzero(
        ~np.isfinite(values) if epoch or column.reading.stray else np.isnan(values)
    )
    if len(rest) > array.null_count or epoch:
        others, codes = distinct(array.take(rest))
        values = np.array(values)
        values[rest] = np.array([read_quantity(cell, column) for cell in others])[codes]
    return values


def declared_missing(texts: pa.StringArray, reading: Reading) -> Flags:
    """Which of the trimmed cells are among the reading's own words for a missing value."""
    found = pc.is_in(pc.utf8_lower(texts), pa.array(reading.missing_words, pa.string()))
    return np.asarray(found)


def cast_to_floats(cells: pa.Array) -> Doubles:
    """By Arrow's own parser. It is slow to raise `ArrowInvalid`, so a few cells go first."""
    if not holds_numbers(cells) and len(cells) > _PROBE_ABOVE_CELLS:
        cast_to_floats(cells[:FEW_CELLS])
    floats = pc.call_function("cast", [cells], _TO_FLOATS)
    values: Doubles = floats.to_numpy(zero_copy_only=False)
    return values


def _plain_numbers(texts: pa.StringArray, reading: Reading) -> Doubles:
    """The cells that need no more than Arrow's own parser; the others are NaN."""
    pointed = _commas_to_points(texts) if reading.decimal == "," else texts
    if not reading.grouped and (reading.decimal == "." or ord(".") not in text_buffers(texts)[1]):
        with suppress(pa.ArrowInvalid):
            return cast_to_floats(pointed)
    shapes, codes = distinct(shapes_of(texts))
    plain = np.array([_is_plain(shape, reading) for shape in shapes], np.bool_)[codes]
    values = np.full(len(texts), np.nan)
    values[plain] = cast_to_floats(pointed.filter(plain))
    return values


def _is_plain(shape: str, reading: Reading) -> bool:
    try:
        plainly = float(shape.replace(reading.decimal, "."))
    except ValueError:
        return False
    return not shape.strip(_PLAIN_CHARACTERS) and read_number(shape, reading) == plainly


def _commas_to_points(texts: pa.StringArray) -> pa.StringArray:
    validity, offsets, data = texts.buffers()
    content = pa.py_buffer(bytes(data or b"").replace(b",", b"."))
    return pa.Array.from_buffers(
        pa.string(), len(texts), [validity, offsets, content], offset=texts.offset
    )


def _dates_by_layout(texts: pa.StringArray, reading: Reading) -> Doubles:
    """The cells that share a layout with enough others to repay array code; the rest are NaN."""
    values = np.full(len(texts), np.nan)
    starts, content = text_buffers(texts)
    for shape, rows in group_by_shape(texts):
        if len(rows) > FEW_CELLS and shape.isascii() and (layout := layout_of(shape)):
            digits = partial(_digits, content, starts[rows].astype(np.intp))
            values[rows] = layout.seconds(digits, reading)
    return values


def _digits(content: Any, starts: Indices, start: int, stop: int) -> Any:
    number = np.zeros(len(starts), np.int64)
    for position in range(start, stop):
        number = number * 10 + (content[position:].take(starts) - ord("0"))
    return number
