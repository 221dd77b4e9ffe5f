"""A perceptron with one hidden layer, as a function of its weights.

h = f(U' x + c)        s = V' h + b        penalty = ridge / 2 * (|U|^2 + |V|^2)
"""

from dataclasses import replace

import numpy as np

from annealed_engine.learners.annealing.network import (
    Arrays,
    Network,
    PullBack,
    Sweep,
    project_rows,
    root_mean_square,
    squared_norm,
    sum_rows,
)
from annealed_engine.numerics.arrays import Floats, Matrix
from annealed_engine.structures.mlp import Mlp, activate


class MlpNetwork(Network[Mlp]):
    """A perceptron's scores and penalty, with their gradients."""

    def __init__(self, mlp: Mlp, *, ridge: float, weight_scale: float) -> None:
        self._mlp, self._ridge = mlp, ridge
        self.values_per_row = mlp.units + len(mlp.bias)
        self.start = mlp.hidden_weights, mlp.hidden_bias, mlp.weights, mlp.bias
        self.scales = (
            weight_scale,
            0.5,
            0.75 * (root_mean_square(mlp.weights) + 2 / mlp.units**0.5),
            0.5,
        )

    def sweep(self, parameters: Arrays) -> Sweep:
        hidden_weights, hidden_bias, weights, bias = parameters
        activation = self._mlp.activation

        def score(matrix: Matrix) -> tuple[Floats, PullBack]:
            hidden = project_rows(hidden_weights.T, matrix)
            hidden += hidden_bias[:, None]
            activate(hidden, activation)
            scores = weights.T @ hidden
            scores += bias[:, None]

            def pull_back(gradient: Floats) -> Arrays:
                by_inputs = weights @ gradient
                by_inputs *= 1 - np.square(hidden) if activation == "tanh" else hidden > 0
                return (
                    matrix.T @ by_inputs.T,
                    sum_rows(by_inputs),
                    hidden @ gradient.T,
                    sum_rows(gradient),
                )

            return scores, pull_back

        def finish(terms: Arrays) -> tuple[float, Arrays]:
            ridge = self._ridge
            penalty = ridge / 2 * (squared_norm(hidden_weights) + squared_norm(weights))
            return penalty, (
                terms[0] + ridge * hidden_weights,
                terms[1],
                terms[2] + ridge * weights,
                terms[3],
            )

        return Sweep(score, finish)

    def structure(self, parameters: Arrays) -> Mlp:
        hidden_weights, hidden_bias, weights, bias = parameters
        return replace(
            self._mlp,
            hidden_weights=hidden_weights,
            hidden_bias=hidden_bias,
            weights=weights,
            bias=bias,
        )
