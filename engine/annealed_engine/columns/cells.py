"""What one cell means. Files and requests both come down to these functions."""

import math
import re
from collections.abc import Iterable
from datetime import date, time
from decimal import Decimal
from typing import Any, TypeAlias
from uuid import UUID

import numpy as np

from annealed_engine.columns.dates import read_date
from annealed_engine.columns.numbers import NUMERAL_CHARACTERS, missing_numbers, read_number, spell
from annealed_engine.columns.reading import UNREADABLE, Column, Reading
from annealed_engine.columns.values import MISSING, Strings, fold, loosen
from annealed_engine.numerics.arrays import Indices

Cells: TypeAlias = Any
"""A column as it arrived: a sequence of plain values, a NumPy array or an Arrow array."""

_FRACTION = re.compile(r"(-?(?:0|[1-9][0-9]*))\.([0-9]*)")
_TINY_OR_HUGE = re.compile(r"-?(?:[1-9](?:\.[0-9]+)?e[-+][0-9]{1,3}|0\.0000[0-9]+)")
"""Floats that programs spell differently: Python's 1e-05 is Arrow's 0.00001."""
_NESTED = frozenset({dict, list, tuple})
_REMEMBERED = 100
"""So many categories of a column, each of fewer characters, are read only once."""
EXACT_INTEGERS = 2.0**53
"""A float holds every integer up to this."""


def cell_text(cell: object) -> str:
    """The trimmed text that a file would hold for this value; empty if it is missing."""
    if isinstance(cell, str):
        return cell.strip()
    if cell is None:
        return ""
    if isinstance(cell, bool | np.bool_):
        return "true" if cell else "false"
    if isinstance(cell, float | np.floating):
        if cell.is_integer() and math.fabs(cell) <= EXACT_INTEGERS:
            return str(int(cell))
        return "" if math.isnan(cell) else str(cell)
    if isinstance(cell, int | np.integer | Decimal | UUID):
        return str(cell)
    if isinstance(cell, date | time):
        return "" if cell != cell else cell.isoformat()
    raise TypeError(f"a {type(cell).__name__} is not a single value")


def any_nested(cells: Iterable[object]) -> bool:
    return not _NESTED.isdisjoint(map(type, cells))


def flatten(record: dict[str, Any], depth: int) -> dict[str, Any]:
    """Give nested values columns of their own, such as `address.city` and `readings.0`.

    Raises `RecursionError` past `depth` levels, and `KeyError` if two values get one name.
    """
    if not any_nested(record.values()):
        return record
    if depth <= 1:
        raise RecursionError
    flat: dict[str, Any] = {}
    for key, value in record.items():
        entries = {key: value}
        if type(value) in _NESTED:
            inner = value.items() if isinstance(value, dict) else enumerate(value)
            entries = flatten({f"{key}.{name}": cell for name, cell in inner}, depth - 1)
        if clash := entries.keys() & flat.keys():
            raise KeyError(clash.pop())
        flat |= entries
    return flat


def is_number(cell: object) -> bool:
    """Whether it is a JSON number that a float can hold, and so needs no reading."""
    return type(cell) is float or (type(cell) is int and cell.bit_length() < 1000)


def is_numbers(cells: Cells) -> bool:
    return isinstance(cells, np.ndarray) and cells.dtype.kind in "fiu"


def read_quantity(cell: object, column: Column) -> float:
    try:
        if type(cell) is str and column.takes_numerals and not cell.strip(NUMERAL_CHARACTERS):
            return float(cell or "nan")
    except ValueError:
        pass
    try:
        text = cell_text(cell)
    except TypeError:
        return UNREADABLE
    if column.type == "datetime":
        return read_date(text, column.reading)
    reading = column.reading
    if isinstance(cell, float | np.floating | Decimal) and not reading.is_missing(text, "numeric"):
        number = float(text)
    else:
        number = read_number(text, reading)
    return math.nan if reading.missing and number in missing_numbers(reading) else number


def read_label(text: str, reading: Reading) -> str:
    """A label as written, except that `1.0` is `1`; empty if it is missing."""
    if reading.is_missing(text, "categorical"):
        return ""
    if reading.grouped or (reading.decimal == "," and "," in text):
        spelling = spell(text)
        if spelling and not spelling.is_limit and math.isfinite(n := read_number(text, reading)):
            return cell_text(n)
    if "." in text and (match := _FRACTION.fullmatch(text)) and not match[2].strip("0"):
        if match[1] in reading.missing_words:
            return ""
        return text if reading.keeps_zeros and len(match[2]) > 1 else match[1]
    return text


def read_category(text: str, reading: Reading) -> str:
    """Like a label, but `1.50` must also meet the JSON number 1.5, and `TRUE` a boolean.

    Given training's spellings, `3` also meets `03`, unless another category claims it too.
    """
    text = read_label(text, reading)
    if _TINY_OR_HUGE.fullmatch(text) and Decimal(usual := cell_text(float(text))) == Decimal(text):
        text = usual
    elif text.endswith("0") and not reading.keeps_zeros and _FRACTION.fullmatch(text):
        text = text.rstrip("0")
    elif text in ("True", "TRUE", "False", "FALSE"):
        text = text.lower()
    if reading.spellings is None:
        return text
    if claims := reading.claims.get(loose := loosen(text)):
        return claims[0] if len(claims) == 1 else text
    return loose if reading.keeps_case or loose != fold(text) else text


def read_level(text: str, reading: Reading, *, is_text: bool) -> str:
    """The text or the category that a trimmed cell holds; empty if it is missing."""
    if is_text:
        return "" if reading.is_missing(text, "text") else text
    level = reading.read_before.get(text)
    if level is None:
        level = read_category(text, reading)
        if len(reading.read_before) < _REMEMBERED and len(text) < _REMEMBERED:
            reading.read_before[text] = level
    return level


class Levels:
    """Numbers the distinct values of a categorical or text column in order of appearance."""

    def __init__(self, column: Column) -> None:
        self._is_text, self._keeps_case = column.type == "text", column.reading.keeps_case
        self._codes: dict[str, int] = {}
        self._by_spelling: dict[str, int] = {}
        self._levels: list[str] = []

    def code(self, cell: object, reading: Reading) -> int:
        """Every cell of the column must come with the same `reading`."""
        text = cell if type(cell) is str else cell_text(cell)
        code = self._by_spelling.get(text)
        if code is None:
            code = self._by_spelling[text] = self._read(text.strip(), reading)
        return code

    def strings(self, codes: Indices) -> Strings:
        return Strings(codes, self._levels, {}, self._keeps_case)

    def _read(self, text: str, reading: Reading) -> int:
        if not (level := read_level(text, reading, is_text=self._is_text)):
            return MISSING
        key = level if self._is_text or self._keeps_case else fold(level)
        code = self._codes.setdefault(key, len(self._levels))
        if code == len(self._levels):
            self._levels.append(level)
        return code
