"""Products of a few rows, in which no row's bits depend on the others."""

import numpy as np

from annealed_engine.numerics.arrays import Floats, Matrix

FEW_ROWS = 24
"""BLAS rounds a row by its place in a product. So few are cheap to multiply one by one, which
gives each the same bits in any order, as scikit-learn requires of an estimator."""


def is_few(matrix: Matrix) -> bool:
    return isinstance(matrix, np.ndarray) and len(matrix) <= FEW_ROWS


def multiply(matrix: Matrix, weights: Floats) -> Floats:
    """`matrix @ weights`, a row at a time if they are few."""
    is_apart = matrix.shape[0] > 1 and is_few(matrix)
    products: Floats = (matrix[:, None] @ weights)[:, 0] if is_apart else matrix @ weights
    return products
