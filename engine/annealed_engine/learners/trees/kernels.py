"""The loops over rows, compiled by Numba. Only a process that fits trees imports this module.

    gain = sum over leaves and directions of G_left^2 / (H_left + l2) + G_right^2 / (H_right + l2)
                                             - G^2 / (H + l2)

G: a sum of gradients    H: a sum of curvatures
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from annealed_engine.numerics.arrays import Floats, Indices

_compiled = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


@_compiled
def choose_questions(
    binned: NDArray[np.uint8],
    bin_counts: Indices,
    signs: Floats,
    rows: NDArray[np.uint32],
    derivatives: Floats,
    candidates: Indices,
    noise: Floats,
    l2: np.float32,
    histogram: Floats,
    scratch: Floats,
    sampled_leaves: NDArray[np.uint32],
    leaves: NDArray[np.uint8],
    questions: Indices,
) -> None:
    """Grow one tree on the sampled `rows`, and fill `questions` and every row's leaf.

    `derivatives` is (pairs, sampled rows, 2): the curvature, then gradients in an odd number of
    directions. `candidates` is (depth, columns to try), and `noise` multiplies each one's gain.
    `questions` is (depth, 2): a column, and the last bin that answers no. A column with one
    of the `signs` gains nothing in a leaf whose values it would put in the wrong order.
    """
    pairs, gains = len(derivatives), scratch[-1]
    for row in range(len(leaves)):
        leaves[row] = 0
    for level in range(len(candidates)):
        for at in range(len(rows)):
            sampled_leaves[at] = leaves[rows[at]]
        best = np.float32(-1e30)
        for turn in range(candidates.shape[1]):
            column = candidates[level, turn]
            bins, width = binned[column], np.uint32(bin_counts[column])
            sign = signs[column]
            for pair in range(pairs):
                sums, terms = histogram[pair], derivatives[pair]
                for slot in range(np.intp(width) << level):
                    sums[slot, 0] = sums[slot, 1] = 0
                for at in range(len(rows)):
                    place = sampled_leaves[at] * width + bins[rows[at]]
                    sums[place, 0] += terms[at, 0]
                    sums[place, 1] += terms[at, 1]
            for cut in range(width):
                gains[cut] = 0
            for leaf in range(1 << level):
                for pair in range(pairs):
                    first = second = np.float32(0)
                    for cut in range(width):
                        first += histogram[pair, leaf * width + cut, 0]
                        second += histogram[pair, leaf * width + cut, 1]
                        scratch[2 * pair, cut], scratch[2 * pair + 1, cut] = first, second
                curvature = scratch[0, width - 1]
                for direction in range(1, 2 * pairs if curvature > 0 else 1):
                    total = scratch[direction, width - 1]
                    unsplit = total * total / (curvature + l2)
                    for cut in range(width):
                        left, held = scratch[direction, cut], scratch[0, cut]
                        right = total - left
                        fall, next_fall = left / (held + l2), right / (curvature - held + l2)
                        gain = left * fall + right * next_fall - unsplit
                        gains[cut] += gain if sign * (fall - next_fall) >= 0 else np.float32(0)
            for cut in range(width - 1):
                if gains[cut] * noise[level, turn] > best:
                    best = gains[cut] * noise[level, turn]
                    questions[level, 0], questions[level, 1] = column, cut
        bins, last = binned[questions[level, 0]], np.uint8(questions[level, 1])
        for row in range(len(leaves)):
            leaves[row] |= np.uint8(bins[row] > last) << level


@_compiled
def add_by_leaf(leaves: NDArray[np.uint8], terms: Floats, sums: NDArray[np.float64]) -> None:
    """Add `terms`, (figures, rows), to `sums`, (figures, leaves)."""
    for figure in range(len(terms)):
        for row in range(terms.shape[1]):
            sums[figure, leaves[row]] += terms[figure, row]


@_compiled
def add_leaves(leaves: NDArray[np.uint8], values: Floats, scores: Floats) -> None:
    """Add `values`, (outputs, leaves), to `scores`, (outputs, rows)."""
    for output in range(len(scores)):
        for row in range(len(leaves)):
            scores[output, row] += values[output, leaves[row]]
