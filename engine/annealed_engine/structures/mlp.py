"""A perceptron: s = f(... f(f(x U + c) W_1 + c_1) ...) V + b.

U: `hidden_weights`    c: `hidden_bias`    f: `activation`    W, c: `inner`    V: `weights`
b: `bias`

The units of a layer fall into heads, and an inner layer joins units of one head only. That is how
one structure holds the sum of several networks.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from annealed_engine.numerics.arrays import Floats, Matrix
from annealed_engine.numerics.graph import Node, join
from annealed_engine.numerics.precision import Bits, byte_precision, round_to
from annealed_engine.numerics.products import FEW_ROWS, is_few, multiply
from annealed_engine.structures.base import OutputClasses, Structure
from annealed_engine.structures.paths import Contest, Paths

Activation: TypeAlias = Literal["tanh", "relu"]


def activate(inputs: NDArray[Any], activation: Activation) -> NDArray[Any]:
    """Apply the activation in place."""
    if activation == "tanh":
        np.tanh(inputs, out=inputs)
    else:
        inputs.clip(0, np.inf, out=inputs)  # Several times faster than a maximum with 0.
    return inputs


@dataclass(frozen=True, eq=False)
class Layer:
    """A hidden layer after the first."""

    weights: Floats
    """(heads, units of a head, units of a head)."""
    bias: Floats
    """(heads, units of a head)."""

    def fits(self, units: int) -> bool:
        square = (*self.bias.shape, *self.bias.shape[1:])
        return self.bias.ndim == 2 and self.weights.shape == square and self.bias.size == units

    def forward(self, activations: NDArray[Any]) -> NDArray[Any]:
        """The inputs of this layer's units; both arrays are (rows, units)."""
        inputs = self._by_head(activations, self.weights)
        inputs += self.bias.ravel()
        return inputs

    def backward(self, slopes: NDArray[Any]) -> NDArray[Any]:
        return self._by_head(slopes, self.weights.transpose(0, 2, 1))

    def graph(self, activations: Node) -> Node:
        heads = np.arange(self.bias.size).reshape(self.bias.shape)
        products = [activations.take(own) @ w for own, w in zip(heads, self.weights, strict=True)]
        return join(products) + self.bias

    def _by_head(self, values: NDArray[Any], weights: Floats) -> NDArray[Any]:
        shape = len(values), *self.bias.shape
        if len(values) <= FEW_ROWS:
            return np.asarray(values.reshape(shape)[:, :, None] @ weights).reshape(values.shape)
        products = np.empty(shape, values.dtype)
        np.matmul(values.reshape(shape).swapaxes(0, 1), weights, out=products.swapaxes(0, 1))
        return products.reshape(values.shape)


@dataclass(frozen=True, eq=False)
class Mlp(Structure):
    """A perceptron of one hidden layer or, with `inner`, of several."""

    hidden_weights: Floats
    """(width, units of a layer)."""
    hidden_bias: Floats
    activation: Activation
    weights: Floats
    """(units of a layer, outputs)."""
    bias: Floats
    output_classes: OutputClasses
    inner: tuple[Layer, ...] = ()
    kind: Literal["mlp"] = "mlp"

    def __post_init__(self) -> None:
        if not (
            self.hidden_weights.ndim == self.weights.ndim == 2
            and self.hidden_bias.shape == self.hidden_weights.shape[1:] == self.weights.shape[:1]
            and self.bias.shape == self.output_classes.shape == self.weights.shape[1:]
            and all(layer.fits(len(self.weights)) for layer in self.inner)
        ):
            raise ValueError("the perceptron's arrays do not match in shape")

    @classmethod
    def sum_of(cls, terms: Sequence["Mlp"]) -> "Mlp":
        """One structure whose scores are the sum of those of `terms`, which have one shape."""
        inner = tuple(
            Layer(np.vstack([each.weights for each in row]), np.vstack([each.bias for each in row]))
            for row in zip(*(each.inner for each in terms), strict=True)
        )
        return replace(
            terms[0],
            hidden_weights=np.hstack([each.hidden_weights for each in terms]),
            hidden_bias=np.concatenate([each.hidden_bias for each in terms]),
            inner=inner,
            weights=np.vstack([each.weights for each in terms]),
            bias=np.sum([each.bias for each in terms], axis=0),
        )

    def in_bytes(self) -> "Mlp":
        """The same network, with its largest arrays rounded to one byte a weight."""
        inner = tuple(replace(each, weights=byte_precision(each.weights)) for each in self.inner)
        return replace(self, hidden_weights=byte_precision(self.hidden_weights), inner=inner)

    @property
    def width(self) -> int:
        return len(self.hidden_weights)

    @property
    def units(self) -> int:
        return len(self.weights) * (1 + len(self.inner))

    @property
    def parameter_count(self) -> int:
        matrices = self.hidden_weights, *(each.weights for each in self.inner), self.weights
        return sum(each.size for each in matrices) + self.units + self.bias.size

    @property
    def method(self) -> str:
        return "deep_lift" if self.inner else "integrated_gradients"

    def scores(self, matrix: Matrix) -> Floats:
        inputs = multiply(matrix, self.hidden_weights)
        inputs += self.hidden_bias
        for layer in self.inner:
            inputs = layer.forward(activate(inputs, self.activation))
        return multiply(activate(inputs, self.activation), self.weights) + self.bias

    def scores_rows_alone(self, matrix: Matrix) -> bool:
        return is_few(matrix)

    def contributions(self, paths: Paths, contest: Contest) -> Matrix:
        """DeepLIFT (Shrikumar et al., 2017), in which each unit's slope is that of its chord.

        With one layer a unit's input is linear along the path, so that is its mean slope there.
        """
        first, last = paths.products(self.hidden_weights)
        first += self.hidden_bias
        last += self.hidden_bias
        chords = [self._chords(first, last)]
        for layer in self.inner:
            first, last = layer.forward(first), layer.forward(last)
            chords.append(self._chords(first, last))
        slopes = chords.pop() * contest.lead(self.weights.T, last.dtype)
        for layer in reversed(self.inner):
            slopes = chords.pop() * layer.backward(slopes)
        return paths.low_rank(slopes, self.hidden_weights)

    def rounded(self, bits: Bits) -> Self:
        return replace(
            self,
            hidden_weights=round_to(self.hidden_weights, bits),
            hidden_bias=round_to(self.hidden_bias, 16),
            inner=tuple(Layer(round_to(x.weights, bits), round_to(x.bias, 16)) for x in self.inner),
            weights=round_to(self.weights, bits),
        )

    def graph(self, row: Node) -> Node:
        def units(inputs: Node) -> Node:
            return inputs.apply("tanh") if self.activation == "tanh" else inputs.combine("max", 0)

        activations = units(row @ self.hidden_weights + self.hidden_bias)
        for layer in self.inner:
            activations = units(layer.graph(activations))
        return activations @ self.weights + self.bias

    def _chords(self, first: NDArray[Any], last: NDArray[Any]) -> NDArray[Any]:
        """Each unit's slope between two inputs, which it activates in place."""
        run = last - first
        rise: NDArray[Any] = activate(last, self.activation) - activate(first, self.activation)
        if np.count_nonzero(is_still := run == 0):
            # Columns can cancel out in a unit. Its tangent still gives each of them its share.
            still = last[is_still]
            rise[is_still] = 1 - still**2 if self.activation == "tanh" else still > 0
            run[is_still] = 1
        rise /= run
        # Rounding can make a short chord steeper than either activation ever is.
        return rise.clip(0, 1, out=rise)
