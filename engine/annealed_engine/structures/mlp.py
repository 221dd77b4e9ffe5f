"""A perceptron with one hidden layer: s = f(x U + c) V + b.

U: `hidden_weights`    c: `hidden_bias`    f: `activation`    V: `weights`    b: `bias`
"""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from annealed_engine.numerics.arrays import Doubles, Floats, Indices, Matrix
from annealed_engine.numerics.graph import Node
from annealed_engine.structures.base import Structure
from annealed_engine.structures.paths import NEGLIGIBLE, Contest, Paths

Activation: TypeAlias = Literal["tanh", "relu"]


def activate(inputs: Floats, activation: Activation) -> Floats:
    """Apply the activation in place."""
    if activation == "tanh":
        return np.tanh(inputs, out=inputs)
    return np.maximum(inputs, 0, out=inputs)


@dataclass(frozen=True, eq=False)
class Mlp(Structure):
    method = "integrated_gradients"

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

    def contributions(self, paths: Paths, contest: Contest) -> Doubles:
        """A unit's input is linear along the path, so its mean slope is that of the chord."""
        weights = self.hidden_weights[paths.columns].astype(np.float64)
        first, last = (
            paths.start @ weights + self.hidden_bias,
            paths.end @ weights + self.hidden_bias,
        )
        if self.activation == "tanh":
            rise, tangent = np.tanh(last) - np.tanh(first), 1 - np.tanh(first) ** 2
        else:
            rise, tangent = np.maximum(last, 0) - np.maximum(first, 0), np.heaviside(first, 0)
        run = last - first
        chords = np.divide(rise, run, out=tangent, where=np.abs(run) > NEGLIGIBLE)
        slopes: Doubles = (chords * contest.lead(self.weights.T)) @ weights.T
        return (paths.end - paths.start) * slopes

    def graph(self, row: Node) -> Node:
        hidden = row @ self.hidden_weights + self.hidden_bias
        units = hidden.apply("tanh") if self.activation == "tanh" else hidden.combine("max", 0)
        return units @ self.weights + self.bias
