"""A model's columns as an export receives them: doubles, and strings that nothing has parsed."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import zip_longest

import numpy as np

from annealed_engine.columns.cells import read_quantity
from annealed_engine.columns.reading import NO_CATEGORY, Column
from annealed_engine.columns.schema import Schema
from annealed_engine.columns.values import MISSING, Strings, fold
from annealed_engine.numerics import graph
from annealed_engine.numerics.arrays import Indices
from annealed_engine.numerics.graph import Node

_WHOLE = re.compile(r"-?[0-9]+")
_FRACTION = re.compile(r"-?[0-9]+\.[0-9]+")


class Inputs:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._words = {column.name: column for column in schema.words}
        self.sparse_names = tuple(map(schema.sparse_name, range(schema.sparse_width)))
        self.number_names = (*schema.positions, *self.sparse_names)
        self._positions = {name: position for position, name in enumerate(self.number_names)}

    def numbers(self, names: Sequence[str]) -> Node:
        return self._numbers.take([self._positions[name] for name in names])

    def sparse(self, positions: Iterable[int]) -> Node:
        """Columns of the sparse block, which is held in float32 and is zero where missing."""
        numbers = self.numbers([self.sparse_names[position] for position in positions])
        return numbers.unless(numbers.is_nan(), 0).cast(np.float32)

    def look_up(
        self, name: str, levels: Iterable[str | None], locate: Callable[[Strings], Indices]
    ) -> Node:
        """What `locate` gives for the column's value, or -1 if that is none of `levels`."""
        offered, column = self._parse(name, [level for level in levels if level is not None])
        return graph.look_up(name, dict(zip(offered, locate(column).tolist(), strict=True)))

    def is_missing(self, name: str) -> Node:
        offered, column = self._parse(name, ())
        missing = (column.codes == MISSING).astype(int).tolist()
        return graph.look_up(name, dict(zip(offered, missing, strict=True))).compare("==", 1)

    def is_among(self, name: str, levels: Sequence[str]) -> Node:
        """By a pattern, since a rule need not spell a category as the training rows did."""
        offered, column = self._parse(name, levels)
        wanted = set(map(fold, levels))
        same = [
            spelling
            for spelling, code in zip(offered, column.codes.tolist(), strict=True)
            if code != MISSING and fold(column.levels[code]) in wanted
        ]
        return graph.matches(name, rf"(?i)\s*{_any_of(same)}\s*")

    def contains(self, name: str, fragment: str) -> Node:
        return graph.matches(name, f"(?is).*{_any_form(fragment)}.*")

    def starts_with(self, name: str, prefix: str) -> Node:
        return graph.matches(name, rf"(?is)\s*{_any_form(prefix)}.*")

    @cached_property
    def _numbers(self) -> Node:
        numbers = graph.numbers(len(self.number_names))
        sentinels = [*map(_sentinels, self._schema.quantities), *([] for _ in self.sparse_names)]
        for one_of_each in zip_longest(*sentinels, fillvalue=math.nan):
            numbers = numbers.unless(numbers.compare("==", one_of_each), math.nan)
        return numbers

    def _parse(self, name: str, levels: Iterable[str]) -> tuple[list[str], Strings]:
        """Likely spellings of these levels and of a missing value, and how the model reads them."""
        column = self._words[name]
        words = (*levels, *sorted(NO_CATEGORY), *column.reading.missing)
        offered = list(dict.fromkeys(spelling for word in words for spelling in _spellings(word)))
        values = Schema((column,)).parse_rows([[spelling] for spelling in offered], columns=[name])
        return offered, values.strings[name]


def _sentinels(column: Column) -> list[float]:
    """The numbers, such as -999, that were declared to mean a missing value."""
    declared = (read_quantity(word, Column("", "numeric")) for word in column.reading.missing)
    return [n for n in declared if math.isfinite(n) and math.isnan(read_quantity(n, column))]


def _spellings(word: str) -> list[str]:
    cases = [word, word.lower(), word.upper(), word.capitalize(), word.title()]
    if _WHOLE.fullmatch(word):
        cases += [f"{word}.0", f"{word}.00"]
    elif _FRACTION.fullmatch(word):
        cases += [f"{word}0", f"{word}00"]
    return [*cases, unicodedata.normalize("NFC", word), unicodedata.normalize("NFD", word)]


def _any_form(text: str) -> str:
    return _any_of([text.strip(), fold(text), unicodedata.normalize("NFD", fold(text))])


def _any_of(strings: Iterable[str]) -> str:
    def escape(letter: str) -> str:
        return letter if letter.isascii() and letter.isalnum() else rf"\x{{{ord(letter):x}}}"

    return f"(?:{'|'.join(''.join(map(escape, each)) for each in dict.fromkeys(strings))})"
