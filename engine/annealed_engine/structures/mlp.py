"""A perceptron with one hidden layer: s = f(x U + c) V + b.

U: `hidden_weights`    c: `hidden_bias`    f: `activation`    V: `weights`    b: `bias`
"""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from annealed_engine.numerics.arrays import Floats, Indices, Matrix

Activation: TypeAlias = Literal["tanh", "relu"]


def activate(inputs: Floats, activation: Activation) -> Floats:
    """Apply the activation in place."""
    if activation == "tanh":
        return np.tanh(inputs, out=inputs)
    return np.maximum(inputs, 0, out=inputs)


@dataclass(frozen=True, eq=False)
class Mlp:
    hidden_weights: Floats
    """(width, units)."""
    hidden_bias: Floats
    activation: Activation
    weights: Floats
    """(units, cells)."""
    bias: Floats
    cell_classes: Indices
    kind: Literal["mlp"] = "mlp"

    def __post_init__(self) -> None:
        if not (
            self.hidden_weights.ndim == self.weights.ndim == 2
            and self.hidden_bias.shape == self.hidden_weights.shape[1:] == (self.units,)
            and self.bias.shape == self.cell_classes.shape == self.weights.shape[1:]
        ):
            raise ValueError("the perceptron's arrays do not match in shape")

    @property
    def width(self) -> int:
        return len(self.hidden_weights)

    @property
    def units(self) -> int:
        return len(self.weights)

    @property
    def parameter_count(self) -> int:
        return self.hidden_weights.size + self.hidden_bias.size + self.weights.size + self.bias.size

    def activations(self, matrix: Matrix) -> Floats:
        """(rows, units)."""
        inputs: Floats = matrix @ self.hidden_weights
        inputs += self.hidden_bias
        return activate(inputs, self.activation)

    def scores(self, matrix: Matrix) -> Floats:
        return self.activations(matrix) @ self.weights + self.bias
