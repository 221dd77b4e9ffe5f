"""A model's columns as an export receives them. Numbers and dates are floats, NaN where missing."""

import math
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import zip_longest
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from annealed_engine.columns.cells import read_quantity
from annealed_engine.columns.dates import DAY_SECONDS
from annealed_engine.columns.reading import Column
from annealed_engine.columns.schema import Schema
from annealed_engine.columns.values import Strings
from annealed_engine.numerics import graph
from annealed_engine.numerics.arrays import Indices
from annealed_engine.numerics.graph import Node

_FURTHEST_DAY = 3e6
"""Where days are clipped before they are cast to integers: beyond the year 9999."""


class LookUp(NamedTuple):
    """A categorical column, and the function that gives a value's position in `levels`, or -1."""

    name: str
    levels: Sequence[str | None]
    locate: Callable[[Strings], Indices]


class Inputs(ABC):
    """The nodes through which a part's graph reads columns. A subclass reads categories.

    A date is seconds since 1970 or, since float32 cannot hold those, a day and a second.
    """

    passes: ClassVar[int] = 1
    """How often the encoding's graph must be built over these inputs. The last one counts."""

    def __init__(self, schema: Schema, real: DTypeLike = np.float64) -> None:
        self.schema, self.real = schema, np.dtype(real)
        self.categorical = {c.name: c for c in schema.words if c.type == "categorical"}
        self.sparse_names = tuple(map(schema.sparse_name, range(schema.sparse_width)))
        dates = {column.name for column in schema.quantities if column.type == "datetime"}
        self.split_dates = dates if self.real == np.float32 else set()
        names = [name for name in schema.positions for _ in range(1 + (name in self.split_dates))]
        self.number_names = (*names, *self.sparse_names)
        """The columns of the graph's `numbers`, in order."""
        self._quantities = {column.name: column for column in schema.quantities}
        self._dates: dict[str, tuple[Node, Node]] = {}

    @abstractmethod
    def look_up(self, questions: Sequence[LookUp]) -> Node:
        """What each one's `locate` gives for the row."""

    @abstractmethod
    def is_missing(self, name: str) -> Node: ...

    @abstractmethod
    def is_among(self, name: str, levels: Sequence[str]) -> Node: ...

    @abstractmethod
    def contains(self, name: str, fragment: str) -> Node: ...

    @abstractmethod
    def starts_with(self, name: str, prefix: str) -> Node: ...

    def numbers(self, names: Sequence[str]) -> Node:
        if self.split_dates.isdisjoint(names):
            return self._numbers.take([self._positions[name] for name in names])
        return graph.join([self.seconds(name) for name in names])

    def seconds(self, name: str, since_day: int = 0) -> Node:
        """A date, counted from the start of some day near it, which keeps its precision."""
        if name not in self.split_dates:
            return self.numbers([name]) - since_day * DAY_SECONDS
        day, second = self.day_and_second(name)
        return (day - since_day) * DAY_SECONDS + second

    def day_and_second(self, name: str) -> tuple[Node, Node]:
        """Whole days since 1970, never NaN; and the seconds since then, NaN where missing."""
        if name not in self._dates:
            given = self._numbers.take([self._positions[name]])
            if name in self.split_dates:
                second = self._numbers.take([self._positions[name] + 1])
                is_missing = given.is_nan()
                day = given.unless(is_missing, 0).clip(-_FURTHEST_DAY, _FURTHEST_DAY)
                for declared in _sentinels(self._quantities[name]):
                    apart = (day - declared // DAY_SECONDS) * DAY_SECONDS + second
                    second = second.unless(apart.compare("==", declared % DAY_SECONDS), math.nan)
                self._dates[name] = day, second.unless(is_missing, math.nan)
            else:
                days = (given / DAY_SECONDS).unless(given.is_nan(), 0)
                day = days.clip(-_FURTHEST_DAY, _FURTHEST_DAY).floor()
                self._dates[name] = day, given - day * DAY_SECONDS
        return self._dates[name]

    def sparse(self, positions: Iterable[int]) -> Node:
        """Columns of the sparse block, which is held in float32 and is zero where missing."""
        numbers = self.numbers([self.sparse_names[position] for position in positions])
        return numbers.unless(numbers.is_nan(), 0).cast(np.float32)

    @cached_property
    def _positions(self) -> dict[str, int]:
        """Where each column first stands in `number_names`."""
        return {name: at for at, name in reversed(list(enumerate(self.number_names)))}

    @cached_property
    def _numbers(self) -> Node:
        numbers = graph.numbers(len(self.number_names), self.real)
        whole = self._quantities.keys() - self.split_dates
        sentinels = [
            _sentinels(self._quantities[name]) if name in whole else []
            for name in self.number_names
        ]
        for one_of_each in zip_longest(*sentinels, fillvalue=math.nan):
            numbers = numbers.unless(numbers.compare("==", one_of_each), math.nan)
        return numbers

    def _read(self, name: str, spellings: Iterable[str]) -> Strings:
        """How the model reads these values of a categorical column."""
        alone = Schema((self.categorical[name],))
        return alone.parse_rows([[each] for each in spellings], columns=[name]).strings[name]


def letter_forms(word: str) -> list[str]:
    """The word in each usual letter case, and with its accents joined and apart."""
    cases = [word, word.lower(), word.upper(), word.capitalize(), word.title()]
    return [*cases, unicodedata.normalize("NFC", word), unicodedata.normalize("NFD", word)]


def _sentinels(column: Column) -> list[float]:
    """The numbers and dates, such as -999, that were declared to mean a missing value."""
    words = column.reading.missing
    if column.type == "datetime":
        declared = (read_quantity(word, column.read_by(missing=())) for word in words)
        return [seconds for seconds in declared if math.isfinite(seconds)]
    declared = (read_quantity(word, Column("", "numeric")) for word in words)
    return [n for n in declared if math.isfinite(n) and math.isnan(read_quantity(n, column))]
