"""What a new rule would gain, from the sums of its rows' residuals g and curvatures h.

A Newton step on its weights, with all others fixed, gains

    ½ Σₖ gₖ² / (hₖ + l2)

once g and h are centred on those of the rows among which the rule chooses.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from annealed_engine.features.conditions import Condition
from annealed_engine.numerics.arrays import Floats

Found: TypeAlias = tuple[float, Condition]
"""A condition, after its gain."""
PRICE_OF_CONDITION = 1.5
"""In log likelihood, for each further condition of a rule or category of a set.
Each makes the rule the best of more candidates, and so likelier to gain by chance."""


@dataclass(frozen=True, eq=False)
class Gain:
    """The gain of a rule, as a function of the sums over its rows."""

    among: Floats
    """(2 × classes,): the sums of the rows among which rules choose, residuals first."""
    ridge: float

    def __call__(self, sums: Floats) -> Floats:
        """From (..., 2 × classes) sums to (...) gains."""
        # Classes go first, since NumPy is slow along a short last axis.
        residuals, curvatures = sums.reshape(-1, 2, len(self.among) // 2).transpose(1, 2, 0).copy()
        all_residuals, all_curvatures = self.among.reshape(2, -1, 1)
        shares = curvatures / (all_curvatures + self.ridge)
        residuals -= shares * all_residuals
        curvatures -= np.multiply(shares, curvatures, out=shares)
        np.abs(curvatures, out=curvatures)
        curvatures += self.ridge
        steps = np.divide(residuals, curvatures, out=curvatures)
        gains: Floats = 0.5 * np.einsum("kn,kn->n", steps, residuals)
        return gains.reshape(sums.shape[:-1])

    def step(self, sums: Floats) -> Floats:
        """From one rule's (2 × classes,) sums to the (classes,) weights that bring its gain."""
        (residuals, curvatures), among = sums.reshape(2, -1), self.among.reshape(2, -1)
        shares = curvatures / (among[1] + self.ridge)
        step: Floats = (shares * among[0] - residuals) / (curvatures * (1 - shares) + self.ridge)
        return step


def largest(gains: Floats, count: int) -> list[int]:
    """The places of up to `count` gains, all positive."""
    best = np.argpartition(-gains, count)[:count] if len(gains) > count else np.arange(len(gains))
    return sorted(best[gains[best] > 0].tolist())
