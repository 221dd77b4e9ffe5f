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
from annealed_engine.columns.values import MISSING, Strings, fold, loosen
from annealed_engine.numerics import graph
from annealed_engine.numerics.arrays import Indices
from annealed_engine.numerics.graph import Node

_SPACE = r"[\s\v\pZ]*"
_MOST_ALTERNATIVES = 2000
"""RE2 refuses a pattern that needs too much memory."""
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
        answers = locate(column).tolist()
        spellings: dict[int, list[str]] = {}
        for spelling, code, answer in zip(offered, column.codes.tolist(), answers, strict=True):
            if code != MISSING and answer >= 0:
                spellings.setdefault(answer + 1, []).append(spelling)
        # A table would need every spelling. A pattern for each binary digit of the answer does not.
        total = graph.zero(np.int64) - 1
        for digit in (1 << place for place in range(max(spellings, default=0).bit_length())):
            if words := [
                word for number, own in spellings.items() if number & digit for word in own
            ]:
                total += self._is_spelled(name, words).cast(np.int64) * digit
        return total.unless(self.is_missing(name), answers[offered.index("")])

    def is_missing(self, name: str) -> Node:
        offered, column = self._parse(name, ())
        words = [word for word, code in zip(offered, column.codes, strict=True) if code == MISSING]
        declared = _any_of(sorted(self._words[name].reading.missing_words))
        return graph.matches(name, f"{_SPACE}(?:{_any_of(words)}|(?i:{declared})){_SPACE}")

    def is_among(self, name: str, levels: Sequence[str]) -> Node:
        offered, column = self._parse(name, levels)
        key = str if column.keeps_case else fold
        wanted = set(map(key, levels))
        same = [
            spelling
            for spelling, code in zip(offered, column.codes.tolist(), strict=True)
            if code != MISSING and key(column.levels[code]) in wanted
        ]
        return self._is_spelled(name, same)

    def _is_spelled(self, name: str, words: list[str]) -> Node:
        """Whether the value is one of these but for outer spaces and, as a rule, letter case."""
        flags = ""
        if not self._words[name].reading.keeps_case:
            flags, words = "(?i)", [word.lower() if word.isascii() else word for word in words]
        words = sorted(set(words))
        starts = range(0, len(words) or 1, _MOST_ALTERNATIVES)
        patterns = (_any_of(words[start : start + _MOST_ALTERNATIVES]) for start in starts)
        first, *rest = (graph.matches(name, f"{flags}{_SPACE}{each}{_SPACE}") for each in patterns)
        return (
            sum((each.cast(np.int64) for each in rest), first.cast(np.int64)).compare(">", 0)
            if rest
            else first
        )

    def contains(self, name: str, fragment: str) -> Node:
        return graph.matches(name, f"(?is).*{_any_form(fragment)}.*")

    def starts_with(self, name: str, prefix: str) -> Node:
        return graph.matches(name, f"(?is){_SPACE}{_any_form(prefix)}.*")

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
    loose = loosen(word)
    cases = [word, loose, word.lower(), word.upper(), word.capitalize(), word.title()]
    if _WHOLE.fullmatch(loose):
        cases += [f"{loose}.0", f"{loose}.00", *map(loose.zfill, range(2, 6))]
        cases += {"0": ["false", "False", "FALSE"], "1": ["true", "True", "TRUE"]}.get(loose, [])
    elif _FRACTION.fullmatch(loose):
        cases += [f"{loose}0", f"{loose}00", loose.replace(".", ",")]
    return [*cases, unicodedata.normalize("NFC", word), unicodedata.normalize("NFD", word)]


def _any_form(text: str) -> str:
    return _any_of([text.strip(), fold(text), unicodedata.normalize("NFD", fold(text))])


def _any_of(strings: Iterable[str]) -> str:
    def escape(letter: str) -> str:
        return letter if letter.isascii() and letter.isalnum() else rf"\x{{{ord(letter):x}}}"

    return f"(?:{'|'.join(''.join(map(escape, each)) for each in dict.fromkeys(strings))})"
