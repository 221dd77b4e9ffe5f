"""Pooling: a class's score is that of its highest output, so the nearest prototype wins."""

from functools import reduce

import numpy as np

from annealed_engine.numerics.arrays import Floats, Indices
from annealed_engine.numerics.graph import Node


class Pooling:
    """Turns the scores of outputs into those of classes."""

    def __init__(self, output_classes: Indices, class_count: int) -> None:
        counts = np.bincount(output_classes, minlength=class_count)
        self.is_needed = not np.array_equal(output_classes, np.arange(class_count))
        self.absent = np.flatnonzero(counts == 0)
        turns = np.arange(counts.max())[:, None] % np.maximum(counts, 1)
        places = (np.cumsum(counts) - counts + turns).clip(max=len(output_classes) - 1)
        self._outputs = np.argsort(output_classes, kind="stable")[places]
        """(most outputs in a class, classes); a class with fewer repeats its own."""
        # Where one class has most of the outputs, gathering all at once would multiply the memory.
        self._layers = np.array_split(
            self._outputs,
            min(self._outputs.size // (4 * len(output_classes)) + 1, len(self._outputs)),
        )

    def __call__(self, scores: Floats) -> Floats:
        """The classes' scores, from the outputs'. A class without one scores minus infinity."""
        if not self.is_needed:
            return scores
        # Laid out (outputs, rows), since NumPy reduces a short last axis slowly.
        by_output = np.ascontiguousarray(scores.T)
        highest = [np.maximum.reduce(by_output.take(each, axis=0)) for each in self._layers]
        pooled: Floats = reduce(np.maximum, highest)
        if len(self.absent):
            pooled[self.absent] = -np.inf
        return pooled.T

    def graph(self, scores: Node) -> Node:
        """The same for an export."""
        by_class = scores.take(self._outputs.T.ravel())
        return rule_out(by_class.reduce("max", self._outputs.shape[1]), self.absent)


def rule_out(scores: Node, classes: Indices) -> Node:
    """The scores, with minus infinity for these classes."""
    is_out = np.isin(np.arange(scores.width), classes)
    return scores + np.where(is_out, -np.inf, 0) if is_out.any() else scores
