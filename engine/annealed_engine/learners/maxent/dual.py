"""Maximum entropy solved as it is posed: over each row's distribution, not over the weights.

    maximise  Σₙ wₙ H(αₙ) − l2/2 |W|²        where  W = Σₙ (xₙ − μ)ᵀ rₙ,  rₙ = wₙ (eₙ − αₙ) / l2

    α  a row's distribution over the classes     e  its label, one-hot     w  its weight

This is stochastic dual coordinate ascent (Shalev-Shwartz and Zhang, 2013), a batch of rows at a
time. Wide sparse rows are nearly orthogonal, so each can be solved for almost alone, and a few
passes do the work of many gradient steps. The duality gap, which bounds how far the objective is
from its minimum, is Σ w KL(α ‖ p), p being the model's probabilities. To second order that is
Σ w (p − α)² / (p + α), which each step needs anyway.

A free intercept is the constraint Σ r = 0, which the method of multipliers enforces. Under it any
μ gives the same W, and the mean row makes the rows most nearly orthogonal. It is never subtracted,
since that would fill the matrix: Σ xᵀ r, Σ (x · μ) r and Σ r are kept instead.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from annealed_engine.learners.maxent.likelihood import Prior
from annealed_engine.learners.maxent.sample import Sample
from annealed_engine.numerics.arrays import Floats, Indices, Sparse
from annealed_engine.numerics.blocks import split_evenly

_FEWEST_BATCHES, _MOST_BATCHES = 12, 32
"""In a sweep. Fewer make rows hinder each other; more spend the time on calls."""
_BATCH_WORK = 400_000
"""In multiplications: what repays the fixed cost of a batch."""
_WORK_OF_SCORE = 10
"""What a row's score for one class costs, in the same units, beside its entries."""
_BATCH_ROWS = (32, 2_048)
"""Bounds on a batch, for the same two reasons as on their number."""
_INTERCEPT_SHARE = 8.0
"""The intercept moves like the weight of a column whose square, over a batch, is so many rows'."""
_TINY = np.float32(1e-16)
"""Keeps a row that does not move from dividing zero by zero."""


@dataclass(frozen=True, eq=False)
class _Batch:
    """Rows whose distributions move together."""

    rows: Sample
    """With only the columns that these rows use."""
    columns: Indices
    shared: Floats
    """(2, rows): x · μ and 1, the two columns that centring adds."""
    stiffness: Floats
    """w |x − μ|² / l2: how far a row's scores move with its own distribution."""
    alphas: Floats
    """(classes, rows)"""


