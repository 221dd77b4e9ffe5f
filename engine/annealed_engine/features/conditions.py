"""Rules: conjunctions of conditions on the user's own columns, each encoded as 0 or 1.

A missing value meets no condition but `missing`, not even `!=`.
"""

import json
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from itertools import chain
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from annealed_engine.arrays import Flags, Floats, Indices, Matrix, Sparse
from annealed_engine.columns.values import MISSING, Strings, Values, fold
from annealed_engine.features.base import EncodedColumn, is_dense
from annealed_engine.features.terms import split_words

Operator: TypeAlias = Literal[
    "==", "!=", "<", "<=", ">", ">=", "in", "contains", "starts_with", "has_word", "missing"
]
Source: TypeAlias = Literal["numeric", "datetime", "categorical", "text", "sparse"]

NUMBER_SOURCES = ("numeric", "datetime", "sparse")
ORDERINGS = ("<", "<=", ">", ">=")
SEARCHES = ("contains", "starts_with", "has_word")
_BLOCK_CELLS = 1 << 25
_FEW_ROWS = 64
_MOST_MET = 32
_EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001


@dataclass(frozen=True)
class Condition:
    column: str
    source: Source
    op: Operator
    numbers: tuple[float, ...] = ()
    """What a number is compared with; a date is in seconds since 1970."""
    strings: tuple[str, ...] = ()
    """What a string is compared with, once both are folded."""
    position: int = 0
    """Of a column of the sparse block."""

    def __post_init__(self) -> None:
        is_number = self.source in NUMBER_SOURCES
        count = len(self.numbers if is_number else self.strings)
        if self.op in (SEARCHES if is_number else ORDERINGS) or self.position < 0:
            raise ValueError(f"'{self.op}' does not apply to a {self.source} column")
        if count != (self.op != "missing") and not (self.op == "in" and count):
            raise ValueError(f"'{self.op}' cannot take {count} values")

    def __str__(self) -> str:
        shown = [*map(self._show, self.numbers), *self.strings]
        match self.op:
            case "missing":
                return f"{self.column} is missing"
            case "in":
                return f"{self.column} in [{', '.join(shown)}]"
            case "contains" | "starts_with" | "has_word":
                verb = self.op.removesuffix("_word").replace("_", " ")
                return f"{self.column} {verb} {json.dumps(shown[0], ensure_ascii=False)}"
        return f"{self.column} {self.op} {shown[0]}"

    def _show(self, number: float) -> str:
        if self.source == "datetime":
            return (_EPOCH + timedelta(seconds=number)).isoformat().removesuffix("T00:00:00")
        return repr(float(number)).removesuffix(".0")


Rule: TypeAlias = tuple[Condition, ...]


def describe(rule: Rule) -> str:
    return " and ".join(map(str, rule))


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
class Rules:
    rules: tuple[Rule, ...]
    seen: tuple[SeenCategories, ...] = ()
    """For warning of unseen categories, where no other part would."""
    kind: Literal["rules"] = "rules"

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

    def encode(self, values: Values) -> Matrix:
        if is_dense(self.width, self.fill):
            return np.ascontiguousarray(self.holds(values).T, dtype=np.float32)
        return self.encode_sparse(values)

    def encode_sparse(self, values: Values) -> Sparse:
        block_rows = _BLOCK_CELLS // max(self.width, 1) + 64
        if len(values) > block_rows:
            parts = [self.encode_sparse(values.take(rows)) for rows in values.slices(block_rows)]
            return sparse.vstack(parts, format="csr")
        # As bits, since nearly all of a long list's cells are zero.
        packed = np.bitwise_and.reduce(
            np.packbits(self._met(values), axis=1).take(self._plan[1], 0)
        )
        busy = np.flatnonzero(packed != 0)
        found, bits = np.divmod(np.flatnonzero(np.unpackbits(packed.take(busy)).view(bool)), 8)
        rules, eights = np.divmod(busy[found], max(packed.shape[1], 1))
        cells = (8 * eights + bits).astype(np.int32), rules.astype(np.int32)
        return Sparse((np.ones(len(rules), np.float32), cells), shape=(len(values), self.width))

    def holds(self, values: Values) -> Flags:
        """(rules, rows)"""
        holds: Flags = np.logical_and.reduce(self._met(values).take(self._plan[1], axis=0))
        return holds

    def _met(self, values: Values) -> Flags:
        """(conditions, rows)"""
        results = [test.run(values) for test in self._plan[0]]
        return np.concatenate(results or [np.empty((0, len(values)), bool)])

    def decode(self, block: Floats) -> dict[str, list[Any]]:
        return {}

    def unknown(self, values: Values) -> Iterator[tuple[str, Indices]]:
        for each in self.seen:
            if len(rows := each.unseen_rows(values.strings[each.column])):
                yield each.column, np.asarray(rows)

    @cached_property
    def _plan(self) -> tuple[list["_NumberTests | _StringTests"], Indices]:
        """Conditions grouped so that each group is tested at once; and each rule's among them."""
        groups: dict[tuple[bool, str], list[Condition]] = defaultdict(list)
        for each in dict.fromkeys(each for rule in self.rules for each in rule):
            if each.source in NUMBER_SOURCES:
                groups[True, f"{each.source == 'sparse'} {each.op}"].append(each)
            else:
                groups[False, each.column].append(each)
        tests = [
            _NumberTests(group) if is_number else _StringTests(group)
            for (is_number, _), group in groups.items()
        ]
        place = {each: at for at, each in enumerate(c for group in groups.values() for c in group)}
        longest = max(map(len, self.rules), default=1)
        members = [[place[each] for each in (rule * longest)[:longest]] for rule in self.rules]
        return tests, np.array(members, np.intp).reshape(-1, longest).T


