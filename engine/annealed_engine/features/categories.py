"""Categorical columns, as one 0/1 column per category.

A category that the model does not know sets no column, and so adds no evidence. Being missing
is a category of its own where training saw it.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from annealed_engine.columns.values import MISSING, Strings, Values, fold
from annealed_engine.features.base import MIN_COMMON_ROWS, EncodedColumn, Part, is_dense
from annealed_engine.features.inputs import Inputs, LookUp
from annealed_engine.numerics.arrays import Floats, Indices, Matrix, Sparse
from annealed_engine.numerics.graph import Node

MAX_CATEGORIES = 20_000
"""The most that one column keeps, unless `max_terms` is given. Each adds to a model's size."""
UNKNOWN = -1
"""The position of a value that training never saw."""


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """One column's categories, commonest first and spelt as in training; `None` is missing."""

    name: str
    levels: tuple[str | None, ...]
    common: int = 0
    """How many of the levels are known to be common."""

    @property
    def level_count(self) -> int:
        return len(self.levels)

    def locate(self, column: Strings) -> tuple[Indices, bool]:
        """Each level's position, then that of a missing value; and whether any is unknown."""
        located: tuple[Indices, bool] | None = column.derived.get(self)
        if located is None:
            spelt, folded = self._positions
            known = {} if column.keeps_case else folded
            positions = [
                spelt[level] if level in spelt else known.get(fold(level), UNKNOWN)
                for level in column.levels
            ]
            table = np.array([*positions, spelt.get(None, UNKNOWN)], dtype=np.int32)
            located = column.derived[self] = table, UNKNOWN in positions
        return located

    def positions(self, column: Strings) -> Indices:
        """Each row's position among the levels, or -1."""
        # The code of a missing value, -1, picks the last entry of the table.
        return self.locate(column)[0][column.codes]

    def positions_of(self, values: Values) -> Indices:
        return self.positions(values.strings[self.name])

    def lone_position(self, column: Strings) -> int:
        """`positions` of a single row. If it is spelt as in training, that takes no array."""
        code = column.codes.item()
        position = self._positions[0].get(None if code == MISSING else column.levels[code])
        return self.positions(column).item() if position is None else position

    def graph(self, inputs: Inputs) -> Node:
        """`positions` for an export."""
        return positions_graph([self], inputs)

    @cached_property
    def _positions(self) -> tuple[dict[str | None, int], dict[str, int]]:
        """The levels' positions by their own spelling, and by their folded one."""
        spelt = {level: position for position, level in enumerate(self.levels)}
        return spelt, {fold(level): position for level, position in spelt.items() if level}


@dataclass(frozen=True, eq=False)
class Categories(Part):
    """A 0/1 column for each level of each vocabulary."""

    vocabularies: tuple[Vocabulary, ...]
    kind: Literal["categories"] = "categories"

    @cached_property
    def offsets(self) -> Indices:
        """Where each vocabulary starts, and lastly the width."""
        return np.cumsum([0, *(len(each.levels) for each in self.vocabularies)], dtype=np.int32)

    @cached_property
    def width(self) -> int:
        return int(self.offsets[-1])

    @property
    def fill(self) -> float:
        return len(self.vocabularies)

    @cached_property
    def columns(self) -> tuple[EncodedColumn, ...]:
        return tuple(
            EncodedColumn(
                (each.name,),
                f"{each.name} is missing" if level is None else f"{each.name} == {level}",
            )
            for each in self.vocabularies
            for level in each.levels
        )

    def encode(self, values: Values) -> Matrix:
        positions = positions_in(self.vocabularies, values).T
        known = positions != UNKNOWN
        columns = (positions + self.offsets[:-1])[known]
        shape = len(values), self.width
        if is_dense(self.width, self.fill):
            block = np.zeros(shape, dtype=np.float32)
            block[known.nonzero()[0], columns] = 1
            return block
        starts = np.zeros(len(values) + 1, dtype=np.int32)
        np.cumsum(known.sum(axis=1), out=starts[1:])
        return Sparse((np.ones(len(columns), dtype=np.float32), columns, starts), shape=shape)

    @property
    def row_microseconds(self) -> float:
        return 0.1 * len(self.vocabularies)

    def graph(self, inputs: Inputs) -> Iterator[Node]:
        owners, levels = indicator_layout(np.diff(self.offsets))
        yield positions_graph(self.vocabularies, inputs).take(owners).compare("==", levels)

    def decode(self, block: Floats) -> dict[str, list[Any]]:
        return {each.name: [each.levels[at] for at in own] for each, own in self._largest(block)}

    def decode_common(self, block: Floats) -> dict[str, list[Any]]:
        rare = {each.name for each, own in self._largest(block) if (own >= each.common).any()}
        return {name: levels for name, levels in self.decode(block).items() if name not in rare}

    def _largest(self, block: Floats) -> Iterator[tuple[Vocabulary, Indices]]:
        """Each vocabulary, with the position of each row's largest value among its columns."""
        shares = np.split(block, self.offsets[1:-1], axis=1)
        return zip(self.vocabularies, (share.argmax(axis=1) for share in shares), strict=True)

    def categories(self, *, only_common: bool) -> dict[str, list[str]]:
        return {
            each.name: [*filter(None, each.levels[: each.common if only_common else None])]
            for each in self.vocabularies
        }

    def is_common(self, place: int) -> bool:
        column = int(self.offsets.searchsorted(place, "right")) - 1
        each, position = self.vocabularies[column], int(place - self.offsets[column])
        return position < each.common or each.levels[position] is None

    def unknown(self, values: Values) -> Iterable[tuple[str, Indices]]:
        is_lone = len(values) == 1
        for each in self.vocabularies:
            column = values.strings[each.name]
            if is_lone and each.lone_position(column) != UNKNOWN:
                continue
            table, any_unknown = each.locate(column)
            if any_unknown:
                unknown = (table[column.codes] == UNKNOWN) & (column.codes != MISSING)
                yield each.name, np.flatnonzero(unknown)


def positions_in(vocabularies: Sequence[Vocabulary], values: Values) -> Indices:
    """(vocabularies, rows): the `positions` in each."""
    if len(values) == 1:
        lone = [each.lone_position(values.strings[each.name]) for each in vocabularies]
        return np.array(lone, np.int32)[:, None]
    return np.array([each.positions_of(values) for each in vocabularies])


def positions_graph(vocabularies: Sequence[Vocabulary], inputs: Inputs) -> Node:
    return inputs.look_up([LookUp(each.name, each.levels, each.positions) for each in vocabularies])


def indicator_layout(counts: Indices) -> tuple[Indices, Indices]:
    """Each 0/1 column's vocabulary and level, where vocabulary i has its first `counts[i]`."""
    levels = np.concatenate([np.arange(count, dtype=np.int32) for count in counts])
    return np.arange(len(counts)).repeat(counts), levels


def fit_categories(
    names: Sequence[str], values: Values, max_categories: int, min_count: int
) -> Categories:
    def fit(name: str) -> Vocabulary:
        column = values.strings[name]
        levels: list[str | None] = [None, *column.levels]
        counts = np.bincount(column.codes - MISSING, minlength=len(levels))
        # Ties go by spelling, so that the order of the levels cannot change the model.
        present = np.flatnonzero(counts >= min(min_count, counts.max())).tolist()
        present.sort(key=lambda code: (-counts[code], levels[code] or ""))
        kept = present[:max_categories]
        common = int(np.count_nonzero(counts[kept] >= MIN_COMMON_ROWS))
        return Vocabulary(name, tuple(levels[code] for code in kept), common)

    return Categories(tuple(map(fit, names)))
