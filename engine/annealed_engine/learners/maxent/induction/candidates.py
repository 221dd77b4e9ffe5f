"""The conditions that could narrow a rule, all scored from histograms of the rule's rows.

Each row falls in one bin of each column, and in one for each of its words. Summing the residuals
and curvatures by bin gives every condition's sums, and so its gain.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from annealed_engine.columns.schema import Column, Schema
from annealed_engine.columns.values import MISSING, Strings, Values
from annealed_engine.features.conditions import Condition, Rule
from annealed_engine.features.rules import Rules
from annealed_engine.features.terms import Corpus
from annealed_engine.features.text import count_rows_holding
from annealed_engine.learners.maxent.induction.gains import PRICE_OF_CONDITION, Found, Gain, largest
from annealed_engine.learners.maxent.induction.number_bins import NumberBins
from annealed_engine.numerics.arrays import Floats, Indices, Sparse, occupied_columns, take_columns

_MAX_ATOMS = 100_000
"""Of one column's categories or words, the commonest that a condition may name."""
_FEWEST_GROUPED_LEVELS = 3
"""With fewer categories, a set says no more than a single one does."""
_MOST_GROUPED_LEVELS, _MOST_MEMBERS = 64, 8
"""Of a column that has sets, and of one set. Among labels a wider search finds mostly noise."""
_MOST_TAUGHT_MEMBERS = 16
"""A teacher's probabilities bear larger sets, in any column."""


@dataclass(frozen=True, eq=False)
class _Atoms:
    """Conditions that each have a bin to themselves."""

    bins: Sparse
    condition: Callable[[int], Condition]
    levels: tuple[str, ...] = ()
    """Those of a categorical column."""


