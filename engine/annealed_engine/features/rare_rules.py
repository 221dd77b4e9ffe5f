"""Which rules would give away a value that few training rows hold."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from annealed_engine.columns.values import Strings, Values, fold
from annealed_engine.features.base import MIN_COMMON_ROWS
from annealed_engine.features.conditions import ORDERINGS, SEARCHES, Condition, Rule
from annealed_engine.features.matching import FLAGS_AT_ONCE, Matcher
from annealed_engine.numerics.arrays import Indices


def find_rare_rules(rules: Sequence[Rule], values: Values) -> Indices:
    """The positions of the rules that quote a value which few of these rows hold."""
    by_column = defaultdict(list)
    for each in dict.fromkeys(chain.from_iterable(rules)):
        by_column[each.source, each.column].append(each)
    rare: set[Condition] = set()
    for (source, name), conditions in by_column.items():
        if source == "sparse":
            rare.update(each for each in conditions if not set(each.numbers) <= {0, 1})
        elif name in values.strings:
            equalities = [each for each in conditions if each.op not in SEARCHES]
            rare.update(_rare_strings(equalities, values.strings[name]))
            rare.update(_rare_searches([c for c in conditions if c.op in SEARCHES], values))
        else:
            rare.update(_rare_numbers(conditions, values.column(name)))
    return np.array([at for at, rule in enumerate(rules) if not rare.isdisjoint(rule)], np.int32)


def _rare_numbers(conditions: list[Condition], cells: NDArray[Any]) -> Iterator[Condition]:
    ordered = np.sort(cells[~np.isnan(cells)])
    for each in conditions:
        numbers = np.array(each.numbers, ordered.dtype)
        below, up_to = ordered.searchsorted(numbers), ordered.searchsorted(numbers, "right")
        is_safe = up_to - below >= MIN_COMMON_ROWS
        if each.op in ORDERINGS:
            # A threshold may also lie between values, unless it marks off a few extreme ones.
            fewest = np.minimum(below, len(ordered) - below)
            is_safe |= (up_to == below) & (fewest >= MIN_COMMON_ROWS)
        if not is_safe.all():
            yield each


def _rare_strings(conditions: list[Condition], column: Strings) -> Iterator[Condition]:
    if not conditions:
        return
    key = str if column.keeps_case else fold
    rows: Counter[str] = Counter()
    codes, counts = column.tally()
    for code, count in zip(codes.tolist(), counts.tolist(), strict=True):
        rows[key(column.levels[code])] += count
    for each in conditions:
        if any(rows[key(string)] < MIN_COMMON_ROWS for string in each.strings):
            yield each


def _rare_searches(conditions: list[Condition], values: Values) -> Iterator[Condition]:
    matcher, rows = Matcher(conditions), np.zeros(len(conditions), np.int64)
    for block in values.slices(FLAGS_AT_ONCE // max(len(conditions), 1) + 1):
        if (rows >= MIN_COMMON_ROWS).all():
            break
        rows += matcher.met(values.take(block)).sum(axis=1)
    return (each for each in conditions if rows[matcher.places[each]] < MIN_COMMON_ROWS)
