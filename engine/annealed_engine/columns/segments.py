"""The rows of a table divided by one column, into few enough segments to read."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal, TypeAlias

import numpy as np

from annealed_engine.columns.dates import DAY_SECONDS
from annealed_engine.columns.labels import find_column
from annealed_engine.columns.loading import read_values
from annealed_engine.columns.names import match_names
from annealed_engine.columns.reading import Column
from annealed_engine.columns.schema import Schema
from annealed_engine.columns.table import Profile, TableSource
from annealed_engine.numerics.arrays import Doubles, Indices

MOST_SEGMENTS = 60
"""Of one column, beside the pooled and the missing: enough for the states of a large country."""
_FEWEST_ROWS = 10
"""Where there are too many values, one with fewer rows is pooled even if there is room."""
_MOST_NUMBERS = 24
"""So many numbers or periods, such as the hours of a day, are each a segment."""
_RANGES = 5
"""Into which other numbers are cut. More would leave each too few rows to judge by."""
_LONGEST_VALUE = 200
"""A longer value is shortened, since every segment's name is stored with the metrics."""
_PERIODS = ("h", "D", "M", "3M", "Y", "10Y")

SegmentKind: TypeAlias = Literal["value", "range", "other", "missing"]


@dataclass(frozen=True)
class Segment:
    value: str | None
    """As the column has it, or else in words."""
    kind: SegmentKind = "value"
    low: float | None = None
    high: float | None = None
    """A range of numbers holds those from `low` to below `high`."""


@dataclass(frozen=True, eq=False)
class Segmentation:
    """Row `i` lies in `segments[codes[i]]`."""

    column: str
    segments: tuple[Segment, ...]
    codes: Indices

    def take(self, rows: Indices) -> "Segmentation":
        return replace(self, codes=self.codes[rows])


def find_segment_columns(source: TableSource, names: Sequence[str]) -> list[Profile]:
    found = (find_column(source, name, "segment_by") for name in names)
    return list({column.name: column for column in found}.values())


def read_segments(
    source: TableSource, names: Sequence[str], categorical: Collection[str] = ()
) -> tuple[Segmentation, ...]:
    """The segments of each column. A `categorical` one is divided by value, even if numeric."""
    columns = find_segment_columns(source, names)
    coded = match_names([column.name for column in columns], categorical)
    return tuple(
        _read(source, each, each.is_quantity and each.name not in coded) for each in columns
    )


def _read(source: TableSource, column: Profile, is_quantity: bool) -> Segmentation:
    name, kind = column.name, column.type if is_quantity else "categorical"
    values = read_values(source, Schema((Column(name, kind, column.reading),)))
    if is_quantity:
        numbers = values.column(name).astype(np.float64)
        present = ~np.isnan(numbers)
        segments, found = (_by_period if kind == "datetime" else _by_number)(numbers[present])
    else:
        strings = values.strings[name]
        present = strings.codes >= 0
        segments, found = _by_category(strings.levels, strings.codes[present])
    codes = np.full(len(present), len(segments), np.int32)
    codes[present] = found
    return Segmentation(name, (*segments, Segment(None, "missing")), codes)


def _by_category(levels: Sequence[str], codes: Indices) -> tuple[list[Segment], Indices]:
    """A segment for each common category, commonest first, and each row's segment."""
    counts = np.bincount(codes, minlength=len(levels))
    kept = _commonest(counts)
    return _pooled([Segment(_shortened(levels[each])) for each in kept], kept, counts, codes)


def _by_period(seconds: Doubles) -> tuple[list[Segment], Indices]:
    """A segment for each period in UTC, of the shortest length of which there are few."""
    moments = np.floor(seconds).astype(np.int64).astype("datetime64[s]")
    for unit in _PERIODS[0 if (seconds % DAY_SECONDS).any() else 1 :]:
        starts, codes = np.unique(moments.astype(f"datetime64[{unit}]"), return_inverse=True)
        if len(starts) <= _MOST_NUMBERS:
            break
    counts = np.bincount(codes, minlength=len(starts))
    kept = np.sort(_commonest(counts))
    segments = [Segment(_period_name(str(starts[each]), unit), "range") for each in kept]
    return _pooled(segments, kept, counts, codes)


def _period_name(start: str, unit: str) -> str:
    if unit == "3M":
        return f"{start[:-3]}-Q{int(start[-2:]) // 3 + 1}"
    return start + {"h": ":00", "10Y": "s"}.get(unit, "")


def _by_number(numbers: Doubles) -> tuple[list[Segment], Indices]:
    """Each of a few values, or else ranges of about equally many rows."""
    distinct, codes = np.unique(numbers, return_inverse=True)
    if len(distinct) <= _MOST_NUMBERS:
        return [Segment(_spelt(each)) for each in distinct], codes
    edges = _range_edges(np.sort(numbers))
    segments = []
    inside = np.split(distinct, np.searchsorted(distinct, edges))
    for (low, high), own in zip(pairwise([None, *edges, None]), inside, strict=True):
        if len(own) == 1:
            segments.append(Segment(_spelt(own[0])))
        elif high is None:
            segments.append(Segment(f"{_spelt(low or 0)} or more", "range", low, high))
        else:
            start = "" if low is None else f"{_spelt(low)} to "
            segments.append(Segment(f"{start}under {_spelt(high)}", "range", low, high))
    return segments, np.searchsorted(edges, numbers, side="right")


def _range_edges(ascending: Doubles) -> list[float]:
    """Round numbers near the quantiles. A very common value takes a range, and the rest share."""
    edges: list[float] = []
    rest = ascending
    for ranges in range(_RANGES, 1, -1):
        if rest[0] == rest[-1]:
            break
        size = len(rest) / ranges
        # An edge may move by a fifth of a range, to find a round number.
        below, above = rest[int(0.8 * size)], rest[int(1.2 * size)]
        if below == rest[-1]:
            below = rest[np.searchsorted(rest, below) - 1]
        above = max(above, rest[np.searchsorted(rest, below, side="right")])
        edges.append(_roundest(float(below), float(above)))
        rest = rest[np.searchsorted(rest, edges[-1]) :]
    return edges


def _roundest(below: float, above: float) -> float:
    """The number of fewest digits that is over `below` and at most `above`."""
    first = -math.floor(math.log10(max(abs(below), abs(above))))
    middle = below / 2 + above / 2
    rounded = (round(each, first + digits) for digits in range(16) for each in (middle, above))
    return next((each + 0.0 for each in rounded if below < each <= above), above)


def _commonest(counts: Indices) -> Indices:
    order = np.argsort(-counts, kind="stable")
    fewest = 1 if np.count_nonzero(counts) <= MOST_SEGMENTS else _FEWEST_ROWS
    return order[counts[order] >= fewest][:MOST_SEGMENTS]


def _pooled(
    segments: list[Segment], kept: Indices, counts: Indices, codes: Indices
) -> tuple[list[Segment], Indices]:
    """The segments of the values that are `kept`, then one of all the others."""
    indices = np.full(len(counts), len(kept))
    indices[kept] = np.arange(len(kept))
    others = np.count_nonzero(counts) - len(kept)
    name = f"{others:,} other value{'' if others == 1 else 's'}"
    return [*segments, Segment(name, "other")], indices[codes]


def _spelt(number: float) -> str:
    return repr(float(number) + 0.0).removesuffix(".0")


def _shortened(value: str) -> str:
    return value if len(value) <= _LONGEST_VALUE else f"{value[:_LONGEST_VALUE]}…"
