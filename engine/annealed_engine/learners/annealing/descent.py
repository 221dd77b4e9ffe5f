"""Minimising an objective at one temperature.

On few rows that is L-BFGS, under which the objective never rises. On many, a pass is too dear to
spend on one step, so it is Adam (Kingma and Ba, 2015) on batches, with a step that falls to zero.
"""

import math
from collections.abc import Iterator

import numpy as np

from annealed_engine.learners.annealing.objective import Objective
from annealed_engine.learners.annealing.schedule import Stage
from annealed_engine.learners.annealing.training_set import Rows
from annealed_engine.numerics.arrays import Floats, Indices
from annealed_engine.numerics.lbfgs import minimize

_TOLERANCE = 1e-6
"""The relative gain at which a stage ends before its iterations are spent."""

_SMALLEST_BATCH = 256
"""In dense rows. Fewer would cost less than the update of every parameter that follows them."""
_SPARSE_ENTRY_COST = 8
"""A product with a sparse entry takes as long as with about this many dense ones."""
_FEWEST_BATCHES, _MOST_BATCHES = 20, 128
"""Rows that make fewer batches go to L-BFGS. Rather than make more, batches grow."""
_RATE, _MOMENTUM, _SMOOTHING = 0.2, 0.9, 0.99
"""Adam's step, in units of `Network.scales`, and the decay of its two moments."""
_FEWEST_STEPS, _MOST_STEPS = 8, 30
"""For each iteration that a stage asks for."""
_MOST_PASSES = 0.6
"""For each iteration, too. That takes as long as L-BFGS, so the time does not jump between them."""
_CHEAP_WORK = 2e6
"""The multiplications of a step up to which a stage takes `_MOST_STEPS`."""
_PAIR_WORK = 2**25
"""Enough work to keep two threads busy for far longer than it takes to wake them."""


class Adam:
    """The running moments of the gradient."""

    def __init__(self, point: Floats) -> None:
        self._mean, self._square = np.zeros((2, len(point)), point.dtype)
        self._steps = 0

    def direction(self, gradient: Floats) -> Floats:
        """Overwrite `gradient` with the step to take against it, at a rate of one."""
        self._steps += 1
        self._mean *= _MOMENTUM
        self._mean += gradient
        self._square *= _SMOOTHING
        self._square += np.square(gradient, out=gradient)
        change = np.sqrt(self._square, out=gradient)
        change += 1e-8
        np.divide(self._mean, change, out=change)
        change *= (1 - _MOMENTUM) * math.sqrt((1 - _SMOOTHING**self._steps) / (1 - _SMOOTHING))
        return change


def descend(objective: Objective[object], stage: Stage, rng: np.random.Generator) -> Floats:
    """The best point reached from `objective.start`."""
    batch_size = rows_per_batch(objective.rows)
    if batch_size:
        return _descend_in_batches(objective, stage, batch_size, rng)
    # The preconditioner is damped, since the rows say nothing of what only the penalty holds.
    inverse = np.square(objective.scales)
    curvatures = objective.curvatures(rng) * inverse
    inverse /= curvatures + 0.05 * curvatures.mean() + 1e-3
    return minimize(
        objective,
        objective.start,
        max_iterations=stage.iterations,
        tolerance=_TOLERANCE,
        keep_going=objective.mapper.keep_going,
        # The history holds two vectors for each step, so a large model remembers fewer.
        memory=10 if objective.start.size < 2**18 else 4,
        precondition=lambda gradient: gradient * inverse,
    ).point


def rows_per_batch(rows: Rows) -> int | None:
    """The rows of a batch, enough to outweigh a dense update; none if batches would be too few."""
    sparsity = max(rows.width / max(rows.fill, 1) / _SPARSE_ENTRY_COST, 1)
    size = max(_SMALLEST_BATCH * sparsity, len(rows) // _MOST_BATCHES)
    return int(size) if len(rows) >= _FEWEST_BATCHES * size else None


def draw_batches(row_count: int, size: int, rng: np.random.Generator) -> Iterator[Indices]:
    """Endless batches, each with one row from each of `size` runs; a pass repeats no row.

    That needs no shuffle of all the rows, reads memory in order, and gives each batch of a sorted
    table its share of every class.
    """
    edges = np.arange(size + 1) * row_count // size
    lengths = np.diff(edges)
    while True:
        firsts = edges[:-1] + rng.integers(lengths)
        for turn in rng.permutation(row_count // size):
            batch = firsts + turn
            batch -= lengths * (batch >= edges[1:])
            yield batch


def _descend_in_batches(
    objective: Objective[object], stage: Stage, batch_size: int, rng: np.random.Generator
) -> Floats:
    # Roughly the multiplications of a step, an exponential counting as fifty.
    work = batch_size * objective.network.values_per_row * (objective.rows.fill + 50)
    # Cheap steps go on paying for longer than dear ones can be afforded.
    pace = _MOST_STEPS * min(_CHEAP_WORK / work, 1) ** (1 / 3)
    pace = min(max(pace, _FEWEST_STEPS), _MOST_PASSES * len(objective.rows) / batch_size)
    steps = stage.iterations * round(pace)
    block_count = 2 * round(work / _PAIR_WORK) or 1
    batches = (
        objective.fetch(rows, block_count)
        for rows in draw_batches(len(objective.rows), batch_size, rng)
    )
    batch = next(batches)
    point = objective.start.copy()
    adam = Adam(point)
    for step in range(steps):
        if not objective.mapper.keep_going():
            break
        pending = objective.estimate(point, list(batch))
        # The next rows are fetched by the threads that would otherwise wait for this update.
        batch = next(batches)
        _, gradient = pending()
        change = adam.direction(gradient)
        change *= objective.scales
        change *= _RATE * stage.rate_factor * (1 - step / steps)
        point -= change
    return point
