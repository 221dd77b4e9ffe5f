"""The weights of a committee: a logarithmic opinion pool, fitted on held-out rows.

P = softmax(sum_m w_m s_m)        minimising  -log likelihood + PULL / 2 * |w - 1 / M|^2

s_m: the calibrated scores of member m, one of M
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from annealed_engine.numerics.arrays import Doubles, Floats, Indices
from annealed_engine.numerics.softmax import softmax_in_place

_PULL = 10.0
"""Towards equal weights. A few hundred rows tell like members apart about this well."""
_LEAST_SHARE = 0.08
"""A member with less of the weight is not worth its bytes and its time."""
_LEAST_SAVING, _LUCK = 0.005, 0.5
"""What a member must save: this share of the loss for doubling the cost, and these nats."""
_NEWTON_STEPS = 12


@dataclass(frozen=True, eq=False)
class ModelScores:
    """What several models said of the same rows."""

    scores: Floats
    """(models, classes, rows), finite."""
    labels: Indices
    weights: Floats
    """With a mean of one."""

    def take(self, rows: Indices) -> "ModelScores":
        return ModelScores(self.scores.take(rows, axis=2), self.labels[rows], self.weights[rows])

    def loss(self, models: Sequence[int], weights: Doubles) -> float:
        return self._evaluate(self.scores[list(models)], weights)[0]

    def pool(self, models: Sequence[int]) -> tuple[Doubles, float]:
        """The weights of these models, by Newton's method; and the summed loss under them."""
        scores, equal = self.scores[list(models)], np.full(len(models), 1 / len(models))
        own = scores[:, self.labels, np.arange(len(self.labels))]
        weights = equal.copy()
        loss, shares = self._evaluate(scores, weights)
        for _ in range(_NEWTON_STEPS):
            expected = np.einsum("mcr,cr->mr", scores, shares)
            gradient = (expected - own) @ self.weights + _PULL * (weights - equal)
            centred = (scores - expected[:, None]) * np.sqrt(shares * self.weights)
            centred = centred.reshape(len(models), -1)
            step = np.linalg.solve(centred @ centred.T + _PULL * np.eye(len(models)), gradient)
            if step @ gradient < 1e-2:
                break
            # A step of more than a whole weight has left the region where the model holds.
            weights = weights - step / max(np.abs(step).max(), 1)
            loss, shares = self._evaluate(scores, weights)
        return weights, loss

    def _evaluate(self, scores: Floats, weights: Doubles) -> tuple[float, Floats]:
        shares = np.tensordot(weights.astype(np.float32), scores, 1)
        own = shares[self.labels, np.arange(len(self.labels))]
        return float((softmax_in_place(shares, axis=0) - own) @ self.weights), shares


def choose_weights(
    model_scores: ModelScores, lanes: Sequence[int], costs: Sequence[float]
) -> Doubles:
    """A weight for each model, zero for all but the best of its lane and for those that add little.

    `costs` are relative to that of the bagged members together, which have none.
    """
    alone = [model_scores.loss([model], np.ones(1)) for model in range(len(lanes))]
    best_first = sorted(range(len(lanes)), key=alone.__getitem__)
    models = sorted({lanes[model]: model for model in reversed(best_first)}.values())
    weights, loss = model_scores.pool(models)
    while len(models) > 1:
        least = int(weights.argmin())
        if weights[least] >= _LEAST_SHARE * np.abs(weights).sum():
            surplus = {
                at: model_scores.pool(models[:at] + models[at + 1 :])[1]
                - loss * (1 + _LEAST_SAVING * costs[model])
                for at, model in enumerate(models)
                if costs[model]
            }
            least = min(surplus, key=surplus.__getitem__, default=-1)
            if least < 0 or surplus[least] > _LUCK:
                break
        del models[least]
        weights, loss = model_scores.pool(models)
    chosen = np.zeros(len(lanes))
    chosen[models] = np.maximum(weights, 1e-3)
    return chosen
