"""One column's values as a few bins, of which the last holds the gaps."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from annealed_engine.columns.values import MISSING, Strings, Values, checksum
from annealed_engine.numerics.arrays import Doubles, Floats, Indices, take_columns
from annealed_engine.numerics.tagged import Tagged

_NUMBER_BINS = 8
"""The bins of a number. More would see finer, with fewer rows to count in each."""
_OWN_BINS, _MOST_KNOWN = 22, 2_000
"""How many categories have a bin each, and how many are told from unseen ones."""
_MOST_HOLLOWS, _HOLLOW_SHARE = 3, 0.2
"""A stretch with no value is a hollow if it takes this share of a column's range."""
_NATS_OUTSIDE = 6.0
"""The surprise of a value outside every stretch is this times log(1 + its distance in tenths of
the range). So a normal value is turned away from about five deviations."""
_LARGEST = 1e38
"""Where numbers are clipped, so that none becomes infinite in float32."""


class Binning(Tagged, ABC):
    """The bins of one column."""

    @property
    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def bins(self, values: Values) -> Indices: ...

    def outside(self, values: Values) -> Doubles | float:
        """The surprise, in nats, of each value for lying far from every value of its bin."""
        return 0.0


def read_number(values: Values, source: str | int) -> Floats:
    """A column by its name, or by its position in the sparse block, in single precision."""
    if isinstance(source, str):
        return values.column(source).clip(-_LARGEST, _LARGEST).astype(np.float32)
    column: Floats = take_columns(values.sparse_block, np.array([source])).toarray()[:, 0]
    return column


@dataclass(frozen=True, eq=False)
class NumberBinning(Binning):
    """Bins of about equal shares. A value that many rows hold has one to itself."""

    source: str | int
    edges: Floats
    stretches: Floats
    """(stretches, 2): where the values lie, from the least to the greatest."""
    kind: Literal["numbers"] = "numbers"

    def __post_init__(self) -> None:
        if len(self.edges) > 3 * _NUMBER_BINS:  # one for each bin, and two for each heavy value
            raise ValueError("a number has too many bins")

    @classmethod
    def fit(cls, source: str | int, values: Values) -> "NumberBinning":
        column = read_number(values, source)
        distinct, rows = np.unique(column[~np.isnan(column)], return_counts=True)
        if not len(distinct):
            return cls(source, np.zeros(0, np.float32), np.zeros((1, 2), np.float32))
        is_heavy = rows * _NUMBER_BINS >= rows.sum()
        steps = np.diff((2 * rows.cumsum() - rows) * _NUMBER_BINS // (2 * rows.sum())) > 0
        is_edge = steps | is_heavy[:-1] | is_heavy[1:] | (len(distinct) <= _NUMBER_BINS)
        widths = np.diff(distinct)
        wide = np.flatnonzero(widths > _HOLLOW_SHARE * widths.sum())
        hollows = np.sort(wide[np.argsort(-widths[wide])[:_MOST_HOLLOWS]])
        stretches = distinct[np.column_stack([[0, *(hollows + 1)], [*hollows, -1]])]
        return cls(source, (distinct[:-1] + widths / 2)[is_edge], stretches)

    @property
    def size(self) -> int:
        return len(self.edges) + 2

    def bins(self, values: Values) -> Indices:
        column = read_number(values, self.source)
        # With so few edges, comparing with each is quicker than a search.
        passed = (column > self.edges[:, None]).sum(axis=0, dtype=np.int16)
        return np.where(np.isnan(column), np.intp(self.size - 1), passed)

    def outside(self, values: Values) -> Doubles:
        column = read_number(values, self.source).astype(np.float64)
        low, high = self.stretches.T[:, :, None]
        distances = np.fmax(np.maximum(low - column, column - high).min(axis=0), 0)
        return np.asarray(_NATS_OUTSIDE * np.log1p(distances / self._tenth))

    @cached_property
    def _tenth(self) -> float:
        """A tenth of the range without its hollows, so that one outlier does not stretch it."""
        low, high = self.stretches.T.astype(np.float64)
        return float((high - low).sum() or high[-1] - low[0] or abs(low[0]) or 1) / 10


@dataclass(frozen=True, eq=False)
class CategoryBinning(Binning):
    """A bin for each common category, one for the rare, and one for the unseen.

    A category of a single row counts as unseen, so that bin is as full as new rows will find it.
    """

    name: str
    known: Indices
    """Checksums, commonest first."""
    kind: Literal["categories"] = "categories"

    @classmethod
    def fit(cls, name: str, values: Values) -> "CategoryBinning":
        column = values.strings[name]
        codes, rows = column.tally()
        kept = codes[np.argsort(-rows, kind="stable")[: min(np.sum(rows > 1), _MOST_KNOWN)]]
        return cls(name, np.array(_checksums(column, kept), np.int32))

    @property
    def size(self) -> int:
        return min(len(self.known), _OWN_BINS + 1) + 2

    def bins(self, values: Values) -> Indices:
        column, unseen = values.strings[self.name], self.size - 2
        codes = column.tally()[0]
        # The code of a missing value, -1, picks the last entry.
        bins = np.full(len(column.levels) + 1, self.size - 1)
        bins[codes] = [self._bins.get(key, unseen) for key in _checksums(column, codes)]
        return bins[column.codes]

    @cached_property
    def _bins(self) -> dict[int, int]:
        return {key: min(rank, _OWN_BINS) for rank, key in enumerate(self.known.tolist())}


def _checksums(column: Strings, codes: Indices) -> list[int]:
    return [checksum(column.levels[code], column.keeps_case) for code in codes.tolist()]


@dataclass(frozen=True, eq=False)
class PresenceBinning(Binning):
    """Whether there is a value: of a text, or of a date, since dates move on by nature."""

    name: str
    kind: Literal["presence"] = "presence"
    size = 2

    def bins(self, values: Values) -> Indices:
        if self.name in values.strings:
            return np.asarray(values.strings[self.name].codes == MISSING, np.intp)
        return np.asarray(np.isnan(values.column(self.name)), np.intp)
