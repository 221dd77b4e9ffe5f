"""Target statistics (Micci-Barreca, 2001): what the training rows of a group say of each class.

    p = (sum of y in the group + m * prior) / (rows in the group + m)        y: 1 for the class

A group gives logit(p) - logit(prior) for each class, and the logarithm of its size. One that
training never saw gives zeros. A learner would trust a statistic that holds the row's own label,
so its training block takes each row's statistics from the other inner folds alone.
"""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, Self

import numpy as np

from annealed_engine.columns.values import Values
from annealed_engine.features.base import EncodedColumn, Part, TrainingRows
from annealed_engine.features.categories import (
    UNKNOWN,
    Categories,
    Vocabulary,
    indicator_layout,
    positions_graph,
    positions_in,
)
from annealed_engine.features.inputs import Inputs
from annealed_engine.features.keys import Key
from annealed_engine.numerics.arrays import Doubles, Floats, Indices, find
from annealed_engine.numerics.graph import Node, zero

_MOST_CLASSES = 8
"""Only the commonest classes get a statistic, since a group has few rows of the others."""
_PRIOR_ROWS = 5
"""A group's class shares are smoothed by this many rows of the overall shares."""
_INNER_FOLDS = 10
"""A training row's statistics come from the other folds, so from nine tenths of its group."""
BLOCK_ROWS = 2**16
"""Training rows are grouped so many at a time, which keeps the temporary arrays small."""
_STEP, _LIMIT = 1 / 16, 127 / 16
"""Statistics are rounded to what one byte holds; they are far less certain than that."""


