"""The objective of conditional maximum entropy, whose dual is the likelihood.

    F(θ) = Σₙ wₙ (log Σₖ exp sₙₖ − sₙ,yₙ) + l2/2 |W|² + l1 |W|₁         sₙ = xₙ W + b
    ∂F/∂W = Σₙ wₙ xₙᵀ (pₙ − eₙ) + l2 W

    x  a row of the matrix     w  its weight     e  its label, one-hot     p  softmax of s

A teacher's probabilities may stand for e, and sₙ,yₙ is then sₙ · eₙ.

The parameters θ are one table, (width + 1, weighed classes): W, with b as its last row. Two classes
may share one column, the second's, and the first class then scores zero.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import iadd

import numpy as np

from annealed_engine.features.conditions import Rule
from annealed_engine.learners.maxent.sample import Sample
from annealed_engine.numerics.arrays import Flags, Floats
from annealed_engine.numerics.blocks import MapBlocks
from annealed_engine.numerics.lbfgs import Vector

_CRUSHING_PENALTY = 1e18
"""No weight survives this, and its square still fits float32."""
_TRENDS = {">": 1, ">=": 1, "<": -1, "<=": -1}


@dataclass(frozen=True, eq=False)
class Prior:
    """What is asked of the parameters, whatever the rows say."""

    l2: float = 0.0
    l1: float = 0.0
    intercept: bool = True
    features: Flags | None = None
    """(width, weighed classes): the pairs of column and class that have a weight, if not all."""
    signs: Floats | None = None
    """(width,): the sign that keeps a model monotone, for each weight of the second class."""
    directions: Mapping[str, int] = field(default_factory=dict)
    """As `Problem.monotone`. The sign of each further rule follows from them."""

    def scaled(self, factor: float) -> "Prior":
        l2, l1 = (min(penalty * factor, _CRUSHING_PENALTY) for penalty in (self.l2, self.l1))
        return replace(self, l2=l2, l1=l1)

    def weighed_classes(self, class_count: int) -> int:
        return 1 if class_count == 2 and self.features is None else class_count

    def widened(self, rules: Sequence[Rule]) -> "Prior":
        """With a column for each of these rules, which is weighed for every class."""
        features, signs = self.features, self.signs
        if features is not None:
            features = np.vstack([features, every_class(len(rules), features.shape[1])])
        if signs is not None:
            added = [rule_sign(rule, self.directions) for rule in rules]
            assert None not in added
            signs = np.append(signs, np.array(added, np.float32))
        return replace(self, features=features, signs=signs)

    def sign_table(self, table: Floats) -> Floats | None:
        """The signs in the shape of `table`. Any weight of the first class has the other sign."""
        if self.signs is None:
            return None
        return np.outer(np.append(self.signs, 0), [-1, 1][-table.shape[1] :]).astype(np.float32)

    def stuck_at_zero(self, table: Floats) -> Flags:
        """The weights that sit where the objective has a corner, of L1 or of a sign."""
        is_stuck: Flags = table == 0
        is_stuck[-1] = False
        if not self.l1:
            is_stuck &= False if (signs := self.sign_table(table)) is None else signs != 0
        return is_stuck

    def hold(self, table: Floats) -> Floats:
        """Zero, in place, what is not a parameter."""
        if self.features is not None:
            table[:-1] *= self.features
        if not self.intercept:
            table[-1] = 0
        return table


def every_class(columns: int, class_count: int) -> Flags:
    """The features of ordinary columns: one for each class, or just the second of two."""
    features = np.ones((columns, class_count), bool)
    features[:, 0] = class_count > 2
    return features


def rule_sign(rule: Rule, directions: Mapping[str, int]) -> int | None:
    """The sign that the second class's weight must have: 0 if any will do, `None` if none will.

    A rule only ever starts to hold as x rises if its conditions on x are `>` or `>=`, and only ever
    stops if they are `<` or `<=`. Either way its weight has one sign that is safe.
    """
    signs = {
        directions[each.column] * _TRENDS.get(each.op, 0)
        for each in rule
        if each.column in directions and each.op != "missing"
    }
    return None if 0 in signs or len(signs) > 1 else sum(signs)


class Likelihood:
    """The smooth part of F and its gradient, over the flattened table."""

    def __init__(self, sample: Sample, prior: Prior, map_blocks: MapBlocks = map) -> None:
        self.sample, self.prior = sample, prior
        self.shape = sample.width + 1, prior.weighed_classes(sample.class_count)
        self.losses = np.ones(len(sample), np.float32)
        """Each row's weighted negative log likelihood, at the last point evaluated."""
        self.value, self.gradient = math.inf, np.zeros(self.shape, np.float32)
        """Also at that point."""
        self.map_blocks = map_blocks

    def __call__(self, point: Vector) -> tuple[float, Vector]:
        table = point.reshape(self.shape)

        def evaluate(number: int) -> Floats:
            block = self.sample.blocks[number]
            scores = block.scores(table)
            self.losses[self.sample.spans[number]] = block.losses(scores)
            return block.sum_rows(block.weigh(block.residuals(scores)[-self.shape[1] :]))

        gradient = reduce(iadd, self.map_blocks(evaluate, range(len(self.sample.blocks))))
        value = float(self.losses.sum(dtype=np.float64))
        if self.prior.l2:
            pull = np.float32(self.prior.l2) * table[:-1]
            gradient[:-1] += pull
            pull *= table[:-1]
            value += 0.5 * float(pull.sum(dtype=np.float64))
        self.value, self.gradient = value, self.prior.hold(gradient)
        return value, gradient.reshape(-1)
