"""The directions in which rows reach furthest (Halko, Martinsson and Tropp, 2011)."""

import numpy as np

from annealed_engine.numerics.arrays import Floats, Matrix

_POWER_STEPS = 3
"""Each sharpens the axes, at two products with the rows; rough axes are enough."""


def leading_axes(rows: Matrix, count: int, rng: np.random.Generator) -> Floats:
    """(width, count), orthonormal: roughly the first right singular vectors, in their order."""
    basis = rng.standard_normal((rows.shape[1], count), np.float32)
    for _ in range(_POWER_STEPS):
        basis = np.linalg.qr(rows.T @ (rows @ basis))[0]
    projected = rows @ basis
    axes: Floats = basis @ np.linalg.eigh(projected.T @ projected)[1][:, ::-1]
    return axes
