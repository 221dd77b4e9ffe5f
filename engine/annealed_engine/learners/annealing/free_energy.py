"""The free energy of a random classifier (Miller, Rao, Rose and Gersho, 1995, equation 4).

    t_j = log(sum of exp(k s_m) over the outputs m of class j) / k        P = softmax(t)
    F_j = cost(c, j) + log(P_j) / beta        F = sum_j P_j F_j = <Pe> - H / beta
    dF / dt_j = P_j (F_j - F)

    s: a row's scores    c: its label    k: pooling sharpness
    <Pe>: expected error    H: class entropy

With k = 1 this is the paper's Lagrangian, divided by beta so that a penalty keeps its weight
during cooling. A larger k lets a class count its best output alone, as the hard rule does.
Scores are laid out (outputs, rows), and are overwritten.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from annealed_engine.learners.annealing.training_set import mean_error_costs
from annealed_engine.numerics.arrays import Floats, Indices
from annealed_engine.numerics.softmax import shift

Truth: TypeAlias = NDArray[Any]
"""Labels (rows,), or a teacher's probabilities (rows, true classes)."""

_LOWEST_POOLED_EXPONENT = -60.0
"""A floor that keeps every class's sum a normal float32, so that it can be divided by."""
_FEW_CLASSES = 12
"""Up to so many, a dense product pools outputs as fast, and lets other threads run meanwhile."""


class Odds(NamedTuple):
    """The classes' probabilities, (classes, rows), before they are divided by their `total`."""

    logs: Floats
    masses: Floats
    total: Floats
    to_outputs: Callable[[Floats], Floats]
    """From a gradient in `logs` to the gradient in the scores."""


class OutputCosts:
    """Which class each output belongs to, and what choosing it costs."""

    def __init__(
        self, output_classes: Indices, costs: Floats, pooling_sharpness: float = 1.0
    ) -> None:
        classes, self._groups = np.unique(output_classes, return_inverse=True)
        self.classes = classes
        self.output_classes, self._pooling_sharpness = output_classes, pooling_sharpness
        self.costs = np.ascontiguousarray(costs[:, classes].T)
        """(classes that have an output, true classes)."""
        self.mean_error_costs = mean_error_costs(costs)
        # Rows of a class without an output weigh nothing, so any position will do for them.
        self._positions = np.searchsorted(classes, range(len(costs))) % len(classes)
        self._members = None
        if len(classes) < len(output_classes):
            outputs = np.arange(len(output_classes))
            members = csr_array((np.ones(len(outputs), np.float32), (self._groups, outputs)))
            self._members = members.toarray() if len(classes) <= _FEW_CLASSES else members

    def odds(self, scores: Floats) -> Odds:
        if self._members is None:
            shift(scores, axis=0)
            masses = np.exp(scores)
            return Odds(scores, masses, masses.sum(axis=0), lambda gradient: gradient)
        scores *= self._pooling_sharpness
        shift(scores, axis=0, floor=_LOWEST_POOLED_EXPONENT)
        pooled = self._members @ np.exp(scores, out=scores)
        logs = np.log(pooled)
        logs /= self._pooling_sharpness
        masses = np.exp(logs)

        def to_outputs(gradient: Floats) -> Floats:
            gradient /= pooled
            return np.multiply(scores, gradient.take(self._groups, axis=0), out=scores)

        return Odds(logs, masses, masses.sum(axis=0), to_outputs)

    def own(self, labels: Indices) -> Indices:
        """Where each row's own class stands in a flattened (classes, rows) array."""
        return self._positions[labels] * len(labels) + np.arange(len(labels))


class Loss(NamedTuple):
    """F, plus `cross_entropy_weight` times the cross-entropy, to which every row matters.

    Without a `beta` it is the cross-entropy alone, which leads quickly to a good start.
    """

    outputs: OutputCosts
    beta: float | None
    cross_entropy_weight: float = 0.0

    def __call__(self, scores: Floats, labels: Truth, weights: Floats) -> tuple[float, Floats]:
        """The weighted sum of the rows' losses, and its gradient in the scores."""
        odds = self.outputs.odds(scores)
        if self.beta is None:
            value, gradient = _cross_entropy(odds, self.outputs, labels, weights)
            return value, odds.to_outputs(gradient)
        temperature, extra = 1 / self.beta, None
        if self.cross_entropy_weight:
            extra = _cross_entropy(odds, self.outputs, labels, self.cross_entropy_weight * weights)
        energies, masses, total, to_outputs = odds
        # The logarithms lack the row's normaliser, which cancels in the gradient.
        energies *= temperature
        costs = self.outputs.costs
        energies += costs.take(labels, axis=1) if labels.ndim == 1 else costs @ labels.T
        expected = _dot_by_row(masses, energies) / total
        energies -= expected
        energies *= masses
        energies *= weights / total
        value = _weighted_sum(expected - temperature * np.log(total), weights)
        if extra is not None:
            value += extra[0]
            energies += extra[1]
        return value, to_outputs(energies)


def _cross_entropy(
    odds: Odds, outputs: OutputCosts, labels: Truth, weights: Floats
) -> tuple[float, Floats]:
    """-log P_c, weighted by what errors on class c cost, and its gradient in `odds.logs`."""
    if labels.ndim == 2:
        wanted = (labels * outputs.mean_error_costs).T[outputs.classes] * weights
        weights = wanted.sum(axis=0)
        value = _weighted_sum(np.log(odds.total), weights) - float(np.vdot(wanted, odds.logs))
        return value, odds.masses * (weights / odds.total) - wanted
    own, weights = outputs.own(labels), weights * outputs.mean_error_costs[labels]
    gradient = odds.masses * (weights / odds.total)
    gradient.put(own, gradient.take(own) - weights)
    return _weighted_sum(np.log(odds.total) - odds.logs.take(own), weights), gradient


class RowMeans(NamedTuple):
    """Means over rows, which describe a classifier at its temperature."""

    entropy: float
    expected_cost: float
    expected_error: float
    error: float

    def free_energy(self, beta: float) -> float:
        return self.expected_cost - self.entropy / beta


def row_means(scores: Floats, labels: Indices, weights: Floats, outputs: OutputCosts) -> RowMeans:
    """The means of a sample, from scores laid out (rows, outputs) as a structure gives them."""
    winners = outputs.output_classes[scores.argmax(axis=1)]
    logs, masses, total, _ = outputs.odds(np.ascontiguousarray(scores.T))
    by_row = (
        np.log(total) - _dot_by_row(masses, logs) / total,
        _dot_by_row(masses, outputs.costs.take(labels, axis=1)) / total,
        1 - masses.take(outputs.own(labels)) / total,
        winners != labels,
    )
    return RowMeans(*(_weighted_sum(values, weights) for values in by_row))


def _dot_by_row(left: Floats, right: Floats) -> Floats:
    products: Floats = np.einsum("jx,jx->x", left, right)
    return products


def _weighted_sum(values: NDArray[Any], weights: Floats) -> float:
    return float((values * weights).sum(dtype=np.float64))
