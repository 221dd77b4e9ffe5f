"""The likelihood's second derivatives, without the penalty.

    Hₖₗ = −Σₙ wₙ pₙₖ pₙₗ (xₙ, 1)ᵀ (xₙ, 1)   for classes k ≠ l           Hₖₖ = −Σₗ Hₖₗ

Every block is symmetric, and equals its mirror image, so a quarter of H determines the rest.
Taking the diagonal blocks from the others also gives p (1 − p) without subtracting from 1.
"""

import numpy as np

from annealed_engine.learners.maxent.sample import Sample
from annealed_engine.numerics.arrays import Floats, as_dense
from annealed_engine.numerics.blocks import BLOCK_VALUES, split_evenly

_FEWEST_BLOCK_ROWS = 500
"""Each block is added to the whole Hessian, which fewer rows would not repay."""
_LEAST_CHANCE = 1e-12
"""Products of smaller probabilities would be denormal, which is slow."""


def hessian(sample: Sample, table: Floats) -> Floats:
    """The Hessian at `table`, ordered by class and then by column."""
    width, classes = table.shape
    firsts, seconds = np.triu_indices(sample.class_count, 1)
    grams = np.zeros((len(firsts), width, width), np.float32)
    block_rows = max(BLOCK_VALUES // (len(firsts) + width), _FEWEST_BLOCK_ROWS)
    for block in map(sample.take, split_evenly(len(sample), len(sample) // block_rows + 1)):
        chances = block.probabilities(table).clip(_LEAST_CHANCE, 1)
        if block.weights is not None:
            chances *= np.sqrt(block.weights)
        columns = np.ones((width, len(block)), np.float32)
        columns[:-1] = as_dense(block.matrix).T
        grams += _weighted_grams(columns, _pair_products(chances, 1))
    if classes == 1:
        only: Floats = grams[0]
        return only
    by_class, own = np.zeros((classes, width, classes, width), np.float32), np.arange(classes)
    by_class[firsts, :, seconds] = by_class[seconds, :, firsts] = -grams
    by_class[own, :, own] = -by_class.sum(axis=0).transpose(1, 0, 2)
    return by_class.reshape(table.size, table.size)


def _weighted_grams(columns: Floats, weights: Floats) -> Floats:
    """X diag(w) Xᵀ for each line w of `weights`, by whichever way forms fewer products."""
    if len(weights) <= len(columns):
        scaled = (columns * roots for roots in np.sqrt(weights))
        return np.array([each @ each.T for each in scaled])
    firsts, seconds = np.triu_indices(len(columns))
    places = np.empty((len(columns), len(columns)), np.intp)
    places[firsts, seconds] = places[seconds, firsts] = np.arange(len(firsts))
    grams: Floats = (weights @ _pair_products(columns, 0).T).take(places, axis=1)
    return grams


def _pair_products(lines: Floats, offset: int) -> Floats:
    """The product of each pair of lines, in the order of `np.triu_indices(len(lines), offset)`."""
    count = len(lines) - offset
    products = np.empty((count * (count + 1) // 2, lines.shape[1]), np.float32)
    start = 0
    for first in range(count):
        partners = lines[first + offset :]
        np.multiply(lines[first], partners, out=products[start : start + len(partners)])
        start += len(partners)
    return products