@dataclass(frozen=True, eq=False)
class _Statistics(Part):
    """Several groupings of the rows, whose groups stand end to end in one table."""

    classes: Indices
    """The classes that have a statistic."""
    sizes: Indices
    """(groups,): the training rows in each."""
    log_odds: Floats
    """(classes, groups)."""

    def __post_init__(self) -> None:
        is_whole = self.log_odds.shape == (*self.classes.shape, self.sizes.size)
        if not (is_whole and np.isfinite(self.log_odds).all() and np.all(self.sizes >= 0)):
            raise ValueError("every group needs a size, and a statistic for each class")

    @property
    @abstractmethod
    def groupings(self) -> Sequence[tuple[str, ...]]:
        """The columns that make each grouping."""

    @abstractmethod
    def groups(self, values: Values) -> Indices:
        """Each row's position in the table, or `UNKNOWN`, by grouping: (groupings, rows)."""

    def estimated(self, rows: TrainingRows, group_count: int) -> Self:
        """The part with its table filled from these rows."""
        groups = self._training_groups(rows)
        sizes = _sizes(groups, group_count)
        return replace(self, sizes=sizes, log_odds=self._estimate(rows, groups, group_count))

    def for_fold(self, rows: TrainingRows) -> Self:
        # Sizes hold no label, so they stay those of all rows, less the row that is looked up.
        log_odds = self._estimate(rows, self._training_groups(rows), len(self.sizes))
        return replace(self, sizes=np.maximum(self.sizes - 1, 0), log_odds=log_odds)

    def _estimate(self, rows: TrainingRows, groups: Indices, count: int) -> Floats:
        weights, prior = _weights_by_class(rows, self.classes)
        totals = sum((_tally(each + 1, weights, count + 1) for each in groups), np.zeros((1, 1)))
        return _log_odds(np.broadcast_to(totals, (len(weights), count + 1))[:, 1:], prior)

    def _look_up(self, groups: Indices) -> Floats:
        found: Floats = self._table.take(groups.T, axis=0)
        return found.reshape(groups.shape[1], len(groups) * self._table.shape[1])

    def _look_up_graph(self, position: Node, start: int, stop: int) -> Iterator[Node]:
        """One grouping's columns, from a row's position among the groups from `start` to `stop`."""
        table = self._table[[UNKNOWN, *range(start, stop)]]
        # Apart from the sizes, the log odds fit bytes.
        for figures in (table[:, :-1], table[:, -1:]):
            yield (position - UNKNOWN).pick(figures.reshape(1, -1), figures.shape[1])

    def _training_groups(self, rows: TrainingRows) -> Indices:
        """`groups`, found a block at a time to bound memory."""
        groups = rows.allocate((len(self.groupings), len(rows.values)), np.intp)
        for some in rows.values.slices(BLOCK_ROWS):
            groups[:, some] = self.groups(rows.values.take(some))
        return groups

    def training_block(self, rows: TrainingRows) -> Floats:
        """The training rows' statistics, each from the inner folds that the row is not in."""
        groups = self._training_groups(rows)
        weights, prior = _weights_by_class(rows, self.classes)
        split_groups = (
            np.arange(groups.shape[1]) if rows.split_groups is None else rows.split_groups
        )
        # A stream of its own, since a generated table may have been drawn from the bare seed.
        rng = np.random.default_rng([rows.seed, _INNER_FOLDS])
        folds = rng.integers(_INNER_FOLDS, size=split_groups.max() + 1)[split_groups]
        # A part made `for_fold` has left each row out of the sizes already.
        counted = _sizes(groups, len(self.sizes))
        others = np.append(self.sizes - np.array_equal(counted, self.sizes), 0)
        block = rows.allocate((groups.shape[1], len(groups), len(self.classes) + 1), np.float32)
        for grouping, own in enumerate(groups):
            present, places = np.unique(own, return_inverse=True)
            slots = places * _INNER_FOLDS + folds
            inside = _tally(slots, weights, len(present) * _INNER_FOLDS)
            inside = inside.reshape(len(weights), len(present), _INNER_FOLDS)
            outside = (inside.sum(axis=2, keepdims=True) - inside) * (present != UNKNOWN)[:, None]
            log_odds = _log_odds(outside.reshape(len(weights), -1), prior)
            block[:, grouping, :-1] = log_odds.T[slots]
            block[:, grouping, -1] = _log_size(others[own])
        return block.reshape(len(block), -1)

    @cached_property
    def _table(self) -> Floats:
        """A row for each group, of its log odds and its size, and a last of zeros for `UNKNOWN`."""
        known = np.column_stack([self.log_odds.T, _log_size(self.sizes)])
        return np.pad(known, ((0, 1), (0, 0)))

    def _statistic_columns(self) -> list[EncodedColumn]:
        figures = [*(f"odds of class {each + 1}" for each in self.classes.tolist()), "frequency"]
        return [
            EncodedColumn(names, f"{' and '.join(names)}: {figure}")
            for names in self.groupings
            for figure in figures
        ]


