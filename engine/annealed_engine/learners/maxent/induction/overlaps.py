"""Choosing among rules that overlap, to second order and with the other weights free to move.

A rule is worth only the part of it that the others cannot reproduce. That part's curvature is a
Schur complement of the Gram matrix. One Gram matrix, weighted by the rows' whole curvature, serves
all classes; with two classes that is exact.
"""

import numpy as np

from annealed_engine.numerics.arrays import Doubles

_DAMPING = 1e-6
"""Added to the diagonal, as a share of it, so that rules with the same rows can be solved for."""
_TRUSTED_SHARE = 0.1
"""Of a round's first gain. A candidate that gains less waits for the model to be refitted."""
_LEAST_NEW_SHARE = 1e-4
"""A candidate with less that the model cannot already express is a copy, but for rounding."""


def _penalised(gram: Doubles, ridge: float) -> Doubles:
    return gram + np.diag(_DAMPING * gram.diagonal() + ridge + 1e-12)


def choose_additions(
    gram: Doubles, residuals: Doubles, curvatures: Doubles, prices: Doubles, l2: float, count: int
) -> list[int]:
    """Greedily, up to `count` candidates that each gain more than their price.

    `gram` covers the model's columns and then the candidates; `residuals` and `curvatures` are the
    candidates' alone, (candidates, classes).
    """
    held, classes = len(gram) - len(residuals), residuals.shape[1]
    cross = gram[:held, held:]
    known = _penalised(gram[:held, :held], l2 * classes)
    fresh = gram[held:, held:] - cross.T @ np.linalg.solve(known, cross)
    whole = gram.diagonal()[held:] + 1e-12
    residuals = residuals.copy()
    chosen: list[int] = []
    least_gain = 0.0
    while len(chosen) < count:
        shares = np.maximum(fresh.diagonal() / whole, 0)
        gains = 0.5 * np.sum(residuals**2 / (shares[:, None] * curvatures + l2 + 1e-9), axis=1)
        gains -= prices
        gains *= shares > _LEAST_NEW_SHARE
        gains[chosen] = 0
        best = int(gains.argmax())
        if gains[best] <= least_gain:
            break
        # A rule that gains much moves the model too far for the next one's gain to be trusted.
        least_gain = least_gain or _TRUSTED_SHARE * float(gains[best])
        chosen.append(best)
        overlap = fresh[:, best] / (fresh[best, best] + l2 * classes)
        residuals -= np.outer(overlap, residuals[best])
        fresh -= np.outer(overlap, fresh[best])
    return chosen


def choose_removals(
    gram: Doubles, weights: Doubles, curvatures: Doubles, prices: Doubles, l2: float, count: int
) -> list[int]:
    """Greedily, the `count` rules that are least missed once the rest have made up for them.

    The rules are the last columns of `gram`; `weights` and `curvatures` are (rules, classes).
    """
    first = len(gram) - len(weights)
    penalised = _penalised(gram, l2 * weights.shape[1])
    inverse = np.linalg.inv(penalised)[first:, first:]
    whole = penalised.diagonal()[first:]
    weights = weights.copy()
    removed: list[int] = []
    for _ in range(count):
        shares = 1 / np.maximum(whole * inverse.diagonal(), 1)
        losses = shares * np.sum(weights**2 * (curvatures + l2), axis=1) / 2 - prices
        losses[removed] = np.inf
        worst = int(losses.argmin())
        removed.append(worst)
        overlap = inverse[:, worst] / inverse[worst, worst]
        weights -= np.outer(overlap, weights[worst])
        inverse -= np.outer(overlap, inverse[worst])
    return removed
