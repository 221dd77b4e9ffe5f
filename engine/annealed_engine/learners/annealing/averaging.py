"""Descent for a layered network: AdamW at a constant rate, of which the running mean is kept.

    AdamW: Loshchilov and Hutter, 2019        the mean: Polyak and Juditsky, 1992

The mean is a finished model after any pass, so a fit can stop where held-out rows do best.
"""

import math
from collections.abc import Iterator

import numpy as np

from annealed_engine.learners.annealing.descent import Adam
from annealed_engine.learners.annealing.objective import Objective
from annealed_engine.numerics.arrays import Floats

_RATE = 0.004
"""Adam's step, relative to each parameter's scale. The running mean smooths out its noise."""
_FEWEST_BATCHES, _MOST_BATCHES = 24, 256
"""In a pass: enough steps to make progress on a small table, and a bound on a large one's."""
_SMALLEST_BATCH, _USUAL_BATCH = 32, 256
"""In rows. Smaller batches give noisier gradients, and do not repay the calls to NumPy."""
_MEAN_PASSES = 2
"""The running mean forgets over about so many passes."""


def averaged_passes(
    objective: Objective[object], rate_factor: float, decay: float, rng: np.random.Generator
) -> Iterator[Floats]:
    """Yield the running mean after each pass, for as long as there is time."""
    rows, point = len(objective.rows), objective.start.copy()
    size = max(min(_USUAL_BATCH, rows // _FEWEST_BATCHES), _SMALLEST_BATCH, rows // _MOST_BATCHES)
    batch_count = max(rows // size, 1)
    rates = objective.scales * np.float32(_RATE * rate_factor)
    shrinkage = np.ones_like(point)
    for part in objective.unflatten(shrinkage):
        part *= math.exp(-_RATE * rate_factor * decay) if part.ndim == 2 else 1
    adam, mean, steps = Adam(point), point.copy(), 0
    while True:
        for batch in np.array_split(rng.permutation(rows), batch_count):
            if not objective.mapper.keep_going():
                yield mean
                return
            _, gradient = objective.estimate(point, list(objective.fetch(batch, 1)))()
            # A rare input has no gradient for long, and its moments would become denormal.
            gradient += 1e-15
            change = adam.direction(gradient)
            change *= rates
            point *= shrinkage
            point -= change
            steps += 1
            np.subtract(point, mean, out=change)
            change *= 1 / min(steps, _MEAN_PASSES * batch_count)
            mean += change
        yield mean
