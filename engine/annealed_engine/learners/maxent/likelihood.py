"""The objective of conditional maximum entropy, whose dual is the likelihood.

    F(θ) = Σₙ wₙ (log Σₖ exp sₙₖ − sₙ,yₙ) + l2/2 |W|² + l1 |W|₁         sₙ = xₙ W + b
    ∂F/∂W = Σₙ wₙ xₙᵀ (pₙ − eₙ) + l2 W

    x  a row of the matrix     w  its weight     e  its label, one-hot     p  softmax of s

A teacher's probabilities may stand for e, and sₙ,yₙ is then sₙ · eₙ.

The parameters θ are one table, (width + 1, weighed classes): W, with b as its last row. Two classes
may share one column, the second's, and the first class then scores zero.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import iadd

import numpy as np

from annealed_engine.features.conditions import Rule
from annealed_engine.learners.maxent.sample import Sample
from annealed_engine.learners.maxent.signs import Signs, rule_sign
from annealed_engine.numerics.arrays import Flags, Floats
from annealed_engine.numerics.blocks import MapBlocks
from annealed_engine.numerics.lbfgs import Vector

_CRUSHING_PENALTY = 1e18
"""No weight survives this, and its square still fits float32."""


@dataclass(frozen=True, eq=False)
class Prior:
    """What is asked of the parameters, whatever the rows say."""

    l2: float = 0.0
    l1: float = 0.0
    intercept: bool = True
    features: Flags | None = None
    """(width, weighed classes): the pairs of column and class that have a weight, if not all."""
    signs: Signs | None = None

    def scaled(self, factor: float) -> "Prior":
        l2, l1 = (min(penalty * factor, _CRUSHING_PENALTY) for penalty in (self.l2, self.l1))
        return replace(self, l2=l2, l1=l1)

    def weighed_classes(self, class_count: int) -> int:
        if self.features is not None:
            return int(self.features.shape[1])
        return 1 if class_count == 2 else class_count

    def widened(self, rules: Sequence[Rule], class_count: int) -> "Prior":
        """With a column for each of these rules, which is weighed for every class."""
        features = self.features
        if features is not None:
            features = np.vstack([features, every_class(len(rules), class_count)])
        return replace(self, features=features, signs=self.signs and self.signs.widened(rules))

    def admits(self, rule: Rule, step: float) -> bool:
        """Whether the rule may have a weight of the sign of `step`, for the second class."""
        sign = 0 if self.signs is None else rule_sign(rule, self.signs.directions)
        return sign is not None and sign * step >= 0

    def sign_table(self, table: Floats) -> Floats | None:
        return None if self.signs is None else self.signs.table(table.shape[1])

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
