"""The Hessian in blocks: one, over all the columns, for each of a few contrasts between classes.

    Hᵤ = Σₙ wₙ (pₙ · u² − (pₙ · u)²) (xₙ, 1)ᵀ (xₙ, 1)        H⁻¹ ≈ Σᵤ uᵀu ⊗ (Hᵤ + l2 |u|² I)⁻¹

    u  a contrast: a value for each class, with a mean of zero

Each class is contrasted with the rest. That misses how flat the likelihood is between groups of
classes that are seldom confused, such as shoes and shirts, so groups are contrasted too.
"""

import numpy as np

from annealed_engine.learners.maxent.sample import Sample, draw_systematically
from annealed_engine.numerics.arrays import Floats, as_dense
from annealed_engine.numerics.softmax import softmax_in_place

ROWS_PER_COLUMN = 8
"""Drawn for each block. Fewer cost more in iterations than they save."""
_LEAST_VARIANCE = 1e-9
"""Keeps rounding from making a variance negative, and its products denormal."""


def contrast_count(weighed_classes: int) -> int:
    return weighed_classes + weighed_classes // 2


class Contrasts:
    """The contrasts at one point, and the rows' curvatures along them.

    An outlier that is well classified has no curvature, yet the next step may throw it far across
    a boundary. So scores are softened, the more the greater `blur` and the row's leverage.
    """

    def __init__(self, sample: Sample, table: Floats, blur: float) -> None:
        self._sample = sample
        self._leverage = sample.leverage / np.average(sample.leverage, weights=sample.weights)
        chances = sample.scores(table)
        chances /= np.sqrt(1 + blur * self._leverage)
        softmax_in_place(chances, axis=0)
        self.vectors = np.ones((1, 1), np.float32)
        """(contrasts, weighed classes)"""
        if table.shape[1] > 1:
            self.vectors = _contrasts(sample, chances)
        chances = chances[-table.shape[1] :]
        variances = np.square(self.vectors) @ chances
        variances -= np.square(self.vectors @ chances)
        self._variances = np.maximum(sample.weigh(variances), _LEAST_VARIANCE, out=variances)

    def block(self, number: int) -> Floats:
        """Hᵤ for one of the `vectors`, from the rows that add most to it."""
        variances, width = self._variances[number], self._sample.width + 1
        rows, factors = draw_systematically(variances * self._leverage, ROWS_PER_COLUMN * width)
        roots = np.sqrt(variances[rows] * factors)
        scaled = np.empty((len(rows), width), np.float32)
        np.multiply(as_dense(self._sample.matrix[rows]), roots[:, None], out=scaled[:, :-1])
        scaled[:, -1] = roots
        return scaled.T @ scaled


def _contrasts(sample: Sample, chances: Floats) -> Floats:
    """(contrasts, classes). The groups come from a spectral clustering of the classes' overlaps."""
    count = len(chances)
    overlaps = (sample.weigh(chances.copy()) @ chances.T).astype(np.float64) + _LEAST_VARIANCE
    np.fill_diagonal(overlaps, 0)
    roots = np.sqrt(overlaps.sum(axis=1))
    # The last eigenvector would give the constant, and those before it part the loosest groups.
    vectors = np.linalg.eigh(overlaps / roots / roots[:, None])[1]
    groups = vectors.T[count - contrast_count(count) - 1 : -1] / roots
    groups -= groups.mean(axis=1, keepdims=True)
    groups /= np.linalg.norm(groups, axis=1, keepdims=True)
    return np.vstack([np.eye(count) - 1 / count, groups], dtype=np.float32)