@dataclass(frozen=True, eq=False)
class CategoryStatistics(_Statistics):
    """A 0/1 column for the commonest categories, then statistics of the columns that have many."""

    vocabularies: tuple[Vocabulary, ...]
    indicators: Indices
    """(vocabularies,): how many of the first levels get a 0/1 column."""
    summarised: Indices
    """The vocabularies that get statistics."""
    kind: Literal["category_statistics"] = "category_statistics"

    def __post_init__(self) -> None:
        super().__post_init__()
        counts = [each.level_count for each in self.vocabularies]
        if self.indicators.shape != (len(counts),) or np.any(self.indicators > counts):
            raise ValueError("a column has more indicators than categories")
        if len(self.sizes) not in (0, self._firsts[-1]):
            raise ValueError("every summarised category needs its statistics")

    @cached_property
    def groupings(self) -> list[tuple[str, ...]]:
        return [(self.vocabularies[each].name,) for each in self.summarised.tolist()]

    @cached_property
    def width(self) -> int:
        return int(self.indicators.sum()) + len(self.summarised) * (len(self.classes) + 1)

    @property
    def row_microseconds(self) -> float:
        return 0.1 * len(self.vocabularies) + 0.002 * self.width

    @cached_property
    def columns(self) -> tuple[EncodedColumn, ...]:
        return (*self._one_hot.columns, *self._statistic_columns())

    @cached_property
    def _one_hot(self) -> Categories:
        """The 0/1 columns, which come first."""
        pairs = zip(self.vocabularies, self.indicators.tolist(), strict=True)
        return Categories(tuple(replace(each, levels=each.levels[:n]) for each, n in pairs))

    def categories(self, *, only_common: bool) -> dict[str, list[str]]:
        return Categories(self.vocabularies).categories(only_common=only_common)

    def decode(self, block: Floats) -> dict[str, list[Any]]:
        return self._one_hot.decode(block[:, : self._one_hot.width])

    def decode_common(self, block: Floats) -> dict[str, list[Any]]:
        return self._one_hot.decode_common(block[:, : self._one_hot.width])

    def groups(self, values: Values) -> Indices:
        return self._groups(positions_in(self.vocabularies, values))

    def encode(self, values: Values) -> Floats:
        positions = positions_in(self.vocabularies, values)
        return self._join(positions, self._look_up(self._groups(positions)))

    def training_block(self, rows: TrainingRows) -> Floats:
        statistics = super().training_block(rows)
        block = rows.allocate((len(statistics), self.width), np.float32)
        for some in rows.values.slices(BLOCK_ROWS):
            positions = positions_in(self.vocabularies, rows.values.take(some))
            block[some] = self._join(positions, statistics[some])
        return block

    def graph(self, inputs: Inputs) -> Iterator[Node]:
        positions = positions_graph(self.vocabularies, inputs)
        owners, levels = self._layout
        yield positions.take(owners).compare("==", levels)
        for place, span in zip(self.summarised, pairwise(self._firsts), strict=True):
            yield from self._look_up_graph(positions.take([place]), *span)

    def unknown(self, values: Values) -> Iterable[tuple[str, Indices]]:
        return Categories(self.vocabularies).unknown(values)

    def _groups(self, positions: Indices) -> Indices:
        own = positions[self.summarised]
        return np.where(own == UNKNOWN, UNKNOWN, own + self._firsts[:-1, None])

    def _join(self, positions: Indices, statistics: Floats) -> Floats:
        owners, levels = self._layout
        ones = positions.T.take(owners, axis=1) == levels
        return np.concatenate([ones, statistics], axis=1, dtype=np.float32)

    @cached_property
    def _firsts(self) -> Indices:
        """Where each grouping starts in the table, and lastly the table's length."""
        return np.cumsum([0, *(self.vocabularies[each].level_count for each in self.summarised)])

    @cached_property
    def _layout(self) -> tuple[Indices, Indices]:
        return indicator_layout(self.indicators)


