"""Early stopping: how long to go on with a fit, judged by rows that it does not learn from."""

import math
from dataclasses import dataclass

import numpy as np

from annealed_engine.columns.values import Values
from annealed_engine.numerics.arrays import Floats, Indices
from annealed_engine.numerics.softmax import softmax_in_place

_PARTS = 5
"""Each part of the rows is scored where the others would have stopped, so none flatters itself."""
_PATIENCE_GROWTH = 1.15
"""A longer fit improves more slowly, and is given longer to show it."""
_WORTHWHILE = 1e-4
"""The share of the loss that a longer fit must save."""


@dataclass(frozen=True, eq=False)
class StoppingRows:
    values: Values
    labels: Indices
    weights: Floats


class EarlyStopping:
    """Follows the log loss of the stopping rows over a count of trees or passes.

    The rows would flatter the count that they chose. So `scores` has, for each fifth of them, the
    scores at the count that the other four fifths would choose.
    """

    def __init__(self, rows: StoppingRows, classes: Indices, patience: int) -> None:
        self._places = classes.searchsorted(rows.labels).clip(max=len(classes) - 1)
        self._weights = rows.weights * (classes[self._places] == rows.labels)
        self._parts = np.arange(len(rows.labels)) % _PARTS
        self._patience = patience
        self._best_loss = math.inf
        self._best_without = np.full(_PARTS, math.inf)
        self.best_count = 0
        self.scores = np.zeros((len(rows.labels), len(classes)), np.float32)

    def observe(self, count: int, scores: Floats) -> bool:
        """Whether to stop, given scores laid out (classes, rows)."""
        own = scores[self._places, np.arange(len(self._places))]
        losses = (softmax_in_place(scores.copy(), axis=0) - own) * self._weights
        by_part = np.bincount(self._parts, losses, _PARTS)
        loss = float(by_part.sum())
        if loss < self._best_loss * (1 - _WORTHWHILE):
            self._best_loss, self.best_count = loss, count
        for part in np.flatnonzero(loss - by_part < self._best_without * (1 - _WORTHWHILE)):
            self._best_without[part] = loss - by_part[part]
            self.scores[part::_PARTS] = scores.T[part::_PARTS]
        return count >= self.best_count * _PATIENCE_GROWTH + self._patience
