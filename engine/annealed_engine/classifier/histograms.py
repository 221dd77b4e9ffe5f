"""The bins into which a column's values are counted, chosen once from the training rows.

Every row adds 1 to each column: to one bin, or in equal parts to the bins of a text's words or a
sparse row's entries. A column's last bin is for its gaps. Bins quote no value of a single row.

A bin chosen for holding training values holds fewer of later ones. So the training counts put each
row where it would fall had the bins been chosen without it (Good, 1953).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from annealed_engine.classifier.cuts import (
    GAP_KEY,
    MOST_CUTS,
    column_offsets,
    date_cuts,
    number_cuts,
    sort_keys,
)
from annealed_engine.columns.dates import DAY_SECONDS
from annealed_engine.columns.reading import Column
from annealed_engine.columns.schema import Schema
from annealed_engine.columns.values import Strings, Values, checksum
from annealed_engine.features.base import MIN_COMMON_ROWS
from annealed_engine.features.terms import split_words
from annealed_engine.numerics.arrays import Doubles, Floats, Indices, extreme, take_columns
from annealed_engine.numerics.blocks import slices

_SAMPLED_ROWS = 20_000
"""Enough to place deciles, and to find common words."""
_BLOCK_VALUES = 2**18
"""Numbers sorted at once: a megabyte, which stays in the cache."""
_SPARSE_COLUMNS = 128
"""The commonest, which are each watched as a column. All are watched as one."""
_MOST_COMMON = {"categorical": 50, "text": 100}
"""Terms with a bin each. With more, a window would hold too few rows of most to judge."""
_MOST_KNOWN = {"categorical": 20_000, "text": 5_000, "sparse": 20_000}
"""At four bytes each, these keep a profile small beside a model of the same column."""
TEXT_CHARACTERS = 500
"""Only a text's start is read, which bounds the cost of a row."""


class Binned(NamedTuple):
    """One column's bins, as far as a comparison of counts needs them."""

    name: str
    type: str
    size: int
    is_ordered: bool = False
    """If so, the first bin lies below the range and the last but one above it. If not, the last
    but one holds unseen values."""