def _differ(cells: NDArray[Any], values: NDArray[Any]) -> Any:
    return (cells < values) | (cells > values)


_COMPARISONS: dict[str, Callable[[Any, Any], Flags]] = {
    "==": np.equal,
    "!=": _differ,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}


class _NumberTests:
    """Conditions with one operator, on named columns or on the sparse block."""

    def __init__(self, conditions: Sequence[Condition]) -> None:
        self._conditions = conditions
        self._op = conditions[0].op
        self._names = [each.column for each in conditions]
        self._is_sparse = conditions[0].source == "sparse"
        self._values = np.array([each.numbers[:1] for each in conditions])

    def run(self, values: Values) -> Flags:
        if self._is_sparse and values.sparse is not None:
            cells = values.sparse[:, [each.position for each in self._conditions]].toarray().T
        else:
            cells = values.numbers.T[[values.positions[name] for name in self._names]]
        # Values are rounded as the cells were, or 0.1 in float32 would not equal 0.1.
        met: Flags
        if self._op == "missing":
            met = np.isnan(cells)
        elif self._op == "in":
            sets = (np.array(each.numbers, cells.dtype) for each in self._conditions)
            met = np.array(list(map(np.isin, cells, sets)))
        else:
            met = _COMPARISONS[self._op](cells, self._values.astype(cells.dtype, copy=False))
        return met


class _StringTests:
    """Conditions on one column, each distinct string being tested once."""

    def __init__(self, conditions: Sequence[Condition]) -> None:
        self._name = conditions[0].column
        self._is_negated = np.array([each.op == "!=" for each in conditions])
        self._if_missing = np.array([each.op == "missing" for each in conditions])
        self._is_special = self._is_negated.any() or self._if_missing.any()
        self._places: dict[str, dict[str, list[int]]] = {op: {} for op in ("==", *SEARCHES)}
        for place, each in enumerate(conditions):
            by_string = self._places[each.op if each.op in SEARCHES else "=="]
            for string in each.strings:
                by_string.setdefault(fold(string), []).append(place)
        self._prefix_lengths = {len(prefix) for prefix in self._places["starts_with"]}

    def run(self, values: Values) -> Flags:
        column = values.strings[self._name]
        met = np.zeros((len(self._if_missing), len(values)), bool)
        if len(values) <= _FEW_ROWS:
            for row, code in enumerate(column.codes.tolist()):
                if code != MISSING and (places := self._matches(column.levels[code])):
                    met[places, row] = True
        else:
            codes, lines = np.unique(column.codes, return_inverse=True)
            matches = [
                [] if code < 0 else self._matches(column.levels[code]) for code in codes.tolist()
            ]
            starts = np.cumsum([0, *map(len, matches)])
            entries = np.ones(starts[-1], bool), [*chain.from_iterable(matches)], starts
            rows, found = Sparse(entries, shape=(len(codes), len(met)))[lines].nonzero()
            met[found, rows] = True
        if self._is_special:
            is_missing = column.codes == MISSING
            met[self._is_negated] ^= ~is_missing
            met[self._if_missing] = is_missing
        return met

    def _matches(self, level: str) -> list[int]:
        folded, places = fold(level), self._places
        found = [*places["=="].get(folded, ())]
        for length in self._prefix_lengths:
            found += places["starts_with"].get(folded[:length], ())
        for substring, more in places["contains"].items():
            found += more * (substring in folded)
        if by_word := places["has_word"]:
            for word in by_word.keys() & split_words(level):
                found += by_word[word]
        return found