@dataclass(frozen=True, eq=False)
class JointStatistics(_Statistics):
    """Statistics of pairs of columns. A number that is a code is paired with itself."""

    keys: tuple[Key, ...]
    pairs: Indices
    """(groupings, 2), positions in `keys`."""
    codes: Indices
    """(groups,), ascending: the combinations that training saw, as `combine` numbers them."""
    kind: Literal["joint_statistics"] = "joint_statistics"

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.sizes) not in (0, len(self.codes)) or np.any(np.diff(self.codes) <= 0):
            raise ValueError("every combination needs its statistics, in the order of the codes")

    @cached_property
    def groupings(self) -> list[tuple[str, ...]]:
        return [tuple(dict.fromkeys(self.keys[key].name for key in pair)) for pair in self.pairs]

    @property
    def width(self) -> int:
        return len(self.pairs) * (len(self.classes) + 1)

    @property
    def row_microseconds(self) -> float:
        return 0.05 * len(self.keys) + 0.05 * len(self.pairs)

    @cached_property
    def columns(self) -> tuple[EncodedColumn, ...]:
        return tuple(self._statistic_columns())

    def categories(self, *, only_common: bool) -> dict[str, list[str]]:
        vocabularies = tuple(key for key in self.keys if isinstance(key, Vocabulary))
        return Categories(vocabularies).categories(only_common=only_common)

    def combine(self, values: Values) -> Indices:
        """(groupings, rows): a number for each combination of levels, or `UNKNOWN`."""
        first, second = np.array([key.positions_of(values) for key in self.keys])[self.pairs.T]
        strides, starts = self._numbering
        return np.where((first | second) < 0, UNKNOWN, first * strides + second + starts)

    def groups(self, values: Values) -> Indices:
        return find(self._wide_codes, self.combine(values))

    def encode(self, values: Values) -> Floats:
        return self._look_up(self.groups(values))

    def graph(self, inputs: Inputs) -> Iterator[Node]:
        levels = [key.graph(inputs) for key in self.keys]
        strides, starts = (each.ravel() for each in self._numbering)
        spans = pairwise([*self.codes.searchsorted(starts), len(self.codes)])
        for pair, stride, start, span in zip(self.pairs, strides, starts, spans, strict=True):
            first, second = (levels[key] for key in pair)
            # An unknown first level makes the code negative, unless it is the second too.
            code = (first * stride + second).unless(second.compare("<", 0), UNKNOWN)
            own = self.codes[slice(*span)] - start
            position = code.find(own) if len(own) else zero(np.int64) + UNKNOWN
            yield from self._look_up_graph(position, *span)

    @cached_property
    def _numbering(self) -> tuple[Indices, Indices]:
        """(groupings, 1) each: what the first key's level is multiplied by, and what is added."""
        first, second = np.array([key.level_count for key in self.keys])[self.pairs.T]
        is_pair = self.pairs[:, 0] != self.pairs[:, 1]
        spans = np.where(is_pair, first * second, second)
        return (second * is_pair)[:, None], (np.cumsum(spans) - spans)[:, None]

    @cached_property
    def _wide_codes(self) -> Indices:
        return self.codes.astype(np.int64)


def summarised_classes(rows: TrainingRows) -> Indices:
    """The classes that get a statistic: of two the second, and of more the commonest."""
    if rows.class_count == 2:
        return np.array([1])
    counts = np.bincount(rows.labels, minlength=rows.class_count)
    return np.sort(np.argsort(-counts, kind="stable")[:_MOST_CLASSES])


def blank_table(rows: TrainingRows) -> tuple[Indices, Indices, Floats]:
    """The first three fields of a part that is yet to be `estimated`."""
    classes = summarised_classes(rows)
    return classes, np.zeros(0, np.intp), np.zeros((len(classes), 0), np.float32)


def _weights_by_class(rows: TrainingRows, classes: Indices) -> tuple[Floats, Doubles]:
    """Each row's weight in each class and in all, (classes + 1, rows); and the classes' priors."""
    weights = np.ones((len(classes) + 1, len(rows.values)), np.float32)
    weights[:-1] = rows.labels == classes[:, None]
    if rows.weights is not None:
        weights *= rows.weights / rows.weights.mean()
    totals = weights.sum(axis=1, dtype=np.float64)
    return weights, ((totals[:-1] + 0.5) / (totals[-1] + 1))[:, None]


def _sizes(groups: Indices, count: int) -> Indices:
    """The rows in each group."""
    counts = (np.bincount(each + 1, minlength=count + 1)[1:] for each in groups)
    return sum(counts, np.zeros(count, np.intp))


def _tally(groups: Indices, weights: Floats, count: int) -> Doubles:
    return np.array([np.bincount(groups, each, count) for each in weights])


def _log_odds(totals: Doubles, prior: Doubles) -> Floats:
    inside = np.maximum(totals[:-1], 0) + _PRIOR_ROWS * prior
    outside = np.maximum(totals[-1] - totals[:-1], 0) + _PRIOR_ROWS * (1 - prior)
    exact = np.log(inside / outside * ((1 - prior) / prior))
    return np.asarray(np.rint(exact.clip(-_LIMIT, _LIMIT) / _STEP) * _STEP, np.float32)


def _log_size(sizes: Indices) -> Floats:
    """The logarithm of a group's size, halved to spread about as far as the log odds do."""
    return (np.log1p(sizes) / 2).astype(np.float32)
