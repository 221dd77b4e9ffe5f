"""Minimises the objective of `likelihood`, by whichever route suits the matrix."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from annealed_engine.learners.maxent.curvature import Curvature
from annealed_engine.learners.maxent.dual import DualAscent
from annealed_engine.learners.maxent.likelihood import Likelihood, Prior
from annealed_engine.learners.maxent.sample import Sample
from annealed_engine.numerics.arrays import Floats
from annealed_engine.numerics.blocks import MapBlocks
from annealed_engine.numerics.lbfgs import Ending, Vector, minimize

_DUAL_WIDTH = 500
"""A wider sparse matrix may be solved in the dual: the same minimum, without any curvature."""
_DUAL_WEIGHTS = 40
"""The dual is the quicker past this many weights a row, times the classes. With fewer, rows share
their columns and hinder each other; with more classes, L-BFGS needs more steps."""
_WEAKEST_DUAL_L2 = 1e-6
"""Below this, what rows contribute is lost in the rounding of their probabilities."""
_DUAL_PATIENCE = 5
"""Sweeps in which the gap must shrink by a quarter, or L-BFGS takes over."""
_FINEST_GAP = 1e-6
"""The least relative duality gap that float32 can show."""
_PILOT_SHARE = 1 / 8
"""Of the rows, for a rough pilot fit. More would start the real one closer, but save less."""
_PILOT_ITERATIONS = 50
"""A bound on that fit, which is only a start."""
_PILOT_EXTRA_PENALTY = 1.5
"""Times its parameters per row, so that the pilot does not overfit its few rows."""
_MAX_PILOT_NOISE = 0.25
"""In parameters per row. A noisier pilot would be too poor a start to repay its cost."""
_FEWEST_PILOT_ROWS = 1_500
"""On a table too small to give so many, the first steps are cheap anyway."""
_MEMORY_VALUES = 2**24
"""Bounds the history of L-BFGS: a model with more weights remembers fewer steps."""


@dataclass(frozen=True)
class Effort:
    """How hard to try, and whom to tell."""

    tolerance: float = 1e-8
    max_iterations: int = 1_000
    keep_going: Callable[[], bool] = lambda: True
    on_step: Callable[[int, float, Callable[[], Floats]], None] = lambda *_: None
    """Told each iteration's number and objective, and given a way to copy its table."""
    map_blocks: MapBlocks = map
    seed: int = 0


@dataclass(frozen=True, eq=False)
class Solution:
    """The weights at which the solver stopped, and why it did."""

    table: Floats
    """(width + 1, weighed classes): the weights, then the intercepts."""
    iterations: int
    stop_reason: Ending


def solve(sample: Sample, prior: Prior, effort: Effort, start: Floats | None = None) -> Solution:
    """Minimise the penalised negative log likelihood, from `start` if one is given."""
    # Rows come to weigh 1 on average, and columns to lie near zero; neither moves the minimum.
    unit = sample.mean_weight
    sample, prior = sample.normalised(), prior.scaled(1 / unit)
    centre = sample.distant_centre() if prior.intercept else None
    if centre is not None:
        sample = replace(sample, matrix=sample.matrix - centre)

    def shifted(table: Floats, sign: int) -> Floats:
        table = table.copy()
        if centre is not None:
            table[-1] += sign * (centre.astype(np.float64) @ table[:-1])
        return table

    def on_step(iteration: int, value: float, table: Callable[[], Floats]) -> None:
        effort.on_step(iteration, value * unit, lambda: shifted(table(), -1))

    inner = replace(effort, on_step=on_step)
    start = None if start is None else prior.hold(shifted(start, 1))
    solution = (_ascend if _suits_dual(sample, prior) else _descend)(sample, prior, inner, start)
    table = shifted(solution.table, -1)
    if table.shape[1] > 1:
        table[-1] -= table[-1].mean()
    return replace(solution, table=table)


def _class_frequencies(sample: Sample, prior: Prior) -> Floats:
    """The best model that has no weights."""
    table = np.zeros((sample.width + 1, prior.weighed_classes(sample.class_count)), np.float32)
    logs = np.log(np.maximum(sample.class_totals, 1e-6))
    table[-1] = logs[1] - logs[0] if table.shape[1] == 1 else logs - logs.mean()
    return prior.hold(table)


