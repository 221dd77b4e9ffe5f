"""Nearest prototype: s_m = -d(x, w_m) (Miller, Rao, Rose and Gersho, 1995, equation 1).

    w: `centres`    d: `metric`, whose scale holds the paper's gamma

Dropping x'Mx, which is the same for every prototype, leaves s_m = 2 x'M w_m - w_m'M w_m.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from annealed_engine.numerics.arrays import Floats, Indices, Matrix
from annealed_engine.structures.centred import Centred


@dataclass(frozen=True, eq=False)
class Prototypes(Centred):
    cell_classes: Indices
    support: Indices
    """(prototypes,), how many training rows are nearest to each."""
    distance_quantiles: Floats
    """Evenly spaced quantiles, 0 to 1, of the training rows' distance to the nearest prototype."""
    kind: Literal["prototype"] = "prototype"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (
            self.cell_classes.shape == self.support.shape == (self.units,)
            and self.distance_quantiles.ndim == 1
            and len(self.distance_quantiles) > 1
        ):
            raise ValueError("the prototypes' arrays do not match in shape")

    @property
    def parameter_count(self) -> int:
        return self.centres.size + self.metric.factors.size

    @cached_property
    def _linear(self) -> tuple[Floats, Floats]:
        weights = 2 * self.metric.weigh(self.centres)
        return np.ascontiguousarray(weights.T), -self.metric.lengths(self.centres)

    def as_linear(self) -> tuple[Floats, Floats]:
        """Weights (width, prototypes) and bias such that `scores` is `matrix @ weights + bias`."""
        return self._linear

    def scores(self, matrix: Matrix) -> Floats:
        weights, bias = self._linear
        scores: Floats = matrix @ weights
        scores += bias
        return scores
