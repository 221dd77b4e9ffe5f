"""Preconditioners: estimates of the likelihood's inverse Hessian.

    H = Σₙ wₙ (xₙ, 1)ᵀ (xₙ, 1) ⊗ (diag pₙ − pₙᵀ pₙ) + l2 I

Few parameters can afford all of H. Otherwise the classes are taken one by one, and each is given a
diagonal: along the principal axes of a dense matrix, or else along the columns themselves.
A dense fit that is slow to converge goes on with the dearer blocks of `contrasts`.
The sum runs over a sample of the rows, drawn in proportion to what each adds to it.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.linalg import blas, lapack

from annealed_engine.learners.maxent.axes import LEADING, MOST_EXACT, Axes
from annealed_engine.learners.maxent.contrasts import ROWS_PER_COLUMN, Contrasts, contrast_count
from annealed_engine.learners.maxent.hessian import hessian
from annealed_engine.learners.maxent.likelihood import Likelihood
from annealed_engine.learners.maxent.sample import Sample, draw_systematically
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
_FIRST_REFRESH = 0.7
"""Brings the first refresh forward in a fit from nothing, where the curvature changes fastest."""
_CONTRAST_VALUES = 2**25
"""The blocks of the contrasts may hold so many values, or as many as the matrix."""
_BLUR = 0.4
"""Times the root of the share of the objective gained since the last refresh; see `contrasts`."""
_COST_OF_CALLS, _COST_OF_DRAWN_ROW, _COST_OF_SCORE, _COST_OF_SPARSE_ENTRY = 3e6, 5_000, 150, 20
"""In multiplications of a large matrix product. They set the way to the minimum, not its place."""
_DAMPING = 1e-5
"""Added to the diagonal, as a share of it, for columns that are collinear within float32."""
_LEAST_LOSS = 1e-5
"""Leaves every row some chance of being drawn, and so bounds the weight that it then gets."""
_FLATTEST = 1e-8
"""The least curvature, as a share of a column's squares, which bounds a step without a penalty."""


class _Estimate(NamedTuple):
    """A way to estimate the inverse Hessian."""

    build: Callable[[Sample, Floats], Solve]
    rows: int
    """How many to draw for it."""
    cost: float
    """In passes over all the rows."""
    is_close: bool = False
    """Whether it knows more than the steps that L-BFGS remembers."""