def _suits_dual(sample: Sample, prior: Prior) -> bool:
    is_wide = not isinstance(sample.matrix, np.ndarray) and sample.width > _DUAL_WIDTH
    is_ridge = prior.l2 >= _WEAKEST_DUAL_L2 and prior.l1 == 0 and prior.features is None
    classes = sample.class_count
    is_quicker = classes > 2 and sample.width * classes**2 > _DUAL_WEIGHTS * len(sample)
    return is_wide and is_ridge and is_quicker and prior.signs is None and sample.targets is None


def _pilot_fit(sample: Sample, prior: Prior, effort: Effort) -> Floats | None:
    """A rough fit to a few of the rows, on which the first, long steps are cheaper."""
    rows = _PILOT_SHARE * len(sample)
    noise = (sample.width + 1) * prior.weighed_classes(sample.class_count) / rows
    if rows < _FEWEST_PILOT_ROWS or noise > _MAX_PILOT_NOISE or not prior.l2:
        return None
    # The fewer the rows for each parameter, the less exact and the more cautious the fit should be.
    _, few = sample.thin(_PILOT_SHARE, np.random.default_rng(effort.seed))
    rough = Effort(noise, _PILOT_ITERATIONS, effort.keep_going, map_blocks=effort.map_blocks)
    return _descend(
        few, prior.scaled(_PILOT_SHARE + _PILOT_EXTRA_PENALTY * noise), rough, None
    ).table


def _ascend(sample: Sample, prior: Prior, effort: Effort, start: Floats | None) -> Solution:
    """Coordinate ascent in the dual, which hands over to L-BFGS if it stalls."""
    start = _class_frequencies(sample, prior) if start is None else start
    dual = DualAscent(sample, prior, start, np.random.default_rng(effort.seed))
    gaps: list[float] = []
    while len(gaps) < effort.max_iterations:
        if (swept := dual.sweep(effort.keep_going)) is None:
            return Solution(dual.table() if gaps else start, len(gaps), "time_limit")
        value, gap = swept
        gaps.append(gap / max(value, 1))
        effort.on_step(len(gaps), value, dual.table)
        if gaps[-1] <= effort.tolerance and effort.tolerance >= _FINEST_GAP:
            return Solution(dual.table(), len(gaps), "converged")
        # Rows that are alike stall the ascent, and float32 hides a small gap: L-BFGS goes on.
        is_stalled = len(gaps) > _DUAL_PATIENCE and gaps[-1] > 0.75 * gaps[-1 - _DUAL_PATIENCE]
        if is_stalled or gaps[-1] <= _FINEST_GAP:
            return _descend(sample, prior, effort, dual.table(), done=len(gaps))
    return Solution(dual.table(), len(gaps), "iteration_limit")


def _descend(
    sample: Sample, prior: Prior, effort: Effort, start: Floats | None, done: int = 0
) -> Solution:
    """Preconditioned L-BFGS, which counts its iterations on from `done`."""
    start = _pilot_fit(sample, prior, effort) if start is None else start
    origin = _class_frequencies(sample, prior) if start is None else start
    if (signs := prior.sign_table(origin)) is not None:
        origin = origin * (origin * signs >= 0)
    likelihood = Likelihood(sample, prior, effort.map_blocks)
    curvature = Curvature(likelihood, origin, effort.keep_going, is_far=start is None)

    def on_step(iteration: int, point: Vector, value: float) -> None:
        effort.on_step(done + iteration, value, lambda: point.reshape(origin.shape))

    l1 = None
    if prior.l1:
        l1 = np.full(origin.size, prior.l1, np.float32)
        l1[-origin.shape[1] :] = 0
    minimum = minimize(
        likelihood,
        origin.reshape(-1),
        max_iterations=effort.max_iterations - done,
        # What is left to gain is several times what one step gains.
        tolerance=effort.tolerance / 10,
        keep_going=effort.keep_going,
        precondition=curvature,
        l1=l1,
        signs=None if signs is None else signs.reshape(-1),
        memory=int(np.clip(_MEMORY_VALUES // origin.size, 3, 12)),
        on_step=on_step,
        adapt=curvature.adapt,
    )
    table = minimum.point.reshape(origin.shape)
    return Solution(table, done + minimum.iterations, minimum.stop_reason)
