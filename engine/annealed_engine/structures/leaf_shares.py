"""Each leaf of an oblivious tree, shared out among the tree's levels.

    leaf(x) - E leaf = sum_l share_l(x)

The expectation takes each question to be answered yes, independently, as often as in training. A
level's share is what knowing its answer changes in that expectation, averaged over learning the
answers first to last and last to first. That is the Shapley value wherever levels interact in
pairs at most. The shares are tabled once, so that a row needs one look-up for each level.
"""

import numpy as np
from numpy.typing import NDArray

from annealed_engine.numerics.arrays import Floats
from annealed_engine.numerics.blocks import slices

_LARGEST_COUNT = 2**14 - 1
"""The largest share, as a count. The difference of two still fits 16 bits."""
_BLOCK_LEAVES = 2**16
"""Leaves that are shared out at a time, which bounds the working arrays."""


def share_leaves(leaves: Floats, chances: Floats) -> tuple[NDArray[np.int16], Floats]:
    """The shares, from leaves as `Trees` has them and each (tree, level)'s chance of a yes.

    They come as counts, (levels, trees * leaves * leaf width), which take half the memory, and
    what a count of 1 stands for in each tree.
    """
    trees, depth = chances.shape
    # No share exceeds the span of its tree's leaves.
    scales = np.maximum(np.ptp(leaves, axis=1), 1e-30) / np.float32(_LARGEST_COUNT)
    counts = np.empty((depth, *leaves.shape), np.int16)
    for some in slices(trees, _BLOCK_LEAVES // leaves.shape[1] + 1):
        # An axis for each level, the last level's first; trees last, where NumPy is fastest.
        by_tree = np.divide(leaves[some].T, 2 * scales[some], order="C")
        whole = by_tree.reshape(*[2] * depth, -1, by_tree.shape[1])
        shares = np.zeros((depth, *whole.shape), np.float32)
        for order in (range(depth), reversed(range(depth))):
            known = whole
            for level in order:
                no, yes = np.split(known, 2, axis=depth - 1 - level)
                unknown = no + (yes - no) * chances[some, level]
                shares[level] += known - unknown
                known = unknown
        counts[:, some] = np.rint(shares).reshape(depth, *by_tree.shape).swapaxes(1, 2)
    return counts.reshape(depth, -1), scales
