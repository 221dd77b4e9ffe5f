"""New columns, made of a dense matrix's own, that are nearly uncorrelated."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from annealed_engine.numerics.arrays import Floats
from annealed_engine.numerics.subspace import leading_axes

MOST_EXACT = 1_024
"""A wider matrix gets its leading axes alone, and then what they leave of each column."""
LEADING = 48
"""Axes of a wide matrix. More would save iterations, but make each one dearer."""
_LEADING_ROWS = 500
"""The sample that gives them: up to about ten rows for each axis."""


@dataclass(frozen=True, eq=False)
class Axes:
    """A change of columns, to the principal axes of a dense matrix."""

    directions: Floats
    """(width, axes): principal axes of the columns' correlations, in the columns' own units."""
    loadings: Floats | None
    """(axes, width): what each axis explains of each column, if the axes are not all there are."""

    @classmethod
    def of(cls, rows: Floats, l2: float, is_centred: bool) -> "Axes":
        is_exact = rows.shape[1] <= MOST_EXACT
        rows = rows if is_exact else rows[:: len(rows) // _LEADING_ROWS + 1]
        rows = rows - rows.mean(axis=0) if is_centred else rows
        # The penalty joins in, so that the axis of a column too small to matter stays its own.
        # It counts four times, as a row's curvature is at most a quarter of its square.
        penalty = 4 * l2 + 1e-20
        spread = np.sqrt(np.einsum("ij,ij->j", rows, rows, dtype=np.float64) + penalty)[:, None]
        if is_exact:
            covariance = rows.T @ rows + penalty * np.eye(len(spread))
            # The products above are single precision, so doubles would only take longer.
            axes = eigh((covariance / spread / spread.T).astype(np.float32), driver="evd")[1]
            return cls((axes / spread).astype(np.float32), None)
        standard = rows / spread.T.astype(np.float32)
        axes = leading_axes(standard, LEADING, np.random.default_rng(0))
        return cls((axes / spread).astype(np.float32), (axes * spread).T.astype(np.float32))

    def turn(self, rows: Floats) -> Floats:
        """The same rows in the new columns."""
        along = rows @ self.directions
        return along if self.loadings is None else np.hstack([along, rows - along @ self.loadings])

    def turn_back(self, weights: Floats) -> Floats:
        """Weights for the original columns that score as these do in the new ones."""
        if self.loadings is None:
            return self.directions @ weights
        along, rest = np.split(weights, [len(self.loadings)])
        original: Floats = rest + self.directions @ (along - self.loadings @ rest)
        return original

    def turn_diagonal(self, diagonal: Floats) -> Floats:
        """A curvature that is diagonal in the original columns, as the new ones feel it."""
        along = np.square(self.directions).T @ diagonal
        return along if self.loadings is None else np.vstack([along, diagonal])
