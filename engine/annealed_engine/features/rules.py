"""Rules as a part of an encoding: a column for each, which is 1 where the rule holds."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Literal, cast

import numpy as np
from scipy import sparse

from annealed_engine.columns.names import quote
from annealed_engine.columns.values import Strings, Values, checksum
from annealed_engine.errors import CannotExport
from annealed_engine.features.base import EncodedColumn, Part, is_dense
from annealed_engine.features.conditions import SEARCHES, Condition, Rule, condition_table, describe
from annealed_engine.features.inputs import Inputs
from annealed_engine.features.matching import FLAGS_AT_ONCE, Matcher
from annealed_engine.numerics.arrays import Flags, Indices, Matrix, Sparse
from annealed_engine.numerics.graph import Comparison, Node, join

_MOST_MET = 32
"""The most rules that a row is expected to meet, in estimates of cost. It limits no row."""


@dataclass(frozen=True, eq=False)
class SeenCategories:
    """Checksums of the categories that training saw, which are smaller than their names."""

    column: str
    checksums: Indices

    @staticmethod
    def among(name: str, column: Strings) -> "SeenCategories":
        codes = column.tally()[0].tolist()
        checksums = sorted({checksum(column.levels[code], column.keeps_case) for code in codes})
        return SeenCategories(name, np.array(checksums, np.int32))

    @cached_property
    def _known(self) -> frozenset[int]:
        return frozenset(self.checksums.tolist())

    def are_unseen(self, column: Strings) -> list[bool]:
        """Whether each of the column's levels is new."""
        return [checksum(level, column.keeps_case) not in self._known for level in column.levels]


@dataclass(frozen=True, eq=False)
class Rules(Part):
    """A 0/1 column for each rule."""

    rules: tuple[Rule, ...]
    seen: tuple[SeenCategories, ...] = ()
    """The known categories of columns that no other part reads, so as to warn of others."""
    kind: Literal["rules"] = "rules"
    rare: Indices | None = None
    """The rules that quote a value of few training rows; `None` if they were not counted."""

    def __post_init__(self) -> None:
        if not all(self.rules):
            raise ValueError("a rule needs at least one condition")

    @property
    def width(self) -> int:
        return len(self.rules)

    @property
    def conjunctions(self) -> tuple[Rule, ...]:
        return self.rules

    @property
    def fill(self) -> float:
        """An estimate: a short list of rules is broad, and a long one mostly of rare cases."""
        return min(self.width / 4, _MOST_MET)

    @cached_property
    def columns(self) -> tuple[EncodedColumn, ...]:
        return tuple(
            EncodedColumn(tuple(dict.fromkeys(each.column for each in rule)), describe(rule))
            for rule in self.rules
        )

    def is_common(self, place: int) -> bool:
        return self.rare is not None and place not in self.rare

    def encode(self, values: Values) -> Matrix:
        if is_dense(self.width, self.fill):
            return np.ascontiguousarray(self.holds(values).T, dtype=np.float32)
        return self.encode_sparse(values)

    @property
    def row_microseconds(self) -> float:
        return 0.01 * sum(map(len, self.rules))

    def graph(self, inputs: Inputs) -> Iterator[Node]:
        groups: dict[object, list[Condition]] = defaultdict(list)
        for each in dict.fromkeys(chain(*self.rules)):
            stands_alone = each.source == "categorical" or each.op == "in"
            groups[each if stands_alone else (each.source, each.op)].append(each)
        met = join([_test_graph(group, inputs).cast(np.float32) for group in groups.values()])
        places = {each: place for place, each in enumerate(chain(*groups.values()))}
        yield met.take(condition_table(self.rules, places).ravel()).reduce("min", self.width)

    def encode_sparse(self, values: Values) -> Sparse:
        block_rows = FLAGS_AT_ONCE // max(self.width, 1) + 64
        if len(values) > block_rows:
            parts = [self.encode_sparse(values.take(rows)) for rows in values.slices(block_rows)]
            return sparse.vstack(parts, format="csr")
        # As bits, since nearly all of a long list's entries are zero.
        met = np.packbits(self._matcher.met(values), axis=1)
        packed = np.bitwise_and.reduce(met.take(self._places, axis=0))
        busy = np.flatnonzero(packed != 0)
        found, bits = np.divmod(np.flatnonzero(np.unpackbits(packed.take(busy)).view(bool)), 8)
        rules, eights = np.divmod(busy[found], max(packed.shape[1], 1))
        places = (8 * eights + bits).astype(np.int32), rules.astype(np.int32)
        return Sparse((np.ones(len(rules), np.float32), places), shape=(len(values), self.width))

    def holds(self, values: Values) -> Flags:
        """(rules, rows): whether each rule holds."""
        holds: Flags = np.logical_and.reduce(self._matcher.met(values).take(self._places, axis=0))
        return holds

    def unknown(self, values: Values) -> Iterator[tuple[str, Indices]]:
        for each in self.seen:
            column = values.strings[each.column]
            if any(is_unseen := each.are_unseen(column)):
                yield each.column, np.flatnonzero(np.array([*is_unseen, False])[column.codes])

    @cached_property
    def _matcher(self) -> Matcher:
        return Matcher(chain.from_iterable(self.rules))

    @cached_property
    def _places(self) -> Indices:
        """(most conditions, rules): where each rule's stand in the matcher."""
        return condition_table(self.rules, self._matcher.places).T


def _test_graph(conditions: Sequence[Condition], inputs: Inputs) -> Node:
    """Whether each condition is met. They share a source and an operator."""
    first = conditions[0]
    if first.source == "text" or first.op == "has_word":
        raise CannotExport(
            f"The condition {quote(str(first))} reads free text or its words, which an export "
            "cannot. Use the native file, or train with algorithm.export."
        )
    if first.source == "categorical":
        return _category_test_graph(first, inputs)
    if first.source == "sparse":
        cells = inputs.sparse(each.position for each in conditions)
    else:
        cells = inputs.numbers([each.column for each in conditions])
    bounds = [number for each in conditions for number in each.numbers]
    match first.op:
        case "missing":
            return cells.is_nan()
        case "in":
            return cells.compare("==", bounds).cast(np.float32).reduce("max")
        case "!=":
            below, above = cells.compare("<", bounds), cells.compare(">", bounds)
            return below.cast(np.float32) + above.cast(np.float32)
    return cells.compare(cast(Comparison, first.op), bounds)


def _category_test_graph(condition: Condition, inputs: Inputs) -> Node:
    name, op, missing = condition.column, condition.op, inputs.is_missing(condition.column)
    if op == "missing":
        return missing
    if op in SEARCHES:
        search = inputs.contains if op == "contains" else inputs.starts_with
        return search(name, condition.strings[0]).cast(np.float32).unless(missing, 0)
    is_among = inputs.is_among(name, condition.strings).cast(np.float32)
    return (is_among * -1 + 1 if op == "!=" else is_among).unless(missing, 0)
