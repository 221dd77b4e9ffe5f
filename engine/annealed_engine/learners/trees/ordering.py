"""The leaves nearest to a tree's own that obey monotone columns: isotonic regression on a cube.

    minimise sum h (v - step)^2        such that sign_l * (v[yes at l] - v[no at l]) >= 0

    h: a leaf's curvature    l: each level that asks about a monotone column

A sum of such trees is monotone on any input, and stays so under any rounding that keeps order.
"""

import numpy as np
from numba import njit

from annealed_engine.numerics.arrays import Doubles, Floats

_SWEEPS = 30
"""What these leave out of order is far less than the rounding of a leaf."""


@njit(cache=True, nogil=True)
def put_in_order(steps: Doubles, curvatures: Doubles, signs: Floats) -> Doubles:
    """Hildreth's (1957) ascent on the dual, and then an exact repair. `signs` is by level."""
    levels = [level for level in range(len(signs)) if signs[level]]
    values, forces = steps.copy(), np.zeros((len(signs), len(steps)))
    for _ in range(_SWEEPS if len(levels) > 1 else 1):
        for level in levels:
            for low in range(len(values)):
                if (low >> level & 1) == (signs[level] < 0):
                    high = low ^ 1 << level
                    give = 1 / curvatures[low] + 1 / curvatures[high]
                    push = max((values[low] - values[high]) / give, -forces[level, low])
                    forces[level, low] += push
                    values[low] -= push / curvatures[low]
                    values[high] += push / curvatures[high]
    # The highest value at or below each leaf is in order, and so is the lowest at or above it.
    ceilings, floors = values.copy(), values
    for level in levels:
        for low in range(len(values)):
            if (low >> level & 1) == (signs[level] < 0):
                high = low ^ 1 << level
                ceilings[high] = max(ceilings[high], ceilings[low])
                floors[low] = min(floors[low], floors[high])
    return (ceilings + floors) / 2
