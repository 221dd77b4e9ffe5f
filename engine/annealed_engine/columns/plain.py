"""Columns of numbers as programs write them, which can be read before their type is known."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from annealed_engine.columns.bulk import FEW_CELLS, as_arrow, as_text, cast_to_floats, holds_numbers
from annealed_engine.columns.reading import NO_QUANTITY
from annealed_engine.columns.shapes import null_unless, text_buffers
from annealed_engine.numerics.arrays import Doubles, Flags

DIGITS_OF_A_CODE = 16
"""A float would lose some of so many digits."""
_ZERO, _NINE, _MINUS, _POINT = b"09-."
_GAPS = pa.array([case(word) for word in NO_QUANTITY for case in (str.lower, str.upper)])
_DIGITS_OF_INT16 = 4
"""Any integer of so many digits fits."""
_WITHOUT_EXPONENT = 1e-5, 1e9
"""Between these sizes, Arrow writes a float with no exponent."""
_POWERS_OF_TEN = (10 ** np.arange(13, dtype=np.int64)).astype(np.float64)
"""Those whose product with a single is exact in a double."""
_SMALLEST_ROUNDED = 1e-4
"""The last of those powers gives it nine digits."""


class PlainNumbers(NamedTuple):
    values: NDArray[Any]
    """Integers, or floats with NaN where a cell is missing."""
    spellings: pa.StringArray | None = None
    """The text of at least those cells, such as 1.50 or NA, that their value cannot give back."""
    is_bare: bool = False
    """Whether the cells say nothing of decimal marks or codes, so that the values tell all."""

    def as_written(self) -> pa.StringArray:
        texts = as_text(as_arrow(self.values))
        return texts if self.spellings is None else pc.coalesce(self.spellings, texts)


def plain_numbers(cells: pa.Array) -> PlainNumbers | None:
    """The numbers, unless some cell needs the rules of a reading. Text must be trimmed."""
    if holds_numbers(cells):
        return _of_numbers(cells.to_numpy(zero_copy_only=False))
    with suppress(pa.ArrowInvalid):
        return _of_texts(cells)
    return None


def _of_numbers(values: NDArray[Any]) -> PlainNumbers | None:
    bound = 10.0 ** (DIGITS_OF_A_CODE - 1)
    if values.itemsize > 2 and ((values >= bound) | (values <= -bound)).any():
        return None
    if values.dtype == np.float32:
        return PlainNumbers(_by_shortest_digits(values))
    return PlainNumbers(values, is_bare=True)


def _by_shortest_digits(singles: NDArray[np.float32]) -> Doubles:
    """What each is worth once written out: 0.1, and not the 0.10000000149 that it widens to."""
    widened = singles.astype(np.float64)
    sizes, values = np.abs(widened), widened
    exponents = np.floor(np.log10(np.fmin(np.fmax(sizes, _SMALLEST_ROUNDED), 1e8))).astype(np.intp)
    # Nine digits always give a single back, and six find any shorter spelling too.
    for digits in 9, 8, 7, 6:
        scales = _POWERS_OF_TEN.take(digits - 1 - exponents, mode="clip")
        rounded = np.rint(widened * scales) / scales
        values = np.where(rounded.astype(np.float32) == singles, rounded, values)
    if len(tiny := np.flatnonzero((sizes < _SMALLEST_ROUNDED) & (sizes > 0))):
        values[tiny] = cast_to_floats(pa.array(singles[tiny]).cast(pa.string()))
    return values + 0.0  # -0 is written as 0


def _of_texts(texts: pa.StringArray) -> PlainNumbers | None:
    starts, content = text_buffers(texts)
    if not len(content):
        return None
    lengths = starts[1:] - starts[:-1]
    has_letters = content.max() > _NINE
    if not has_letters and _are_bare_integers(starts, lengths, content):
        kind = pa.int16() if lengths.max() <= _DIGITS_OF_INT16 else pa.int64()
        return PlainNumbers(texts.cast(kind).to_numpy(zero_copy_only=False), is_bare=True)
    if has_letters:
        cast_to_floats(_without_gaps(texts[:FEW_CELLS]))
    present = _without_gaps(texts) if has_letters else texts
    values = cast_to_floats(present)
    if np.count_nonzero(np.isfinite(values)) < len(present) - present.null_count:
        return None
    is_odd = ~_spell_themselves(values, starts, content) & (lengths > 0)
    if has_letters:
        is_odd[starts.searchsorted(np.flatnonzero(content > _NINE), "right") - 1] = True
    odd = np.count_nonzero(is_odd)
    if odd > len(texts) / 2:
        return PlainNumbers(values, texts)
    return PlainNumbers(values, null_unless(is_odd, texts) if odd else None)


def _are_bare_integers(
    starts: NDArray[np.int32], lengths: NDArray[np.int32], content: NDArray[np.uint8]
) -> bool:
    """Whether there are only digits after any minus sign, and no cell may be a code like 007."""
    firsts = starts[:-1]
    if marks := np.count_nonzero(content < _ZERO):
        if marks != np.count_nonzero(content == _MINUS):
            return False
        firsts = firsts + (content.take(firsts, mode="clip") == _MINUS)
    has_leading_zero = (content.take(firsts, mode="clip") == _ZERO) & (lengths > 1)
    return bool(lengths.max() < DIGITS_OF_A_CODE and not has_leading_zero.any())


def _spell_themselves(
    values: Doubles, starts: NDArray[np.int32], content: NDArray[np.uint8]
) -> Flags:
    """Which cells their float gives back: up to 15 digits, with no plus sign or idle zero."""
    sizes = np.abs(values)
    firsts = starts[:-1] + (values < 0)
    first, last = content.take(firsts, mode="clip"), content.take(starts[1:] - 1, mode="clip")
    opens_well = (first > _ZERO) | (
        (first == _ZERO) & (content.take(firsts + 1, mode="clip") == _POINT)
    )
    lengths = starts[1:] - firsts
    smallest, largest = _WITHOUT_EXPONENT
    is_usual = (sizes >= smallest) & (sizes < largest) & (lengths < DIGITS_OF_A_CODE)
    flags: Flags = (is_usual & opens_well & (last > _ZERO)) | ((lengths == 1) & (first >= _ZERO))
    return flags


def _without_gaps(texts: pa.StringArray) -> pa.StringArray:
    is_gap = pc.is_in(texts, _GAPS)
    return pc.if_else(is_gap, None, texts) if is_gap.true_count else texts
