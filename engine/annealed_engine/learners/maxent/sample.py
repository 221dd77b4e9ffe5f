"""Labelled rows, and the products with them that every solver needs.

Scores are laid out (classes, rows). `likelihood` describes the table of parameters.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from annealed_engine.numerics.arrays import Doubles, Floats, Indices, Matrix, Sparse
from annealed_engine.numerics.blocks import row_blocks, split_evenly
from annealed_engine.numerics.softmax import softmax_in_place

_MAX_BLOCK_SCORES = 2**23
"""Rows times classes in a block of a sparse matrix, which bounds its memory."""
_ENTRIES_PER_COLUMN = 2_000
"""What a sparse block must hold to repay the whole gradient that it brings."""
_CENTRING_SAMPLE = 256
"""Few rows, since a rough centre saves the digits as well as an exact one."""
_FAR_FROM_ZERO = 30
"""In spreads of the column: an offset that costs about five of float32's 24 bits."""


@dataclass(frozen=True, eq=False)
class Sample:
    """Encoded rows with their labels."""

    matrix: Matrix
    labels: Indices
    class_count: int
    weights: Floats | None = None
    targets: Floats | None = None
    """(classes, rows): a teacher's probabilities, which the likelihood takes for the labels."""

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def width(self) -> int:
        return int(self.matrix.shape[1])

    @property
    def entries(self) -> int:
        return int(self.matrix.size)

    @cached_property
    def class_totals(self) -> Doubles:
        if self.targets is not None:
            return np.asarray(self.weigh(self.targets.copy()).sum(axis=1, dtype=np.float64))
        return np.bincount(self.labels, self.weights, self.class_count).astype(np.float64)

    @property
    def mean_weight(self) -> float:
        return float(self.class_totals.sum()) / len(self)

    def normalised(self) -> "Sample":
        if self.weights is None:
            return self
        return replace(self, weights=self.weights / np.float32(self.mean_weight))

    @cached_property
    def column_squares(self) -> Floats:
        """Each column's weighted sum of squares, and lastly the total weight."""
        sums = [
            block.squared().sum_rows(block.weigh(np.ones((1, len(block)), np.float32)))
            for block in self.blocks
        ]
        squares: Floats = np.sum(sums, axis=0)[:, 0]
        return squares.clip(1e-20, None)

    @cached_property
    def leverage(self) -> Floats:
        """Large for a row that is far out, or that holds a rare column."""
        inverse = 1 / self.column_squares
        parts = [block.squared().matrix @ inverse[:-1] for block in self.blocks]
        leverage: Floats = np.concatenate(parts) + inverse[-1]
        return leverage

    def thin(self, share: float, rng: np.random.Generator) -> tuple[Indices, "Sample"]:
        """About `share` of the rows. Rare classes and outliers keep more, weighed down to match."""
        counts = np.bincount(self.labels, minlength=self.class_count)
        rarity = (len(self) / (2 * self.class_count * (counts + 1))).astype(np.float32)
        need = np.maximum(rarity.take(self.labels), self.leverage / self.leverage.mean())
        chances = (share * need).clip(share, 1)
        rows = np.flatnonzero(rng.random(len(self), np.float32) < chances)
        few = self.take(rows)
        return rows, replace(few, weights=few.weigh(share / chances[rows]))

    def take(self, rows: Indices | slice) -> "Sample":
        weights = None if self.weights is None else self.weights[rows]
        targets = None if self.targets is None else np.ascontiguousarray(self.targets[:, rows])
        return Sample(self.matrix[rows], self.labels[rows], self.class_count, weights, targets)

    @cached_property
    def spans(self) -> list[slice]:
        if isinstance(self.matrix, np.ndarray):
            return row_blocks(len(self), max(self.class_count, self.width // 4))
        # Each block brings a whole gradient, so a wide matrix is cut only as memory demands.
        affordable = self.entries // (_ENTRIES_PER_COLUMN * (self.width + 1))
        needed = len(self) * self.class_count // _MAX_BLOCK_SCORES + 1
        useful = len(row_blocks(len(self), self.class_count))
        return split_evenly(len(self), max(needed, min(affordable, useful)))

    @cached_property
    def blocks(self) -> list["Sample"]:
        return [replace(self)] if len(self.spans) == 1 else list(map(self.take, self.spans))

    @cached_property
    def label_places(self) -> Indices:
        """Where each row's label stands in a flattened (classes, rows) array."""
        return self.labels * np.intp(len(self)) + np.arange(len(self))

    @cached_property
    def transposed(self) -> Matrix:
        return self.matrix.T

    def scores(self, table: Floats) -> Floats:
        """(classes, rows)"""
        scores = np.empty((self.class_count, len(self)), np.float32)
        weighed = scores[-table.shape[1] :]
        scores[: -table.shape[1]] = 0
        if isinstance(self.matrix, np.ndarray):
            np.matmul(table[:-1].T, self.transposed, out=weighed)
            weighed += table[-1, :, None]
        else:
            np.add((self.matrix @ table[:-1]).T, table[-1, :, None], out=weighed)
        return scores

    def probabilities(self, table: Floats) -> Floats:
        """(classes, rows)"""
        scores = self.scores(table)
        softmax_in_place(scores, axis=0)
        return scores

    def losses(self, scores: Floats) -> Floats:
        """Each row's weighted negative log likelihood. The scores become probabilities."""
        own = self.at_labels(scores)
        return self.weigh(softmax_in_place(scores, axis=0) - own)

    def at_labels(self, by_class: Floats) -> Floats:
        """From (classes, rows) to each row's value at its label, or its mean under the targets."""
        if self.targets is None:
            return by_class.take(self.label_places)
        means: Floats = np.einsum("kn,kn->n", by_class, self.targets)
        return means

    def residuals(self, probabilities: Floats) -> Floats:
        """Take the one-hot labels, or the targets, from (classes, rows) probabilities in place."""
        if self.targets is None:
            probabilities.reshape(-1)[self.label_places] -= 1
        else:
            probabilities -= self.targets
        return probabilities

    def sum_rows(self, factors: Floats) -> Floats:
        """Σₙ factorsₖₙ (xₙ, 1), in the shape of the parameter table."""
        sums = np.empty((self.width + 1, len(factors)), np.float32)
        if isinstance(self.matrix, np.ndarray):
            sums[:-1] = (factors @ self.matrix).T
        else:
            sums[:-1] = self.transposed @ factors.T
        sums[-1] = factors @ np.ones(len(self), np.float32)  # Twice as fast as `sum`.
        return sums

    def weigh(self, by_row: Floats) -> Floats:
        """Multiply by the rows' weights, in place."""
        if self.weights is not None:
            by_row *= self.weights
        return by_row

    def squared(self) -> "Sample":
        if isinstance(self.matrix, np.ndarray):
            return replace(self, matrix=np.square(self.matrix))
        entries = np.square(self.matrix.data), self.matrix.indices, self.matrix.indptr
        return replace(self, matrix=Sparse(entries, shape=self.matrix.shape))

    def distant_centre(self) -> Floats | None:
        """The columns' centres, if any lies so far out that float32 scores would lose digits."""
        if not isinstance(self.matrix, np.ndarray):
            return None
        rows = self.matrix[:: len(self) // _CENTRING_SAMPLE + 1]
        centre: Floats = rows.mean(axis=0, dtype=np.float64).astype(np.float32)
        spread = np.abs(rows - centre).mean(axis=0)
        return centre if np.any(np.abs(centre) > _FAR_FROM_ZERO * np.maximum(spread, 1)) else None


def draw_systematically(needs: Floats | Doubles, count: int) -> tuple[Indices, Floats]:
    """Up to `count` rows, with chances in proportion to `needs`, and weights that undo the bias."""
    chances = needs.astype(np.float64)
    # What the rows that are certain to be drawn cannot use goes to the others.
    for _ in range(2):
        chances *= count / chances.sum()
        np.minimum(chances, 1, out=chances)
    covered = chances.cumsum()
    rows = covered.searchsorted(np.arange(0.5, covered[-1]))
    return rows, (1 / chances[rows]).astype(np.float32)
