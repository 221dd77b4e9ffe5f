"""Preconditioners: estimates of the likelihood's inverse Hessian.

    H = Σₙ wₙ (xₙ, 1)ᵀ (xₙ, 1) ⊗ (diag pₙ − pₙᵀ pₙ) + l2 I

Few parameters can afford all of H. Otherwise the classes are taken one by one, and each is given a
diagonal: along the principal axes of a dense matrix, or else along the columns themselves.
The sum runs over a sample of the rows, drawn in proportion to what each adds to it.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy.linalg import blas, lapack

from annealed_engine.learners.maxent.axes import LEADING, MOST_EXACT, Axes
from annealed_engine.learners.maxent.hessian import hessian
from annealed_engine.learners.maxent.likelihood import Likelihood
from annealed_engine.learners.maxent.sample import Sample
from annealed_engine.numerics.arrays import Floats, as_dense
from annealed_engine.numerics.lbfgs import Vector, least_subgradient

Solve: TypeAlias = Callable[[Vector], Vector]

_ROWS_PER_PARAMETER = 4
"""Drawn to estimate the curvature. With under one, some directions would seem to have none."""
_FEWEST_ROWS = 1_000
"""Keeps the estimate for a small model from being noisy."""
_AFFORDABLE_PASSES = 25
"""The whole Hessian is used if it costs no more than so many passes over the rows."""
_CHEAP_PASSES = 3
"""An estimate that costs no more is worth making even far from the minimum."""
# Costs are counted in the multiplications of a large matrix product.
_COST_OF_CALLS = 3e6
_COST_OF_DRAWN_ROW = 5_000
_COST_OF_SCORE = 150
_COST_OF_SPARSE_ENTRY = 20
"""These costs choose the estimate and when to refresh it: the way to the minimum, not its place."""
# Added to the diagonal, as a share of it, for columns that are collinear within float32.
_DAMPING = 1e-5
_LEAST_LOSS = 1e-5
"""Leaves every row some chance of being drawn, and so bounds the weight that it then gets."""
_FLATTEST = 1e-8
"""The least curvature, as a share of a column's squares, which bounds a step without a penalty."""


