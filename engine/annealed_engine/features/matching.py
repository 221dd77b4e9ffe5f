"""Testing rows against many conditions at once."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from annealed_engine.columns.values import MISSING, Strings, Values, fold
from annealed_engine.features.conditions import NUMBER_SOURCES, SEARCHES, Condition
from annealed_engine.features.terms import split_words
from annealed_engine.numerics.arrays import Flags, Sparse, take_columns

FLAGS_AT_ONCE = 2**25
"""Rows times conditions that a caller should test together, which bounds the memory."""
_FEW_ROWS = 64
"""Up to so many rows, matching each costs less than finding the distinct values first."""
_COMPARISONS: dict[str, Callable[[Any, Any], Flags]] = {
    "==": np.equal,
    "!=": lambda cells, value: (cells < value) | (cells > value),
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}


class Matcher:
    """Distinct conditions, in groups that are each tested in one go."""

    def __init__(self, conditions: Iterable[Condition]) -> None:
        by_operator: dict[tuple[bool, str], list[Condition]] = defaultdict(list)
        by_column: dict[str, list[Condition]] = defaultdict(list)
        for each in dict.fromkeys(conditions):
            if each.source in NUMBER_SOURCES:
                by_operator[each.source == "sparse", each.op].append(each)
            else:
                by_column[each.column].append(each)
        self._tests: list[_NumberTests | _StringTests] = [
            *map(_NumberTests, by_operator.values()),
            *map(_StringTests, by_column.values()),
        ]
        in_order = chain(*by_operator.values(), *by_column.values())
        self.places = {each: place for place, each in enumerate(in_order)}

    def met(self, values: Values) -> Flags:
        """Whether each row meets each condition: (conditions, rows), in the order of `places`."""
        results = [test.run(values) for test in self._tests]
        return np.concatenate(results or [np.empty((0, len(values)), bool)])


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
            positions = [each.position for each in self._conditions]
            columns, places = np.unique(positions, return_inverse=True)
            cells = take_columns(values.sparse, columns).toarray().T[places]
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
        self._heeds_gaps = self._is_negated.any() or self._if_missing.any()
        self._places: dict[str, dict[str, list[int]]] = {op: {} for op in ("==", *SEARCHES)}
        """By operator and folded string, the places of the conditions that name it."""
        self._spelt: dict[str, list[int]] = {}
        """The same for equality, by the strings as they are spelt."""
        for place, each in enumerate(conditions):
            op = each.op if each.op in SEARCHES else "=="
            for string in each.strings:
                self._places[op].setdefault(fold(string), []).append(place)
                if op == "==":
                    self._spelt.setdefault(string, []).append(place)
        self._prefix_lengths = {len(prefix) for prefix in self._places["starts_with"]}

    def run(self, values: Values) -> Flags:
        column = values.strings[self._name]
        met = np.zeros((len(self._if_missing), len(values)), bool)
        if len(values) <= _FEW_ROWS:
            for row, code in enumerate(column.codes.tolist()):
                if code != MISSING and (places := self._matches(column, code)):
                    met[places, row] = True
        else:
            codes, lines = np.unique(column.codes, return_inverse=True)
            matches = [[] if code < 0 else self._matches(column, code) for code in codes.tolist()]
            starts = np.cumsum([0, *map(len, matches)])
            entries = np.ones(starts[-1], bool), [*chain.from_iterable(matches)], starts
            rows, found = Sparse(entries, shape=(len(codes), len(met)))[lines].nonzero()
            met[found, rows] = True
        if self._heeds_gaps:
            is_missing = column.codes == MISSING
            met[self._is_negated] ^= ~is_missing
            met[self._if_missing] = is_missing
        return met

    def _matches(self, column: Strings, code: int) -> list[int]:
        level = column.levels[code]
        folded, places = fold(level), self._places
        equal = self._spelt.get(level) if column.keeps_case else places["=="].get(folded)
        found = [*equal] if equal else []
        for length in self._prefix_lengths:
            found += places["starts_with"].get(folded[:length], ())
        for substring, more in places["contains"].items():
            found += more * (substring in folded)
        if by_word := places["has_word"]:
            for word in by_word.keys() & split_words(level):
                found += by_word[word]
        return found
