"""A problem as annealing sees it: weighted rows, costs on a fixed scale, and a small sample."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from annealed_engine.learners.base import Problem
from annealed_engine.learners.classes import unit_costs
from annealed_engine.numerics.arrays import Floats, Indices, Matrix, as_dense

SAMPLE_ROWS = 20_000
"""Enough to measure an error rate to about a third of a percentage point."""
_SAMPLE_VALUES = 2**23
"""A wide table's sample has fewer rows, which bounds the cost of each pass over it."""
_FEWEST_SAMPLE_ROWS = 4_000
"""Still enough to measure an error rate to within about a percentage point."""
_MOSTLY = 0.9
"""A column is bounded if over this share of it is not zero, unlike a category's or a word's."""


@dataclass(frozen=True, eq=False)
class Rows:
    """Encoded rows with their labels and weights."""

    matrix: Matrix
    labels: Indices
    weights: Floats
    """Each row's share of a mean."""
    targets: Floats | None = None
    """(rows, classes): a teacher's probabilities, which a loss takes in place of the labels."""

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Indices | slice) -> "Rows":
        if isinstance(self.matrix, np.ndarray) and not isinstance(rows, slice):
            matrix = self.matrix.take(rows, axis=0)  # Several times faster than indexing.
        else:
            matrix = self.matrix[rows]
        targets = None if self.targets is None else self.targets[rows]
        return Rows(matrix, self.labels[rows], self.weights[rows], targets)

    def points(self, rows: Indices) -> Floats:
        """A few rows, dense."""
        return as_dense(self.matrix[rows])

    @property
    def width(self) -> int:
        return int(self.matrix.shape[1])

    @property
    def fill(self) -> float:
        """Stored values per row."""
        return float(self.matrix.size / len(self))

    def thin(self, count: int, rng: np.random.Generator) -> "Rows":
        """About `count` rows that stand for all, sorted by class; rare classes keep extra rows."""
        usable = self.weights > 0
        sizes = np.bincount(self.labels, usable)
        if sizes.sum() <= count and usable.all():
            return self.take(_order_of(self.labels))
        # However rare, a class may keep a quarter of an even share.
        fair_share = count / (4 * np.count_nonzero(sizes))
        quotas = np.minimum(np.ceil(np.maximum(sizes * count / sizes.sum(), fair_share)), sizes)
        candidates = np.flatnonzero(usable)
        by_class = candidates[_order_of(self.labels[candidates])]
        members = np.split(by_class, np.cumsum(sizes[:-1], dtype=int))
        chosen = [
            rng.choice(rows, int(quota), replace=False)
            for rows, quota in zip(members, quotas, strict=True)
        ]
        kept = self.take(np.concatenate(chosen))
        masses = np.bincount(self.labels, self.weights)[kept.labels]
        weights = kept.weights * masses / np.bincount(kept.labels, kept.weights)[kept.labels]
        return replace(kept, weights=weights.astype(np.float32))


class TrainingSet:
    """The rows and the costs that one fit anneals on."""

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self.problem, labels, class_count = problem, problem.labels, len(problem.classes)
        weights, costs = problem.weights, problem.costs
        shares = np.ones(len(labels)) if weights is None else weights.astype(np.float64)
        weights = (shares / shares.sum()).astype(np.float32)
        self.rows = Rows(problem.matrix, labels, weights, problem.targets)

        regrets = (unit_costs(class_count) if costs is None else costs).astype(np.float64)
        regrets = regrets - regrets.min(axis=1, keepdims=True)
        typical = np.bincount(labels, weights, class_count) @ mean_error_costs(regrets)
        self.costs: Floats = (regrets / (typical or 1)).astype(np.float32)
        """(true, predicted), scaled so that a typical error costs 1 and beta keeps its meaning."""

        affordable = int(_SAMPLE_VALUES / max(self.rows.fill, 1))
        self.sample = self.rows.thin(min(max(affordable, _FEWEST_SAMPLE_ROWS), SAMPLE_ROWS), rng)
        """Stands for `rows` in everything but descent: seeding, growth and the trace."""

    @cached_property
    def classes(self) -> Indices:
        """The classes that have a row with some weight."""
        return np.unique(self.sample.labels)

    @cached_property
    def class_sizes(self) -> Indices:
        """For each of `classes`, its rows in the sample."""
        return np.bincount(self.sample.labels)[self.classes]

    @cached_property
    def log_priors(self) -> Floats:
        """For each of `classes`, the log of its share of the weight."""
        shares = np.bincount(self.sample.labels, self.sample.weights)[self.classes]
        return np.log(shares).astype(np.float32)

    @cached_property
    def mean(self) -> Floats:
        mean: Floats = self.sample.weights @ self.sample.matrix
        return mean

    @cached_property
    def variances(self) -> Floats:
        """(width,)."""
        matrix, weights = self.sample.matrix, self.sample.weights
        if isinstance(matrix, np.ndarray):
            return weights @ np.square(matrix - self.mean)
        variances: Floats = np.maximum(weights @ matrix.power(2) - np.square(self.mean), 0)
        return variances

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        """Each column's range. One that is mostly zero, as for a category or a word, has none."""
        matrix = self.sample.matrix
        bounded = np.flatnonzero((matrix != 0).mean(axis=0) > _MOSTLY)
        high = np.full(self.rows.width, np.inf, np.float32)
        low = -high
        block = as_dense(matrix[:, bounded])
        low[bounded], high[bounded] = block.min(axis=0), block.max(axis=0)
        return low, high

    @cached_property
    def spread(self) -> float:
        """The mean squared distance from the mean, or 1 if all rows are alike."""
        total = float(self.variances.sum())
        return total if total > 1e-12 else 1.0

    @cached_property
    def deviation(self) -> float:
        """The root mean square deviation of a column."""
        return float(np.sqrt(self.spread / max(self.rows.width, 1)))


def _order_of(labels: Indices) -> Indices:
    """The stable order of the labels. NumPy sorts narrow integers by radix, in linear time."""
    return labels.astype(np.min_scalar_type(labels.max())).argsort(kind="stable")


def mean_error_costs(costs: np.ndarray) -> Floats:
    """What an error costs, on average, for each true class."""
    means: Floats = costs.sum(axis=1) / max(len(costs) - 1, 1)
    return means
