"""The signs that weights must have for a model to be monotone.

A rule only ever starts to hold as x rises if its conditions on x are `>` or `>=`, and only ever
stops if they are `<` or `<=`. Either way its weight has one sign that is safe.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from annealed_engine.features.conditions import Rule
from annealed_engine.numerics.arrays import Floats

_TRENDS = {">": 1, ">=": 1, "<": -1, "<=": -1}


def rule_sign(rule: Rule, directions: Mapping[str, int]) -> int | None:
    """The sign that the second class's weight must have: 0 if any will do, `None` if none will."""
    signs = {
        directions[each.column] * _TRENDS.get(each.op, 0)
        for each in rule
        if each.column in directions and each.op != "missing"
    }
    return None if 0 in signs or len(signs) > 1 else sum(signs)


@dataclass(frozen=True, eq=False)
class Signs:
    """The sign that each column's weight must have."""

    directions: Mapping[str, int]
    """As `Problem.monotone`."""
    by_column: Floats
    """(width,), of the second class's weights."""

    def widened(self, rules: Sequence[Rule]) -> "Signs":
        added = [rule_sign(rule, self.directions) for rule in rules]
        assert None not in added
        return Signs(self.directions, np.append(self.by_column, np.array(added, np.float32)))

    def table(self, weighed_classes: int) -> Floats:
        """In the shape of the parameters. Any weight of the first class has the other sign."""
        return np.outer(np.append(self.by_column, 0), [-1, 1][-weighed_classes:]).astype(np.float32)