class Candidates:
    """The conditions that a table offers, and the rows that meet them."""

    def __init__(self, schema: Schema, values: Values, is_taught: bool) -> None:
        self._values = values
        self._most_levels = _MAX_ATOMS if is_taught else _MOST_GROUPED_LEVELS
        self._most_members = _MOST_TAUGHT_MEMBERS if is_taught else _MOST_MEMBERS
        self._numbers = NumberBins(schema.quantities, values)
        self._atoms = [
            (_words if each.type == "text" else _categories)(each, values.strings[each.name])
            for each in schema.words
        ]
        if values.sparse is not None:
            self._atoms.append(_positive_entries(schema, values.sparse))
        blocks = [Sparse((len(values), 0), dtype=np.float32), *(each.bins for each in self._atoms)]
        self._starts = np.cumsum([block.shape[1] for block in blocks])
        self._bins: Sparse = sparse.hstack(blocks, format="csr")
        self._masks: dict[Condition, NDArray[np.uint8]] = {}
        self._word_bins: dict[Condition, int] = {}

    def best(self, rows: Indices, statistics: Floats, gain: Gain, count: int) -> list[Found]:
        """The conditions that gain most among `rows`, whose (g, h) are `statistics`."""
        found = list(self._numbers.best(rows, statistics, gain, count))
        if self._atoms:
            bins = self._bins if len(rows) == len(self._values) else self._bins[rows]
            sums = bins.T @ statistics
            found += [*self._singles(sums, gain, count), *self._groups(sums, gain)]
        return sorted(found, key=lambda each: -each[0])[:count]

    def _singles(self, sums: Floats, gain: Gain, count: int) -> Iterator[Found]:
        occupied = np.flatnonzero(sums[:, -1])
        gains = gain(sums.take(occupied, axis=0))
        for best in largest(gains, count):
            place = int(self._starts.searchsorted(occupied[best], "right")) - 1
            condition = self._atoms[place].condition(occupied[best] - self._starts[place])
            if condition.op == "has_word":
                self._word_bins[condition] = occupied[best]
            yield gains[best], condition

    @cached_property
    def _group_bins(self) -> tuple[list[_Atoms], Indices]:
        """Columns whose categories may be grouped, and their bins, padded with -1."""
        grouped = range(_FEWEST_GROUPED_LEVELS, self._most_levels + 1)
        places = [place for place, each in enumerate(self._atoms) if len(each.levels) in grouped]
        sizes = np.array([len(self._atoms[place].levels) for place in places], int)[:, None]
        steps = np.arange(sizes.max(initial=0))
        bins = np.where(steps < sizes, self._starts[places][:, None] + steps, -1)
        return [self._atoms[place] for place in places], bins

    def _groups(self, sums: Floats, gain: Gain) -> Iterator[Found]:
        """The best set of categories is a run of them, sorted by the step that each would take."""
        columns, bins = self._group_bins
        if not columns:
            return
        by_level = sums[bins] * (bins >= 0)[:, :, None]
        residuals, curvatures = np.split(by_level, 2, axis=2)
        steps = residuals / (curvatures + 1)
        lines = np.arange(len(columns))
        steps = steps[lines, :, (steps * residuals).sum(axis=1).argmax(axis=1)]
        ranks = np.where(by_level[:, :, -1] > 0, np.stack([steps, -steps]), np.inf)
        orders = ranks.argsort(axis=2)[:, :, : self._most_members]
        # Each category must pay for its place, or every group would fill up with noise.
        gains = gain(by_level[lines[:, None], orders].cumsum(axis=2))
        gains -= PRICE_OF_CONDITION * np.arange(orders.shape[2], dtype=np.float32)
        gains = gains.transpose(1, 0, 2).reshape(len(columns), -1)
        for line, choice in enumerate(gains.argmax(axis=1).tolist()):
            side, last = divmod(choice, orders.shape[2])
            if last:
                members = np.sort(orders[side, line, : last + 1]).tolist()
                levels = tuple(columns[line].levels[member] for member in members)
                name = columns[line].condition(0).column
                yield gains[line, choice], Condition(name, "categorical", "in", strings=levels)

    @cached_property
    def _rows_by_bin(self) -> Sparse:
        return self._bins.T.tocsr()

    def rows(self, rules: Iterable[Rule]) -> list[Indices]:
        """The rows that each rule holds for. Those of each condition are kept, as bits."""
        rules = list(rules)
        new = dict.fromkeys(each for rule in rules for each in rule if each not in self._masks)
        for each in new.keys() & self._word_bins.keys():
            self._masks[each] = np.packbits(
                self._rows_by_bin[[self._word_bins[each]]].toarray() > 0
            )
        if untested := [each for each in new if each not in self._masks]:
            holds = Rules(tuple((each,) for each in untested)).holds(self._values)
            self._masks.update(zip(untested, np.packbits(holds, axis=1), strict=True))
        everything = np.full(-(-len(self._values) // 8), 255, np.uint8)
        conjoined = ([everything, *(self._masks[each] for each in rule)] for rule in rules)
        masks = map(np.bitwise_and.reduce, conjoined)
        unpacked = (np.unpackbits(mask, count=len(self._values)) for mask in masks)
        return [bits.view(bool).nonzero()[0].astype(np.int32) for bits in unpacked]


def _commonest(frequencies: Indices) -> Indices:
    kept = np.flatnonzero(frequencies > 1)
    return kept[np.argsort(-frequencies[kept], kind="stable")[:_MAX_ATOMS]]


def _categories(column: Column, strings: Strings) -> _Atoms:
    present = strings.codes[strings.codes != MISSING]
    kept = _commonest(np.bincount(present, minlength=len(strings.levels)))
    places = np.full(len(strings.levels) + 1, -1, np.int32)
    places[kept], places[MISSING] = np.arange(len(kept)), len(kept)
    found = places[strings.codes]
    starts = np.append(0, np.cumsum(found >= 0)).astype(np.int32)
    entries = np.ones(starts[-1], np.float32), found[found >= 0], starts
    levels = tuple(strings.levels[code] for code in kept.tolist())
    make = partial(Condition, column.name, "categorical")
    return _Atoms(
        Sparse(entries, shape=(len(found), len(kept) + 1)),
        lambda place: (
            make("==", strings=(levels[place],)) if place < len(kept) else make("missing")
        ),
        levels,
    )


def _words(column: Column, strings: Strings) -> _Atoms:
    corpus = Corpus.of(strings)
    counts = corpus.counts(strings.codes)
    kept = _commonest(count_rows_holding(counts) * corpus.is_single_word)
    is_missing = Sparse((strings.codes == MISSING)[:, None].astype(np.float32))
    make = partial(Condition, column.name, "text")
    return _Atoms(
        sparse.hstack([counts[:, kept].sign(), is_missing], format="csr"),
        lambda place: (
            make("has_word", strings=(corpus.terms[kept[place]],))
            if place < len(kept)
            else make("missing")
        ),
    )


def _positive_entries(schema: Schema, block: Sparse) -> _Atoms:
    occupied = occupied_columns(block)
    positive = Sparse(take_columns(block, occupied) > 0, dtype=np.float32)
    kept = _commonest(count_rows_holding(positive))

    def condition(place: int) -> Condition:
        position = int(occupied[kept[place]])
        return Condition(schema.sparse_name(position), "sparse", ">", (0.0,), position=position)

    return _Atoms(positive[:, kept], condition)
