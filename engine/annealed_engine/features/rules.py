"""Rules as a part of an encoding: a column for each, which is 1 where the rule holds."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Literal

import numpy as np
from scipy import sparse

from annealed_engine.columns.values import MISSING, Strings, Values, fold
from annealed_engine.features.base import EncodedColumn, Part, is_dense
from annealed_engine.features.conditions import Rule, describe
from annealed_engine.features.inputs import Inputs
from annealed_engine.features.matching import Matcher
from annealed_engine.features.rule_graph import rules_graph
from annealed_engine.numerics.arrays import Flags, Indices, Matrix, Sparse
from annealed_engine.numerics.graph import Node

_FLAGS_AT_ONCE = 2**25
_MOST_MET = 32
"""The most rules that a row is expected to meet, in estimates of cost. It limits no row."""


@dataclass(frozen=True, eq=False)
class SeenCategories:
    """Checksums of the categories that training saw, which are smaller than their names."""

    column: str
    checksums: Indices

    @staticmethod
    def among(name: str, column: Strings) -> "SeenCategories":
        codes = np.unique(column.codes[column.codes != MISSING]).tolist()
        checksums = sorted({_checksum(column.levels[code]) for code in codes})
        return SeenCategories(name, np.array(checksums, np.int32))

    @cached_property
    def _known(self) -> frozenset[int]:
        return frozenset(self.checksums.tolist())

    def unseen_rows(self, column: Strings) -> Sequence[int] | Indices:
        is_unseen = [_checksum(level) not in self._known for level in column.levels]
        return np.flatnonzero(np.array([*is_unseen, False])[column.codes]) if any(is_unseen) else ()


def _checksum(level: str) -> int:
    return zlib.crc32(fold(level).encode(errors="surrogatepass")) >> 1


@dataclass(frozen=True, eq=False)
class Rules(Part):
    rules: tuple[Rule, ...]
    seen: tuple[SeenCategories, ...] = ()
    """For warning of unseen categories, where no other part would."""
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
        yield rules_graph(self.rules, inputs)

    def encode_sparse(self, values: Values) -> Sparse:
        block_rows = _FLAGS_AT_ONCE // max(self.width, 1) + 64
        if len(values) > block_rows:
            parts = [self.encode_sparse(values.take(rows)) for rows in values.slices(block_rows)]
            return sparse.vstack(parts, format="csr")
        # As bits, since nearly all of a long list's cells are zero.
        packed = np.bitwise_and.reduce(
            np.packbits(self._matcher.met(values), axis=1).take(self._members, 0)
        )
        busy = np.flatnonzero(packed != 0)
        found, bits = np.divmod(np.flatnonzero(np.unpackbits(packed.take(busy)).view(bool)), 8)
        rules, eights = np.divmod(busy[found], max(packed.shape[1], 1))
        cells = (8 * eights + bits).astype(np.int32), rules.astype(np.int32)
        return Sparse((np.ones(len(rules), np.float32), cells), shape=(len(values), self.width))

    def holds(self, values: Values) -> Flags:
        """(rules, rows)"""
        holds: Flags = np.logical_and.reduce(self._matcher.met(values).take(self._members, axis=0))
        return holds

    def unknown(self, values: Values) -> Iterator[tuple[str, Indices]]:
        for each in self.seen:
            if len(rows := each.unseen_rows(values.strings[each.column])):
                yield each.column, np.asarray(rows)

    @cached_property
    def _matcher(self) -> Matcher:
        return Matcher(chain.from_iterable(self.rules))

    @cached_property
    def _members(self) -> Indices:
        """(most conditions, rules): their places in the matcher; a short rule repeats its own."""
        places, longest = self._matcher.places, max(map(len, self.rules), default=1)
        members = [[places[each] for each in (rule * longest)[:longest]] for rule in self.rules]
        return np.array(members, np.intp).reshape(-1, longest).T
