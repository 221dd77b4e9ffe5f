"""Radial basis functions: s_j = b_j + sum_k V_kj exp(-a_k d(x, w_k)).

w: `centres`    d: `metric`    a: `precisions`    V: `weights`    b: `bias`
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from annealed_engine.numerics.arrays import Floats, Indices, Matrix
from annealed_engine.numerics.softmax import LOWEST_EXPONENT
from annealed_engine.structures.centred import Centred


@dataclass(frozen=True, eq=False)
class Rbf(Centred):
    precisions: Floats
    """(units,), positive; the larger, the narrower the unit."""
    weights: Floats
    """(units, cells)."""
    bias: Floats
    cell_classes: Indices
    kind: Literal["rbf"] = "rbf"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (
            self.weights.ndim == 2
            and self.precisions.shape == (len(self.weights),) == (self.units,)
            and self.bias.shape == self.cell_classes.shape == self.weights.shape[1:]
        ):
            raise ValueError("the radial basis network's arrays do not match in shape")
        if (self.precisions <= 0).any():
            raise ValueError("a radial unit's precision must be positive")

    @property
    def parameter_count(self) -> int:
        arrays = self.centres, self.metric.factors, self.precisions, self.weights, self.bias
        return sum(array.size for array in arrays)

    def activations(self, matrix: Matrix) -> Floats:
        """(rows, units), between 0 and 1."""
        exponents = self.distances(matrix)
        exponents *= -self.precisions
        np.maximum(exponents, LOWEST_EXPONENT, out=exponents)
        return np.exp(exponents, out=exponents)

    def scores(self, matrix: Matrix) -> Floats:
        return self.activations(matrix) @ self.weights + self.bias
