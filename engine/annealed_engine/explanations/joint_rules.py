"""The effects of rules over several columns, shared out row by row.

A rule that holds owes that to all its conditions alike. One that does not owes it only to those
that fail, and the others must not be given as a reason.
"""

import numpy as np
from scipy import sparse

from annealed_engine.classifier.members import Member
from annealed_engine.columns.values import Values
from annealed_engine.explanations.sources import Sources
from annealed_engine.features.conditions import Rule
from annealed_engine.features.rules import Rules
from annealed_engine.numerics.arrays import Indices, Matrix, Sparse, as_dense
from annealed_engine.structures.paths import sparse_like


class JointRules:
    """Some of a member's rules, by their places in its encoding."""

    def __init__(self, rules: dict[int, Rule], sources: Sources, in_use: Indices) -> None:
        conditions = [each for rule in rules.values() for each in rule]
        self._places = np.array(list(rules))
        self._conditions = Rules(tuple((each,) for each in conditions))
        self._lengths = np.array([len(rule) for rule in rules.values()])
        self._rule_of = np.arange(len(rules)).repeat(self._lengths)
        self._rules = _one_hot(self._rule_of, len(rules)).T.tocsr()
        owners = in_use.searchsorted([sources.number(each.column) for each in conditions])
        self._owners = _one_hot(owners, len(in_use))

    @classmethod
    def of(cls, member: Member, sources: Sources, in_use: Indices) -> "JointRules | None":
        """The member's rules that have a mean, and so an effect even where they do not hold."""
        if member.background is None:
            return None
        columns = member.background.columns
        with_mean = range(member.encoding.width) if columns is None else set(columns.tolist())
        rules = {
            place: rule
            for part, span in member.encoding.spans
            for place, rule in enumerate(part.conjunctions, span.start)
            if place in with_mean and len({each.column for each in rule}) > 1
        }
        return cls(rules, sources, in_use) if rules else None

    def set_apart(self, owners: Sparse) -> Sparse:
        """`owners`, with a further column for each of these rules, which owns its effect."""
        own = _one_hot(self._places, owners.shape[0]).T
        return sparse.hstack([owners * (1 - own.sum(axis=1))[:, None], own], format="csr")

    def share_out(self, effects: Matrix, values: Values) -> Matrix:
        """From effects by the owners of `set_apart`, to effects by the user's columns."""
        count = self._owners.shape[1]
        fails = ~self._conditions.holds(values)
        failures = self._rules @ fails.astype(np.float32)
        holds = failures == 0
        each = as_dense(effects[:, count:]).T / (failures + holds * self._lengths[:, None])
        shares = each.astype(np.float32)[self._rule_of] * (fails | holds[self._rule_of])
        return effects[:, :count] + sparse_like(effects, shares.T) @ self._owners


def _one_hot(columns: Indices, width: int) -> Sparse:
    """A row for each of `columns`, with a one there."""
    entries = np.ones(len(columns), np.float32), columns, np.arange(len(columns) + 1)
    return Sparse(entries, shape=(len(columns), width))