@dataclass(frozen=True, eq=False)
class NumberBins:
    """Bins at and between each column's cuts: below, at the first, between, ..., above, gaps."""

    names: tuple[str, ...]
    dates: tuple[str, ...]
    sparse: Indices
    """The positions in the sparse block of the last columns."""
    cuts: Floats
    cut_counts: Indices
    kind: Literal["numbers"] = "numbers"

    def __post_init__(self) -> None:
        counts = self.cut_counts
        if counts.shape != (len(self.names),) or self.cuts.shape != (counts.sum(),):
            raise ValueError("every column needs its cuts")
        if (counts < 1).any() or (np.diff(self._edges) < 0).any():
            raise ValueError("a column's cuts must ascend")

    @classmethod
    def fit(cls, schema: Schema, values: Values) -> tuple["NumberBins", Doubles]:
        sparse: Indices = np.zeros(0, np.int32)
        if values.sparse is not None:
            positions, rows = np.unique(values.sparse_block.nonzero()[1], return_counts=True)
            sparse = positions[rows >= _threshold(rows, _SPARSE_COLUMNS, MIN_COMMON_ROWS)]
        names = (*schema.positions, *map(schema.sparse_name, sparse.tolist()))
        dates = tuple(each.name for each in schema.quantities if each.type == "datetime")
        low, high = np.full((2, len(names)), np.nan, np.float32)
        for span in values.slices(_block_rows(names)):
            block = _read_numbers(values, span, names, sparse)
            low = np.fmin(low, extreme(np.fmin, block))
            high = np.fmax(high, extreme(np.fmax, block))
        step = len(values) * max(len(names), 200) // (200 * _SAMPLED_ROWS) + 1
        sample = _read_numbers(values, slice(None, None, step), names, sparse)
        low, high = np.nan_to_num([low, high]).astype(np.float64)
        cuts = np.empty((len(names), MOST_CUTS), np.float32)
        for some in slices(len(names), _BLOCK_VALUES // len(sample) + 1):
            cuts[some] = number_cuts(sample.T[some], low[some], high[some])
        is_date = np.isin(names, dates)
        cuts[is_date] = date_cuts(low[is_date], high[is_date])
        cuts.sort()
        is_kept = ~np.isnan(cuts)
        is_kept[:, 1:] &= cuts[:, 1:] != cuts[:, :-1]
        bins = cls(names, dates, sparse, cuts[is_kept], is_kept.sum(axis=1, dtype=np.int32))
        return bins, bins.count(values)

    @cached_property
    def columns(self) -> list[Binned]:
        return [
            Binned(name, "datetime" if name in self.dates else "numeric", 2 * cuts + 2, True)
            for name, cuts in zip(self.names, self.cut_counts.tolist(), strict=True)
        ]

    def count(self, values: Values) -> Doubles:
        # One sort and one search count every column, however many there are.
        counts = np.zeros(len(self._edges))
        for rows in values.slices(_block_rows(self.names)):
            block = _read_numbers(values, rows, self.names, self.sparse)
            keys = np.ascontiguousarray(sort_keys(block).T)
            keys.sort()
            joined = (keys + column_offsets(len(keys))).ravel()
            counts += np.diff(joined.searchsorted(self._edges), prepend=0)
        return counts

    def labels(self, name: str) -> list[str]:
        place = self.names.index(name)
        cuts = self.cuts[self.cut_counts[:place].sum() :][: self.cut_counts[place]]
        texts = list(map(_show_date if name in self.dates else _show_number, cuts))
        inner = chain.from_iterable((f"{low} to {high}", high) for low, high in pairwise(texts))
        return [f"below {texts[0]}", texts[0], *inner, f"above {texts[-1]}", "(missing)"]

    @cached_property
    def _edges(self) -> NDArray[np.int64]:
        """For each bin, the least key that lies beyond it."""
        offsets = column_offsets(len(self.names))[:, 0]
        cuts = sort_keys(self.cuts) + offsets.repeat(self.cut_counts)
        starts = np.insert(cuts, np.cumsum(self.cut_counts), offsets + GAP_KEY)
        return np.column_stack([starts, starts + 1]).ravel()


def _block_rows(names: Sequence[str]) -> int:
    return _BLOCK_VALUES // (len(names) + 1) + 1


def _read_numbers(values: Values, rows: slice, names: Sequence[str], sparse: Indices) -> Floats:
    """In single precision, so that a number falls in one bin whichever way it was sent."""
    numbers = values.numbers[rows]
    if numbers.shape[1] > len(names) - len(sparse):  # Training holds columns that no rule used.
        numbers = numbers[:, [values.positions[name] for name in names[: len(names) - len(sparse)]]]
    if values.sparse is not None:
        numbers = np.hstack([numbers, take_columns(values.sparse[rows], sparse).toarray()])
    with np.errstate(over="ignore"):
        return numbers.astype(np.float32, copy=False)


def _show_number(cut: np.float32) -> str:
    return str(cut).removesuffix(".0")


def _show_date(cut: np.float32) -> str:
    return str(np.datetime64(round(float(cut) / DAY_SECONDS), "D"))


@dataclass(frozen=True, eq=False)
class TermBins:
    """A bin for each common category or word, and then for rare ones, unseen ones and gaps."""

    name: str
    type: Literal["categorical", "text"]
    keeps_case: bool
    common: tuple[str, ...]
    rare: Indices
    """Their checksums."""
    kind: Literal["terms"] = "terms"

    @classmethod
    def fit(cls, column: Column, values: Values) -> tuple["TermBins", Doubles]:
        strings = values.strings[column.name]
        type: Any = column.type
        if type == "text":
            strings = strings.take(
                np.random.default_rng(0).permutation(len(values))[:_SAMPLED_ROWS]
            )
        levels, repeats, gaps = _occurring(strings)
        terms, rows, weights = levels, repeats, repeats.astype(np.float64)
        if type == "text":
            terms, rows, weights = _gather_words(levels, repeats)
        least_common = _threshold(rows, _MOST_COMMON[type], MIN_COMMON_ROWS)
        least_known = min(_threshold(rows, _MOST_KNOWN[type], 1), least_common)
        order = np.argsort(-rows, kind="stable")
        common = order[rows[order] >= least_common]
        rare = np.flatnonzero((rows >= least_known) & (rows < least_common))
        sums = {checksum(terms[place], strings.keeps_case) for place in rare.tolist()}
        named = tuple(terms[place] for place in common.tolist())
        bins = cls(column.name, type, strings.keeps_case, named, np.array(sorted(sums), np.int32))

        # What a term gained by the luck that made it common is at most about its deviation.
        lucky = weights[rows == least_common].sum() / max(len(common), 1)
        kept = weights[common] - np.minimum(lucky, weights[common] / np.sqrt(rows[common]))
        unseen = weights[(rows <= least_known) & (rows < least_common)].sum()
        return bins, np.array([*kept, max(weights.sum() - kept.sum() - unseen, 0), unseen, gaps])

    @property
    def columns(self) -> list[Binned]:
        return [Binned(self.name, self.type, len(self.common) + 3)]

    def count(self, values: Values) -> Doubles:
        terms, repeats, gaps = _occurring(values.strings[self.name])
        weights: NDArray[Any] = repeats
        if self.type == "text":
            terms, lengths = _list_words(terms)
            weights = (repeats / lengths).repeat(lengths)
        places = np.array(list(map(self._places.__getitem__, terms)), np.intp)
        counts = np.bincount(places, weights, len(self.common) + 3).astype(np.float64)
        counts[-1] = gaps
        return counts

    def labels(self, name: str) -> list[str]:
        return [*self.common, "(rare)", "(unseen)", "(missing)"]

    @cached_property
    def _places(self) -> "_Places":
        return _Places(self)


class _Places(dict[str, int]):
    """Terms' bins, remembered for the first terms that training knew."""

    def __init__(self, bins: TermBins) -> None:
        self._keeps_case, self._unseen = bins.keeps_case, len(bins.common) + 1
        self.update({term: place for place, term in enumerate(bins.common)})
        self._by_checksum = dict.fromkeys(bins.rare.tolist(), len(bins.common))
        self._by_checksum |= {checksum(term, bins.keeps_case): at for term, at in self.items()}

    def __missing__(self, term: str) -> int:
        place = self._by_checksum.get(checksum(term, self._keeps_case), self._unseen)
        if place != self._unseen and len(self) < _MOST_KNOWN["text"]:
            self[term] = place
        return place


def _occurring(strings: Strings) -> tuple[list[str], Indices, int]:
    """The levels that some row holds, how many rows hold each, and how many hold none."""
    codes, rows = strings.tally()
    levels = list(map(strings.levels.__getitem__, codes.tolist()))
    return levels, rows, len(strings.codes) - int(rows.sum())


def _list_words(texts: Sequence[str]) -> tuple[list[str], Indices]:
    """The texts' words end to end, and how many each text has. One with none has an empty word."""
    lists = [split_words(text[:TEXT_CHARACTERS]) or [""] for text in texts]
    return list(chain.from_iterable(lists)), np.array(list(map(len, lists)), np.intp)


def _gather_words(texts: Sequence[str], repeats: Indices) -> tuple[list[str], Indices, Doubles]:
    """The distinct words, how many rows hold each, and the share of a row that they add up to."""
    words, lengths = _list_words(texts)
    numbers = {word: number for number, word in enumerate(dict.fromkeys(words))}
    found = np.fromiter(map(numbers.__getitem__, words), np.intp, len(words))
    pairs, times = np.unique_counts(np.arange(len(texts)).repeat(lengths) * len(numbers) + found)
    owners, found = np.divmod(pairs, max(len(numbers), 1))
    rows = np.bincount(found, repeats[owners]).astype(np.intp)
    shares = np.bincount(found, (repeats / lengths)[owners] * times)
    return list(numbers), rows, np.asarray(shares, np.float64)


def _threshold(rows: Indices, most: int, least: int) -> int:
    """The fewest rows, from `least` up, that no more than `most` terms reach."""
    return max(least, int(np.sort(rows)[-most - 1]) + 1) if len(rows) > most else least


@dataclass(frozen=True, eq=False)
class SparseBins:
    """The sparse block as one column: entries in known columns, in unseen ones, and empty rows."""

    name: str
    known: Indices
    kind: Literal["sparse"] = "sparse"

    @classmethod
    def fit(cls, schema: Schema, values: Values) -> tuple["SparseBins", Doubles]:
        positions, rows = np.unique(values.sparse_block.nonzero()[1], return_counts=True)
        least = _threshold(rows, _MOST_KNOWN["sparse"], 1)
        name = f"{schema.sparse_name(0)}..{schema.sparse_name(schema.sparse_width - 1)}"
        return cls(name, positions[rows >= least]), cls(name, positions[rows > least]).count(values)

    @property
    def columns(self) -> list[Binned]:
        return [Binned(self.name, "sparse", 3)]

    def count(self, values: Values) -> Doubles:
        rows, positions = values.sparse_block.nonzero()
        lengths = np.bincount(rows, minlength=len(values))
        unseen = (1 / lengths[rows[~np.isin(positions, self.known)]]).sum()
        filled = np.count_nonzero(lengths)
        return np.array([max(filled - unseen, 0), unseen, len(values) - filled])

    def labels(self, name: str) -> list[str]:
        return ["(known)", "(unseen)", "(missing)"]
