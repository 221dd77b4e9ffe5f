"""Stacking: the weights of a committee's members, fitted on held-out rows.

P = softmax(sum_m w_m s_m)        minimising  -log likelihood + PENALTY / 2 * |w - 1 / M|^2

s_m: the calibrated scores of member m, one of M
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from annealed_engine.numerics.arrays import Doubles, Floats, Indices
from annealed_engine.numerics.softmax import softmax_in_place

_PENALTY = 10.0
"""It pulls towards equal weights, about as hard as a few hundred rows tell like members apart."""
_LEAST_SHARE = 0.08
"""A member with less of the weight is not worth its bytes and its time."""
_LEAST_SAVING, _LUCK = 0.005, 0.5
"""What a member must save: this share of the loss for doubling the cost, and these nats."""
_NEWTON_STEPS = 12
"""A safeguard: the problem is convex and small, so the tolerance ends it sooner as a rule."""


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

    def fit(self, models: Sequence[int]) -> tuple[Doubles, float]:
        """The weights of these models, by Newton's method; and the summed loss under them."""
        scores, equal = self.scores[list(models)], np.full(len(models), 1 / len(models))
        own = scores[:, self.labels, np.arange(len(self.labels))]
        weights = equal.copy()
        loss, shares = self.evaluate(scores, weights)
        for _ in range(_NEWTON_STEPS):
            expected = np.einsum("mcr,cr->mr", scores, shares)
            gradient = (expected - own) @ self.weights + _PENALTY * (weights - equal)
            centred = (scores - expected[:, None]) * np.sqrt(shares * self.weights)
            centred = centred.reshape(len(models), -1)
            step = np.linalg.solve(centred @ centred.T + _PENALTY * np.eye(len(models)), gradient)
            # This is twice the nats that the step would save, and far below `_LUCK`.
            if step @ gradient < 1e-2:
                break
            # A step of more than a whole weight has left the region where the model holds.
            weights = weights - step / max(np.abs(step).max(), 1)
            loss, shares = self.evaluate(scores, weights)
        return weights, loss

    def evaluate(self, scores: Floats, weights: Doubles) -> tuple[float, Floats]:
        """The summed log loss of some models' weighted scores, and their probabilities."""
        shares = np.tensordot(weights.astype(np.float32), scores, 1)
        own = shares[self.labels, np.arange(len(self.labels))]
        return float((softmax_in_place(shares, axis=0) - own) @ self.weights), shares


def choose_weights(
    model_scores: ModelScores, lanes: Sequence[int], costs: Sequence[float]
) -> Doubles:
    """A weight for each model, zero for all but the best of its lane and for those that add little.

    `costs` are relative to that of the bagged members together, which have none.
    """
    alone = [model_scores.evaluate(each[None], np.ones(1))[0] for each in model_scores.scores]
    best_first = sorted(range(len(lanes)), key=alone.__getitem__)
    models = sorted({lanes[model]: model for model in reversed(best_first)}.values())
    weights, loss = model_scores.fit(models)
    while len(models) > 1:
        # Drop the lightest if it is too light, or else the one that least repays its cost.
        least = int(weights.argmin())
        if weights[least] >= _LEAST_SHARE * np.abs(weights).sum():
            surplus = {
                at: model_scores.fit(models[:at] + models[at + 1 :])[1]
                - loss * (1 + _LEAST_SAVING * costs[model])
                for at, model in enumerate(models)
                if costs[model]
            }
            least = min(surplus, key=surplus.__getitem__, default=-1)
            if least < 0 or surplus[least] > _LUCK:
                break
        del models[least]
        weights, loss = model_scores.fit(models)
    chosen = np.zeros(len(lanes))
    # A last model that is no help may weigh nothing or less, and must still be a member.
    chosen[models] = np.maximum(weights, 1e-3)
    return chosen
