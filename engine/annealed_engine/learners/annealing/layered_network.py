"""A perceptron of several layers, as a function of its weights, under dropout.

h_1 = f(U' (a * (x - m)) + c)        h_l = f(W_l' h_l-1 + c_l)        s = V' h_last + b

a: a learned scale for each input, with an L1 penalty (Holzmüller, Grinsztajn and Steinwart,
2024), which lets the network drop inputs as trees do        m: the inputs' mean
"""

from dataclasses import replace

import numpy as np

from annealed_engine.learners.annealing.network import Arrays, Network, PullBack, Sweep, sum_rows
from annealed_engine.numerics.arrays import Floats, Matrix
from annealed_engine.structures.mlp import Layer, Mlp, activate

_SCALE_RATE = 8.0
"""Input scales move this much faster than the weights."""
_SCALE_PENALTY = 5e-4
"""An L1 penalty, which turns off the inputs that do not help."""
_MASK_VALUES = 2**16
"""Masks are cut from one random draw at random offsets, since drawing each would be slow."""


class LayeredNetwork(Network[Mlp]):
    """A layered perceptron's scores and penalty, with their gradients."""

    def __init__(self, mlp: Mlp, mean: Floats, dropout: float, rng: np.random.Generator) -> None:
        self._mlp, self._mean, self._dropout, self._rng = mlp, mean, dropout, rng
        self._masks = np.zeros(0, np.float32)
        self.values_per_row = mlp.units + len(mlp.bias)
        first = mlp.hidden_weights, mlp.hidden_bias + mean @ mlp.hidden_weights
        inner = (array[0] for layer in mlp.inner for array in (layer.weights, layer.bias))
        self.start = (np.ones(mlp.width, np.float32), *first, *inner, mlp.weights, mlp.bias)
        self.scales = (_SCALE_RATE, *[1.0] * (len(self.start) - 1))

    def sweep(self, parameters: Arrays) -> Sweep:
        scale, matrices, biases = parameters[0], parameters[1::2], parameters[2::2]
        scaled = matrices[0] * scale[:, None]

        def score(matrix: Matrix) -> tuple[Floats, PullBack]:
            # Laid out (rows, units), in which the first and dearest product is fastest.
            outputs, slopes = [matrix], []
            inputs = matrix @ scaled
            inputs += biases[0] - self._mean @ scaled
            for weights, bias in zip(matrices[1:], biases[1:], strict=True):
                slopes.append(self._activate(inputs))
                outputs.append(inputs)
                inputs = inputs @ weights
                inputs += bias

            def pull_back(by_scores: Floats) -> Arrays:
                gradient, terms = by_scores.T, []
                for layer in reversed(range(len(matrices))):
                    terms += [sum_rows(gradient.T), outputs[layer].T @ gradient]
                    if layer:
                        gradient = gradient @ matrices[layer].T
                        gradient *= slopes[layer - 1]
                return terms[::-1]

            return np.ascontiguousarray(inputs.T), pull_back

        def finish(terms: Arrays) -> tuple[float, Arrays]:
            by_first = terms[0] - np.multiply.outer(self._mean, terms[1])
            by_scale = np.einsum("ij,ij->i", by_first, matrices[0])
            by_scale += _SCALE_PENALTY * np.sign(scale)
            by_first *= scale[:, None]
            return _SCALE_PENALTY * float(np.abs(scale).sum()), (by_scale, by_first, *terms[1:])

        return Sweep(score, finish)

    def structure(self, parameters: Arrays) -> Mlp:
        scale, first, first_bias, *inner, weights, bias = (each.copy() for each in parameters)
        first *= scale[:, None]
        return replace(
            self._mlp,
            hidden_weights=first,
            hidden_bias=first_bias - self._mean @ first,
            inner=tuple(
                Layer(w[None], b[None]) for w, b in zip(inner[::2], inner[1::2], strict=True)
            ),
            weights=weights,
            bias=bias,
        )

    def _activate(self, inputs: Floats) -> Floats:
        """Apply the activation and dropout in place, and return their slope."""
        if len(self._masks) < inputs.size + _MASK_VALUES:
            kept = self._rng.random(inputs.size + _MASK_VALUES) >= self._dropout
            self._masks = (kept / (1 - self._dropout)).astype(np.float32)
        offset = self._rng.integers(_MASK_VALUES)
        mask = self._masks[offset : offset + inputs.size].reshape(inputs.shape)
        if self._mlp.activation == "relu":
            slope: Floats = mask * (inputs > 0)
            inputs *= slope
        else:
            slope = mask * (1 - np.square(activate(inputs, "tanh")))
            inputs *= mask
        return slope
