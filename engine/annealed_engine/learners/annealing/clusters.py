"""k-means within every class at once, on dense or sparse rows that are sorted by class."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csc_array

from annealed_engine.learners.annealing.training_set import Rows, TrainingSet
from annealed_engine.numerics.arrays import Floats, Indices, as_dense
from annealed_engine.numerics.blocks import row_blocks
from annealed_engine.structures.metric import Metric

EUCLIDEAN = Metric(np.ones(1, np.float32))

_LLOYD_STEPS = 5
"""Few, since the centres need only be good, not converged."""
ROWS_PER_CLUSTER = 100
"""The sample that is clustered: a mean of so many is within a tenth of a deviation."""
_SAMPLE_ROWS = 500
"""For `scatter`, which only sets a scale and need not be exact."""


def group_means(rows: Rows, groups: Indices, fallback: Floats) -> Floats:
    """The weighted mean row of each group; one that has no rows keeps its row of `fallback`."""
    masses = np.bincount(groups, rows.weights, len(fallback))
    shares = (rows.weights / masses[groups]).astype(np.float32)
    shape = len(fallback), len(rows)
    means = csc_array((shares, groups, np.arange(len(rows) + 1)), shape) @ rows.matrix
    return np.where(masses[:, None] > 0, as_dense(means), fallback)


def class_means(data: TrainingSet) -> Floats:
    """(classes, width); a class without rows gets the mean of all."""
    return group_means(data.sample, data.sample.labels, np.tile(data.mean, (len(data.costs), 1)))


def nearest(
    rows: Rows, centres: Floats, metric: Metric, output_classes: Indices | None = None
) -> tuple[Indices, Floats]:
    """Each row's nearest centre, of its own class given `output_classes`, and 2 x'Mw - w'Mw."""
    slopes, bias = 2 * metric.weigh(centres), metric.lengths(centres)
    winners, best = np.empty(len(rows), np.intp), np.empty(len(rows), np.float32)
    for block in row_blocks(len(rows), len(centres)):
        labels, first, end = rows.labels[block], 0, len(centres)
        if output_classes is not None:
            first, end = np.searchsorted(output_classes, [labels[0], labels[-1] + 1])
        scores = rows.matrix[block] @ slopes[first:end].T
        scores -= bias[first:end]
        if output_classes is not None:
            np.copyto(scores, -np.inf, where=labels[:, None] != output_classes[first:end])
        chosen = scores.argmax(axis=1)
        winners[block], best[block] = first + chosen, scores[np.arange(len(chosen)), chosen]
    return winners, best


def cluster_classes(
    rows: Rows, counts: Indices, rng: np.random.Generator
) -> tuple[Floats, Indices]:
    """Centres and their classes: `counts[i]` in the i-th class present, but at most one a row."""
    rows = rows.thin(max(ROWS_PER_CLUSTER * int(counts.sum()), 2_000), rng)
    _, starts, sizes = np.unique(rows.labels, return_index=True, return_counts=True)
    places = np.arange(len(rows)) - np.repeat(starts, sizes)
    quotas, lengths = np.repeat(counts, sizes), EUCLIDEAN.lengths(rows.matrix)
    # Seeds are drawn as in k-means++, by weight times squared distance, but ever more at a time.
    is_seed, distances, drawn = np.zeros(len(rows), bool), np.ones(len(rows)), 0
    while drawn < counts.max():
        drawn += drawn // 2 + 1
        claims = rows.weights * (distances + 1e-12) / rng.exponential(size=len(rows))
        ranking = np.lexsort((-claims, ~is_seed, rows.labels))
        is_seed[ranking[places < np.minimum(quotas, drawn)]] = True
        centres, classes = rows.points(np.flatnonzero(is_seed)), rows.labels[is_seed]
        groups, scores = nearest(rows, centres, EUCLIDEAN, classes)
        distances = np.maximum(lengths - scores, 0)
    for _ in range(_LLOYD_STEPS):
        centres = group_means(rows, groups, centres)
        groups = nearest(rows, centres, EUCLIDEAN, classes)[0]
    return group_means(rows, groups, centres), classes


def cluster(data: TrainingSet, count: int, rng: np.random.Generator) -> Floats:
    """`count` centres, within the classes if there are enough to go round."""
    if count >= len(data.classes):
        return cluster_classes(data.sample, share_out(data, count), rng)[0]
    as_one_class = replace(data.sample, labels=np.zeros_like(data.sample.labels))
    return cluster_classes(as_one_class, np.array([count]), rng)[0]


def share_out(data: TrainingSet, total: int) -> Indices:
    """Counts for `data.classes` that add up to `total`, or to the number of rows if it is less.

    Every class gets one; the rest go by the fourth root of its weight, since a class with
    more rows seldom has a shape that is much more intricate.
    """
    claims = np.exp(data.log_priors / 4)
    counts = np.ones(len(claims), int)
    for _ in range(min(total, len(data.sample)) - len(claims)):
        counts[np.argmax((counts < data.class_sizes) * claims / (counts + 0.5))] += 1
    return counts


def scatter(rows: Rows, centres: Floats, metric: Metric = EUCLIDEAN) -> float:
    """The mean distance from a row to its nearest centre, judged from a few rows."""
    some = rows.take(slice(None, None, len(rows) // _SAMPLE_ROWS + 1))
    distances = metric.distances(some.matrix, centres).min(axis=1)
    return float(np.average(distances, weights=some.weights))
