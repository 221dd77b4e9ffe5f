"""A loss over the rows plus a network's penalty, as a function of one flat vector."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Generic, TypeAlias

import numpy as np

from annealed_engine.learners.annealing.free_energy import Loss
from annealed_engine.learners.annealing.network import Arrays, Fitted, Network
from annealed_engine.learners.annealing.training_set import Rows
from annealed_engine.numerics.arrays import Floats, Indices
from annealed_engine.numerics.blocks import (
    Block,
    MapBlocks,
    Result,
    add_up,
    row_blocks,
    split_evenly,
)

Pending: TypeAlias = Callable[[], tuple[float, Floats]]
"""Waits for a value and a gradient that other threads may already be working on."""

_LARGEST_VALUE = 1e15
"""A larger value means that a step overshot, and its gradient may have overflowed."""
_PROBES, _PROBE_ROWS = 3, 500
"""`curvatures` only scales the steps, so a rough one serves; each probe costs a gradient."""


@dataclass(frozen=True)
class BlockMapper:
    """Maps a function over blocks of rows, and says whether there is time for more."""

    map_blocks: MapBlocks
    keep_going: Callable[[], bool]
    """It may also cancel the fit, by raising."""

    def map(self, visit: Callable[[Block], Result], blocks: Sequence[Block]) -> Iterator[Result]:
        """Visit each block. A pass is never cut short by time, but it can be cancelled."""
        return map(self._check_cancelled, self.map_blocks(visit, blocks))

    def _check_cancelled(self, result: Result) -> Result:
        self.keep_going()
        return result


class Objective(Generic[Fitted]):
    """The function that descent minimises at one temperature."""

    def __init__(
        self, network: Network[Fitted], loss: Loss, rows: Rows, mapper: BlockMapper
    ) -> None:
        self.network, self.loss, self.rows, self.mapper = network, loss, rows, mapper
        self.start = _flatten(network.start)
        ends = accumulate(part.size for part in network.start)
        self._layout = [
            (slice(end - part.size, end), part.shape)
            for end, part in zip(ends, network.start, strict=True)
        ]
        self.scales = _flatten(
            [
                np.full(part.shape, scale, part.dtype)
                for part, scale in zip(network.start, network.scales, strict=True)
            ]
        )

    def unflatten(self, point: Floats) -> Arrays:
        return [point[span].reshape(shape) for span, shape in self._layout]

    def structure(self, point: Floats) -> Fitted:
        return self.network.structure(self.unflatten(point))

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        # A line search may overshoot into overflow; it then backs off.
        with np.errstate(over="ignore", invalid="ignore"):
            value, gradient = self._begin(point, self._spans, self.rows.take)()
        return (value, gradient) if value < _LARGEST_VALUE else (math.inf, np.zeros_like(point))

    def fetch(self, batch: Indices, block_count: int) -> Iterator[Rows]:
        """A batch in blocks, weighed to stand for all the rows."""

        def take(span: slice) -> Rows:
            rows = self.rows.take(batch[span])
            rows.weights[:] *= len(self.rows) / len(batch)
            return rows

        return self.mapper.map_blocks(take, split_evenly(len(batch), block_count))

    def estimate(self, point: Floats, blocks: Sequence[Rows]) -> Pending:
        """The objective and its gradient as far as a fetched batch can tell."""
        return self._begin(point, blocks, lambda rows: rows)

    @cached_property
    def _spans(self) -> list[slice]:
        # Every block returns a dense gradient, so sparse rows go in longer blocks.
        sparsity = math.sqrt(max(self.rows.fill, 1) / max(self.rows.width, 1))
        return row_blocks(len(self.rows), int(self.network.values_per_row * sparsity))

    def _begin(
        self, point: Floats, blocks: Sequence[Block], take: Callable[[Block], Rows]
    ) -> Pending:
        sweep = self.network.sweep(self.unflatten(point))

        def visit(block: Block) -> tuple[float, *tuple[Floats, ...]]:
            rows = take(block)
            with np.errstate(over="ignore", invalid="ignore"):  # Each thread has its own.
                scores, pull_back = sweep.score(rows.matrix)
                truth = rows.labels if rows.targets is None else rows.targets
                value, gradient = self.loss(scores, truth, rows.weights)
                return value, *pull_back(gradient)

        visited = self.mapper.map(visit, blocks)

        def finish() -> tuple[float, Floats]:
            value, *terms = add_up(visited) if len(blocks) > 1 else next(visited)
            penalty, gradient = sweep.finish(
                [term.astype(point.dtype, copy=False) for term in terms]
            )
            return float(value) + penalty, _flatten(gradient)

        return finish

    def curvatures(self, rng: np.random.Generator) -> Floats:
        """A rough diagonal of the Fisher information at the start.

        The square of a gradient under randomly drawn labels estimates it. Within a matrix the
        estimates are pooled by row and by column, which makes a few draws enough.
        """
        rows, outputs = self.rows, self.loss.outputs
        if len(rows) > _PROBE_ROWS:
            rows = rows.take(rng.choice(len(rows), _PROBE_ROWS, replace=False))
        sweep = self.network.sweep(self.network.start)
        scores, pull_back = sweep.score(rows.matrix)
        roots = np.sqrt(rows.weights * (len(self.rows) / len(rows)))
        draws = []
        for _ in range(_PROBES):
            _, masses, total, to_outputs = outputs.odds(scores.copy())
            masses /= total
            noise = (rng.integers(2, size=masses.shape, dtype=np.int8) * 2 - 1) * np.sqrt(masses)
            terms = pull_back(to_outputs((noise - masses * noise.sum(axis=0)) * roots))
            draws.append(_flatten(sweep.finish(terms)[1]))
        # The penalty's gradient is in every draw, and so not in their variance.
        variances = np.var(draws, axis=0, ddof=1)
        return _flatten([_pool(part) for part in self.unflatten(variances)])


def _flatten(parts: Arrays) -> Floats:
    return np.concatenate([part.ravel() for part in parts])


def _pool(squares: Floats) -> Floats:
    overall = squares.mean() + 1e-30
    pooled: Floats = (
        (squares + overall) / 2
        if squares.ndim == 1
        else np.outer(squares.mean(axis=1) / overall, squares.mean(axis=0))
    )
    return pooled