class DualAscent:
    """The rows' distributions α over three or more classes, and the sums that give the weights."""

    def __init__(
        self, sample: Sample, prior: Prior, start: Floats, rng: np.random.Generator
    ) -> None:
        self._l2, self._rng = prior.l2, rng
        matrix: Sparse = sample.matrix
        size = _batch_size(sample)
        self._mean = matrix.T @ np.full(len(sample), prior.intercept / len(sample), np.float32)
        mean_square = float(self._mean @ self._mean)
        row_square = max(float(matrix.data @ matrix.data) / len(sample) - mean_square, 1e-12)
        self._intercept_square = _INTERCEPT_SHARE * row_square / size * prior.intercept
        # Turns the sums over the shared columns into the weights of those columns.
        self._coupling = prior.intercept * np.array(
            [[0, -1], [-1, mean_square + self._intercept_square]], np.float32
        )
        self._batches = self._split(sample, size)
        self._sums = np.zeros_like(start[:-1])
        self._shared_sums = np.zeros((2, sample.class_count), np.float32)
        self._multipliers = start[-1] + self._mean @ start[:-1]
        if start[:-1].any():
            self._approach(start)

    def table(self) -> Floats:
        table = np.empty((len(self._sums) + 1, self._sums.shape[1]), np.float32)
        np.multiply(self._mean[:, None], -self._shared_sums[1], out=table[:-1])
        table[:-1] += self._sums
        table[-1] = self._multipliers + self._coupling[1] @ self._shared_sums
        return table

    def _split(self, sample: Sample, size: int) -> list[_Batch]:
        shared = np.stack([sample.matrix @ self._mean, np.ones(len(sample), np.float32)])
        lengths = sample.squared().matrix @ np.ones(sample.width, np.float32)
        lengths += np.sum(shared * (self._coupling @ shared), axis=0)
        stiffness = sample.weigh(np.abs(lengths) / self._l2)
        order = self._rng.permutation(len(sample))
        places = np.empty(sample.width, np.int32)
        batches = []
        for span in split_evenly(len(sample), -(-len(sample) // size)):
            chosen = order[span]
            rows = sample.take(chosen)
            narrow, columns = _used_columns(rows.matrix, places)
            alphas = np.zeros((rows.class_count, len(rows)), np.float32)
            rows = replace(rows, matrix=narrow)
            alphas.put(rows.label_places, 1)
            batches.append(_Batch(rows, columns, shared.take(chosen, 1), stiffness[chosen], alphas))
        return batches

    def _approach(self, start: Floats) -> None:
        """Move each α towards the probabilities under `start`, as far as brings W nearest to it."""
        moves = []
        for batch in self._batches:
            moves.append(
                batch.rows.probabilities(start[np.append(batch.columns, -1)]) - batch.alphas
            )
            sums, shared_sums = self._effect(batch, moves[-1])
            self._sums[batch.columns] += sums
            self._shared_sums += shared_sums
        reached = self.table()[:-1]
        length = float(np.vdot(reached, reached)) + 1e-30
        share = min(max(float(np.vdot(reached, start[:-1])) / length, 0.0), 1.0)
        for batch, move in zip(self._batches, moves, strict=True):
            batch.alphas[:] += share * move
        self._sums *= share
        self._shared_sums *= share

    def _effect(self, batch: _Batch, move: Floats) -> tuple[Floats, Floats]:
        """What moving the batch's distributions adds to the sums."""
        residuals = np.multiply(move.T, -1 / self._l2, dtype=np.float32, order="C")
        batch.rows.weigh(residuals.T)
        return batch.rows.transposed @ residuals, batch.shared @ residuals

    def _square(self, sums: Floats, shared_sums: Floats) -> float:
        """l2 |W|², with what the intercept's constraint adds."""
        centring = np.vdot(shared_sums, self._coupling @ shared_sums)
        return self._l2 * (float(np.vdot(sums, sums)) + float(centring))

    def sweep(self, keep_going: Callable[[], bool]) -> tuple[float, float] | None:
        """Visit every row once. Returns the objective and the duality gap, as met on the way."""
        self._multipliers += self._intercept_square * self._shared_sums[1]
        loss = gap = 0.0
        for number in self._rng.permutation(len(self._batches)):
            if not keep_going():
                return None
            batch_loss, batch_gap = self._ascend(self._batches[number])
            loss += batch_loss
            gap += batch_gap
        return loss + 0.5 * self._square(self._sums, self._shared_sums), gap

    def _ascend(self, batch: _Batch) -> tuple[float, float]:
        rows, alphas = batch.rows, batch.alphas
        sums = self._sums.take(batch.columns, axis=0)
        shared_weights = self._coupling @ self._shared_sums
        shared_weights[1] += self._multipliers
        scores = shared_weights.T @ batch.shared
        scores += (rows.matrix @ sums).T
        loss = rows.losses(scores).sum()

        # Each row takes a Newton step from α towards p, with the entropy's curvature at midway.
        move = scores - alphas
        squares = np.square(move)
        pushes = squares.sum(axis=0) * batch.stiffness
        scores += alphas
        divergences = np.divide(squares, scores, out=squares).sum(axis=0)
        lengths = divergences / (divergences + 0.5 * pushes + _TINY)
        move *= lengths
        effect, shared_effect = self._effect(batch, move)

        # Rows that share columns also push each other, which may call for a shorter step.
        shares = rows.weigh(np.square(lengths))
        entropy, alone = 2 * float(shares @ divergences), float(shares @ pushes)
        together = self._square(effect, shared_effect)
        if together > alone:
            step = (entropy + alone) / (entropy + together)
            for change in (move, effect, shared_effect):
                change *= step
        alphas += move
        sums += effect
        _as_records(self._sums).put(batch.columns, _as_records(sums))
        self._shared_sums += shared_effect
        return float(loss), float(rows.weigh(divergences).sum())


def _batch_size(sample: Sample) -> int:
    """The rows of a batch."""
    row_work = sample.class_count * (sample.entries / len(sample) + _WORK_OF_SCORE)
    batches = np.clip(len(sample) * row_work / _BATCH_WORK, _FEWEST_BATCHES, _MOST_BATCHES)
    return int(np.clip(len(sample) / batches, *_BATCH_ROWS))


def _used_columns(matrix: Sparse, places: Indices) -> tuple[Sparse, Indices]:
    """The matrix without its empty columns, and which remain. `places` is room to work in."""
    entries = np.arange(matrix.nnz, dtype=np.int32)
    used = matrix.indices.astype(np.intp)
    # One entry of each column survives this, which finds the columns without sorting the entries.
    places[used] = entries
    columns = np.sort(matrix.indices[places.take(used) == entries]).astype(np.intp)
    places[columns] = entries[: len(columns)]
    shape = matrix.shape[0], len(columns)
    return Sparse((matrix.data, places.take(used), matrix.indptr), shape=shape), columns


def _as_records(matrix: Floats) -> NDArray[np.void]:
    """Rows as single items, which NumPy scatters three times as fast."""
    return matrix.view(np.dtype((np.void, matrix.strides[0]))).reshape(-1)
