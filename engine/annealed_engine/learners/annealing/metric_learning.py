"""Learning the metric d = |A (x - w)|^2: where A starts, and the gradient in it."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from annealed_engine.learners.annealing.clusters import class_means
from annealed_engine.learners.annealing.network import carry_columns, root_mean_square
from annealed_engine.learners.annealing.training_set import TrainingSet
from annealed_engine.numerics.arrays import Floats, Indices, Matrix
from annealed_engine.numerics.subspace import leading_axes
from annealed_engine.structures.centred import Centred
from annealed_engine.structures.metric import Metric, MetricForm, squared_lengths

CentredT = TypeVar("CentredT", bound=Centred)

MAX_RANK = 40
"""On wider rows a full metric has this rank, so that it grows as the width and not its square."""


def round_metric(gamma: float) -> Metric:
    """gamma times the squared Euclidean distance."""
    return Metric(np.full(1, np.sqrt(gamma), np.float32))


def widen(metric: Metric, form: MetricForm, data: TrainingSet, rng: np.random.Generator) -> Metric:
    """A metric of the given form that starts where `metric` is, as nearly as its rank allows."""
    width = data.rows.width
    if metric.form == form or width <= 1:
        return metric
    if metric.form == "full":
        diagonal = np.sqrt(squared_lengths(metric.factors.T))
    else:
        diagonal = np.broadcast_to(metric.factors, width).copy()
    if form == "euclidean":
        return round_metric(root_mean_square(diagonal) ** 2)
    if form == "diagonal":
        return Metric(diagonal)
    if width <= MAX_RANK:
        return Metric(np.diag(diagonal))
    return Metric(_leading_directions(data, Metric(diagonal), rng) * diagonal)


def carry_over(
    structure: CentredT,
    positions: Indices,
    form: MetricForm,
    data: TrainingSet,
    rng: np.random.Generator,
) -> CentredT:
    """The structure in the columns of `data`, under a metric of the given form.

    Along a new column, centres lie at its mean with the usual weight.
    """
    metric = structure.metric
    if metric.form != "euclidean":
        typical = root_mean_square(metric.factors) if metric.form == "diagonal" else 0.0
        metric = Metric(carry_columns(metric.factors, positions, typical))
    centres = carry_columns(structure.centres, positions, data.mean)
    return replace(structure, centres=centres, metric=widen(metric, form, data, rng))


def _leading_directions(data: TrainingSet, metric: Metric, rng: np.random.Generator) -> Floats:
    """Orthonormal: first the directions that part the class means, then those of most variance."""
    sample, means = data.sample, class_means(data)[data.classes]
    between = np.linalg.svd(metric.project(means - data.mean), full_matrices=False)[2]
    # Rough axes will do for a start, so fifty rows for each are enough.
    within = leading_axes(metric.project(sample.thin(50 * MAX_RANK, rng).matrix), MAX_RANK, rng)
    directions = np.concatenate([between[: len(means) - 1], within.T])[:MAX_RANK]
    return np.ascontiguousarray(np.linalg.qr(directions.T)[0].T, np.float32)


def metric_scale(metric: Metric) -> Floats | float:
    """How large a change in the metric's factors is large."""
    typical = root_mean_square(metric.factors) + 1e-6
    if metric.form == "full":
        return 0.25 * typical
    return (0.2 * (np.abs(metric.factors) + typical)).astype(np.float32)


def metric_gradient(metric: Metric, left: Floats, right: Floats) -> Floats:
    """The gradient in A of sum_k left_k' M right_k, with M = A'A."""
    factors = metric.factors
    if metric.form == "full":
        return (factors @ left.T) @ right + (factors @ right.T) @ left
    products: Floats = np.einsum("kd,kd->d", left, right)
    return 2 * factors * (products if metric.form == "diagonal" else products.sum(keepdims=True))


def row_lengths(metric: Metric, matrix: Matrix) -> tuple[Floats, Callable[[Floats], Floats]]:
    """|A x|^2 for each row, and the way from a gradient in those to the gradient in A."""
    if metric.form == "full":
        projected = metric.project(matrix)
        return squared_lengths(projected), lambda by_row: 2 * (projected.T * by_row) @ matrix
    # With a single factor, a row's squares are only ever needed as their sum.
    squares = squared_lengths(matrix)[:, None] if metric.form == "euclidean" else matrix * matrix
    factors = metric.factors
    return squares @ np.square(factors), lambda by_row: 2 * factors * (by_row @ squares)