class Curvature:
    """Multiplies by the inverse Hessian as it was at the last `refresh`."""

    def __init__(self, likelihood: Likelihood) -> None:
        self._likelihood = likelihood
        self._sample, self._prior = sample, prior = likelihood.sample, likelihood.prior
        width, classes = likelihood.shape
        is_dense = isinstance(sample.matrix, np.ndarray)
        pass_cost = _COST_OF_CALLS + _COST_OF_SCORE * len(sample) * sample.class_count
        pass_cost += sample.entries * (classes + 4) * (3 if is_dense else _COST_OF_SPARSE_ENTRY)

        size = width * classes

        def rows_for(parameters: int) -> int:
            nearly_free = int(pass_cost / 2 / (size * size + _COST_OF_DRAWN_ROW))
            return min(
                max(_ROWS_PER_PARAMETER * parameters, nearly_free, _FEWEST_ROWS), len(sample)
            )

        whole_cost = size * size * (rows_for(size) / 2 + size + 500) / pass_cost
        is_smooth = not prior.l1 and prior.features is None and prior.signs is None
        is_exact_needed = not is_smooth or prior.l2 == 0
        self._has_axes = is_dense and is_smooth
        self._build: Callable[[Sample, Floats], Solve]
        if whole_cost <= _AFFORDABLE_PASSES * (4 if is_exact_needed else 1):
            self._build, self._rows, self.cost = self._whole, rows_for(size), whole_cost + 1
        elif self._has_axes:
            axis_count = width if sample.width <= MOST_EXACT else 4 * LEADING
            self._build, self._rows = self._along_axes, rows_for(axis_count + 100 * classes)
            self.cost = 2 + self._rows * width * axis_count / pass_cost
        else:
            self._build, self._rows, self.cost = self._along_columns, len(sample), 3.0
        self.is_whole = self._build == self._whole
        self._solve: Solve = np.copy

    def __call__(self, gradient: Vector) -> Vector:
        return self._solve(gradient)

    def refresh(self, point: Vector, is_far: bool = False) -> None:
        """Far from the minimum the curvature soon changes, so a costly estimate would be wasted."""
        is_wasted = is_far and self._has_axes and self.cost > _CHEAP_PASSES
        build = self._along_axes if is_wasted else self._build
        self._solve = build(self._draw(), point.reshape(self._likelihood.shape))

    def _draw(self) -> Sample:
        """Systematic sampling, with weights that undo its bias."""
        sample = self._sample
        if 2 * self._rows > len(sample):
            return sample
        # A row that is well classified has little curvature; a rare class needs its share too.
        need = np.clip(
            self._likelihood.losses, _LEAST_LOSS, sample.weigh(np.ones_like(sample.leverage))
        )
        need *= sample.leverage
        by_class = np.bincount(sample.labels, need, sample.class_count)
        chances = need * (1 / np.sqrt(by_class + 1e-30)).take(sample.labels)
        for _ in range(2):
            chances *= self._rows / chances.sum()
            np.minimum(chances, 1, out=chances)
        covered = chances.cumsum()
        rows = covered.searchsorted(np.arange(0.5, covered[-1]))
        drawn = sample.take(rows)
        weights = drawn.weigh((1 / chances[rows]).astype(np.float32))
        return Sample(drawn.matrix, drawn.labels, drawn.class_count, weights)

    def _floor(self) -> Floats:
        """(width + 1, 1): the penalty's curvature, and a trace more for separable classes."""
        floor = _FLATTEST * self._sample.column_squares
        floor[:-1] += self._prior.l2
        return floor[:, None]

    def _braking(self, table: Floats) -> Floats:
        """Curvature that keeps a weight from being sent far past zero (Coleman and Li, 1996).

        Along a direction that the likelihood cannot see, L1 has a slope but no curvature. This
        term supplies some, and vanishes at the minimum.
        """
        slopes = least_subgradient(table, self._likelihood.gradient, self._prior.l1)
        braking: Floats = np.abs(slopes) * (table != 0) / (np.abs(table) + np.float32(1e-15))
        braking[-1] = 0
        return braking

    def _whole(self, drawn: Sample, table: Floats) -> Solve:
        width, classes = table.shape
        whole = hessian(drawn, table)
        diagonal = whole.diagonal() * (1 + _DAMPING) + np.tile(self._floor()[:, 0], classes)
        if classes > 1:
            # Raising every intercept alike changes nothing, so that direction needs a curvature.
            intercepts = slice(width - 1, None, width)
            shift = diagonal[intercepts].min() * self._prior.intercept
            whole[intercepts, intercepts] += shift
            diagonal[intercepts] += shift
        is_free = self._prior.hold(np.ones_like(table)) > 0
        is_free &= ~self._prior.stuck_at_zero(table)
        if self._prior.l1:
            diagonal += self._braking(table).T.reshape(-1)
        held = ~is_free.T.reshape(-1)
        whole[held] = whole[:, held] = 0
        for damping in np.logspace(-5, 3, 9).tolist():
            np.fill_diagonal(whole, diagonal)
            factor, failure = lapack.spotrf(whole.T, lower=True, clean=False)
            if not failure:
                break
            diagonal *= 1 + damping

        def solve(gradient: Vector) -> Vector:
            by_class = gradient.reshape(table.shape).T.reshape(-1)
            halfway = blas.strsv(factor, by_class, lower=True)
            step: Floats = blas.strsv(factor, halfway, lower=True, trans=True)
            return step.reshape(classes, width).T.reshape(-1)

        return solve

    @cached_property
    def _axes(self) -> Axes:
        return Axes.of(as_dense(self._draw().matrix), self._prior.l2, self._prior.intercept)

    def _along_axes(self, drawn: Sample, table: Floats) -> Solve:
        axes, floor = self._axes, self._floor()
        floor = np.vstack([axes.turn_diagonal(floor[:-1]), floor[-1:]])
        solve_turned = self._diagonal(*_moments(drawn, table, axes), floor)

        def solve(gradient: Vector) -> Vector:
            slopes = gradient.reshape(table.shape)
            turned = np.concatenate([axes.turn(slopes[:-1].T).T, slopes[-1:]])
            step = solve_turned(turned).reshape(turned.shape)
            return np.concatenate([axes.turn_back(step[:-1]), step[-1:]]).reshape(-1)

        return solve

    def _along_columns(self, drawn: Sample, table: Floats) -> Solve:
        firsts, seconds = _moments(drawn, table)
        firsts *= ~self._prior.stuck_at_zero(table)
        return self._diagonal(firsts, seconds, self._floor())

    def _diagonal(self, firsts: Floats, seconds: Floats, floor: Floats) -> Solve:
        """Centring each column on its class's curvature frees it from the intercept."""
        means = firsts[:-1] * (self._prior.intercept / (firsts[-1] + floor[-1]))
        variances = seconds * (1 + _DAMPING) + floor
        variances[:-1] -= np.minimum(means * firsts[:-1], seconds[:-1])
        inverse = self._prior.hold(np.reciprocal(variances, dtype=np.float32))

        def solve(gradient: Vector) -> Vector:
            step = gradient.reshape(inverse.shape).copy()
            step[:-1] -= means * step[-1]
            step *= inverse
            step[-1] -= np.einsum("ck,ck->k", means, step[:-1])
            return step.reshape(-1)

        return solve


def _moments(sample: Sample, table: Floats, axes: Axes | None = None) -> tuple[Floats, Floats]:
    """Σ w p (1 − p) x and Σ w p (1 − p) x² by class, x being turned to `axes` if any are given."""

    def visit(block: Sample) -> tuple[Floats, Floats]:
        variances = block.probabilities(table)[-table.shape[1] :]
        variances *= 1 - variances
        block.weigh(variances)
        if axes is not None:
            block = replace(block, matrix=axes.turn(as_dense(block.matrix)))
        return block.sum_rows(variances), block.squared().sum_rows(variances)

    parts = map(visit, sample.blocks)
    firsts, seconds = next(parts)
    for more_firsts, more_seconds in parts:
        firsts += more_firsts
        seconds += more_seconds
    return firsts, seconds