class Curvature:
    """Multiplies by an estimate of the inverse Hessian, which `adapt` refreshes now and then."""

    def __init__(
        self, likelihood: Likelihood, start: Floats, keep_going: Callable[[], bool], is_far: bool
    ) -> None:
        self._likelihood, self._keep_going = likelihood, keep_going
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

        # Each entry is summed over the rows, factorised, and otherwise handled at a fixed cost.
        whole_cost = size * size * (rows_for(size) / 2 + size + 500) / pass_cost
        is_smooth = not prior.l1 and prior.features is None and prior.signs is None
        is_exact_needed = not is_smooth or prior.l2 == 0
        has_axes = is_dense and is_smooth
        self._later: _Estimate | None = None
        if whole_cost <= _AFFORDABLE_PASSES * (4 if is_exact_needed else 1):
            usual = _Estimate(self._whole, rows_for(size), whole_cost + 1, is_close=True)
        elif has_axes:
            axis_count = width if sample.width <= MOST_EXACT else 4 * LEADING
            rows = rows_for(axis_count + 100 * classes)
            usual = _Estimate(self._along_axes, rows, 2 + rows * width * axis_count / pass_cost)
            self._later = self._plan_contrasts(pass_cost)
        else:
            usual = _Estimate(self._along_columns, len(sample), 3.0)
        self._estimate, self._value = usual, math.inf
        # Far from the minimum the curvature soon changes, so a costly estimate would be wasted.
        is_wasted = is_far and has_axes and usual.cost > _CHEAP_PASSES
        self._refresh(usual._replace(build=self._along_axes) if is_wasted else usual, start)
        self._next_refresh = usual.cost * (_FIRST_REFRESH if is_far else 1)

    def _plan_contrasts(self, pass_cost: float) -> _Estimate | None:
        width, classes = self._likelihood.shape
        count = contrast_count(classes)
        each, rows = (min(ROWS_PER_COLUMN * width * n, len(self._sample)) for n in (1, classes))
        if count * max(width * width, rows) > max(_CONTRAST_VALUES, self._sample.entries):
            return None
        cost = width * width * (each + width) / 2 + _COST_OF_CALLS
        cost += each * _COST_OF_DRAWN_ROW + rows * (4 * _COST_OF_SCORE + 3 * classes)
        return _Estimate(self._by_contrasts, rows, 2 + count * cost / pass_cost, is_close=True)

    def __call__(self, gradient: Vector) -> Vector:
        return self._solve(gradient)

    def adapt(self, iteration: int, point: Vector) -> bool:
        """Refresh the estimate if that is due, and say whether earlier steps are best forgotten."""
        # A dear estimate waits until the fit has spent as much, so a quick fit never pays for it.
        if self._later and iteration >= self._later.cost:
            self._estimate, self._later = self._later, None
        elif iteration < self._next_refresh:
            return False
        estimate = self._estimate
        self._refresh(estimate, point.reshape(self._likelihood.shape))
        # Refreshing takes as long as the iterations between, and less once the fit has settled.
        self._next_refresh = estimate.cost + (1.1 if estimate.is_close else 2) * iteration
        return estimate.is_close

    def _refresh(self, estimate: _Estimate, table: Floats) -> None:
        self._solve: Solve = estimate.build(self._draw(estimate.rows), table)
        self._value = self._likelihood.value

    def _draw(self, count: int) -> Sample:
        sample = self._sample
        if 2 * count > len(sample):
            return sample
        # A row that is well classified has little curvature; a rare class needs its share too.
        need = np.clip(
            self._likelihood.losses, _LEAST_LOSS, sample.weigh(np.ones_like(sample.leverage))
        )
        need *= sample.leverage
        by_class = np.bincount(sample.labels, need, sample.class_count)
        rarity = (1 / np.sqrt(by_class + 1e-30)).take(sample.labels)
        rows, factors = draw_systematically(need * rarity, count)
        drawn = sample.take(rows)
        weights = drawn.weigh(factors)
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
        solve = _factorise(whole, diagonal)

        def solve_by_class(gradient: Vector) -> Vector:
            step = solve(gradient.reshape(table.shape).T.reshape(-1))
            return step.reshape(classes, width).T.reshape(-1)

        return solve_by_class

    def _by_contrasts(self, drawn: Sample, table: Floats) -> Solve:
        gain = np.clip(self._value / max(self._likelihood.value, 1) - 1, 0, 1)
        contrasts, floor = Contrasts(drawn, table, _BLUR * math.sqrt(gain)), self._floor()
        vectors = contrasts.vectors

        def factorise(number: int) -> Solve:
            block = contrasts.block(number)
            penalty = floor[:, 0] * np.square(vectors[number]).sum()
            diagonal = block.diagonal() * (1 + _DAMPING) + penalty
            if not self._prior.intercept:
                block[-1] = block[:, -1] = 0
            return _factorise(block, diagonal)

        solvers = []
        for solver in self._likelihood.map_blocks(factorise, range(len(vectors))):
            if not self._keep_going():
                return self._solve
            solvers.append(solver)
        # What a column's weights share over all the classes changes the penalty alone.
        shared = (self._prior.l2 / floor / floor) * (table.shape[1] > 1)
        shared[-1] = 0

        def solve(gradient: Vector) -> Vector:
            slopes = gradient.reshape(table.shape)
            steps = [each(slope) for each, slope in zip(solvers, vectors @ slopes.T, strict=True)]
            step: Floats = np.transpose(steps) @ vectors
            step += shared * slopes.mean(axis=1, keepdims=True)
            return step.reshape(-1)

        return solve

    @cached_property
    def _axes(self) -> Axes:
        rows = as_dense(self._draw(self._estimate.rows).matrix)
        return Axes.of(rows, self._prior.l2, self._prior.intercept)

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


def _factorise(matrix: Floats, diagonal: Floats) -> Solve:
    """Cholesky's method on `matrix` with this diagonal, raised for as long as rounding demands."""
    for damping in np.logspace(-5, 3, 9).tolist():
        np.fill_diagonal(matrix, diagonal)
        factor, failure = lapack.spotrf(matrix.T, lower=True, clean=False)
        if not failure:
            break
        diagonal *= 1 + damping

    def solve(vector: Vector) -> Vector:
        halfway = blas.strsv(factor, vector, lower=True)
        step: Floats = blas.strsv(factor, halfway, lower=True, trans=True)
        return step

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
