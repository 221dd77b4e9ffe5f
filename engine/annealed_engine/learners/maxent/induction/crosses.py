"""Conjunctions of categories, for columns with too many of them to search one parent at a time.

Among thousands of categories each conjunction is rare, so none can prove itself alone, though
together they may say much. All that occur more than once are ranked in one pass. Categories that
begin alike, such as postcodes, part numbers or the forms of a word, are also taken together.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, islice

import numpy as np

from annealed_engine.columns.schema import Schema
from annealed_engine.columns.values import MISSING, Strings, Values, fold
from annealed_engine.features.conditions import Condition, Operator, Rule
from annealed_engine.learners.maxent.induction.gains import Gain, largest
from annealed_engine.numerics.arrays import Floats, Indices, Sparse

_MANY_CATEGORIES = 100
"""A cross needs a column with more categories than this, which leaves each of them few rows."""
_MAX_CROSSED_VALUES, _MAX_CROSSINGS = 20_000_000, 500
"""Each combination of columns takes a pass over the rows, so a long table has fewer tried."""
_PREFIX_LENGTHS = range(8, 1, -1)
"""In characters, longest first, so that codes are gathered no more coarsely than they need be."""
_PREFIXES_PER_CATEGORY = 0.6
"""With more, prefixes gather too little to say anything that the categories do not."""
_CREDIT_FOR_CURVATURE = 0.1
"""The model has already bent to fit these very rows, which hides part of a common rule's gain."""


@dataclass(frozen=True, eq=False)
class _View:
    """A column's categories, or their beginnings."""

    name: str
    op: Operator
    strings: Strings

    def condition(self, row: int) -> Condition:
        level = self.strings.levels[self.strings.codes[row]]
        return Condition(self.name, "categorical", self.op, strings=(level,))


def best_crosses(
    schema: Schema, values: Values, statistics: Floats, gain: Gain, count: int, max_conditions: int
) -> list[Rule]:
    """The `count` best conjunctions. `statistics` holds each row's residuals, then curvatures."""
    found: list[tuple[float, tuple[_View, ...], int]] = []
    affordable = min(_MAX_CROSSED_VALUES // len(values), _MAX_CROSSINGS)
    for views in islice(_crossings(schema, values, max_conditions), affordable):
        rows, members = _repeated_combinations(views)
        sums = members @ statistics
        worth = gain(sums) + _CREDIT_FOR_CURVATURE * sums[:, sums.shape[1] // 2 :].sum(axis=1)
        found += [(worth[best], views, rows[best]) for best in largest(worth, count)]
        found = sorted(found, key=lambda each: -each[0])[:count]
    return [tuple(view.condition(row) for view in views) for _, views, row in found]


def _crossings(schema: Schema, values: Values, max_conditions: int) -> Iterator[tuple[_View, ...]]:
    """The sets of columns to cross, simplest first, each with a column of many categories."""
    names = (each.name for each in schema.columns if each.type == "categorical")
    views = [_View(name, "==", values.strings[name]) for name in names]
    many = [view for view in views if len(view.strings.levels) > _MANY_CATEGORIES]
    few = [view for view in views if view not in many]
    beginnings = [found for view in many if (found := _beginnings(view))]

    def with_others(count: int) -> Iterator[tuple[_View, ...]]:
        for place, first in enumerate(many):
            yield from ((first, *rest) for rest in combinations(few + many[place + 1 :], count))

    yield from ((view,) for view in beginnings)
    if max_conditions > 1:
        yield from with_others(1)
        yield from ((view, other) for view in beginnings for other in few)
    if max_conditions > 2:
        yield from with_others(2)


def _beginnings(view: _View) -> _View | None:
    """The longest prefixes that gather the categories into clearly fewer groups."""
    codes = view.strings.codes
    used = np.unique(codes[codes != MISSING])
    folded = np.array([fold(view.strings.levels[code]) for code in used.tolist()], object)
    for length in _PREFIX_LENGTHS:
        cut = np.array([level[:length].strip() for level in folded], object)
        prefixes, groups, sizes = np.unique(cut, return_inverse=True, return_counts=True)
        if len(prefixes) <= _PREFIXES_PER_CATEGORY * len(used):
            # A shorter prefix would also match the longer ones, which were counted apart.
            is_group = (sizes > 1) & (np.array(list(map(len, prefixes))) == length)
            regrouped = np.full(len(view.strings.levels) + 1, MISSING)
            regrouped[used] = np.where(is_group[groups], groups, MISSING)
            return _View(view.name, "starts_with", Strings(regrouped[codes], prefixes.tolist()))
    return None


def _repeated_combinations(views: tuple[_View, ...]) -> tuple[Indices, Sparse]:
    """A row that shows each combination, and (combinations, rows): all the rows that hold it."""
    codes = np.array([view.strings.codes for view in views])
    order = np.lexsort(codes)
    order = order[(codes != MISSING).all(axis=0)[order]]
    is_first = np.diff(codes[:, order], prepend=MISSING).any(axis=0)
    starts = np.append(np.flatnonzero(is_first), len(order))
    shape = len(starts) - 1, codes.shape[1]
    members = Sparse((np.ones(len(order), np.float32), order, starts), shape=shape)
    repeated = np.flatnonzero(np.diff(starts) > 1)
    return order[starts[repeated]], members[repeated]
