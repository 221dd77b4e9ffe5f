"""Piecewise-linear encoding (Gorishniy, Rubachev and Babenko, 2022).

    r_k(z) = clip((z - t_k) / (t_k+1 - t_k), 0, 1) - r_k(0)        z: a scaled number    t: knots

A network can then give each stretch of a column its own slope. Every ramp is zero at the column's
centre, which is also what a missing value becomes.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from annealed_engine.columns.values import Values
from annealed_engine.features.base import EncodedColumn, Part
from annealed_engine.features.inputs import Inputs
from annealed_engine.numerics.arrays import Floats, Indices, as_dense
from annealed_engine.numerics.graph import Node, join
from annealed_engine.numerics.precision import half_precision

_LIMIT = 3.0
"""Where the scaled number itself is clipped. The outer ramps tell apart what lies beyond."""
_KNOT_SAMPLE = 20_000
"""Rows sorted to place the knots, which need only lie near their quantiles."""


@dataclass(frozen=True, eq=False)
class Ramps(Part):
    """The columns of `scaled`, clipped, and then the ramps of each."""

    scaled: Part
    """Numbers or dates."""
    knot_counts: Indices
    """How many knots each column of `scaled` has: none, or at least two."""
    knots: Floats
    """Ascending within each column, and zero among them."""
    kind: Literal["ramps"] = "ramps"

    def __post_init__(self) -> None:
        counts = self.knot_counts
        if counts.shape != (self.scaled.width,) or self.knots.shape != (np.abs(counts).sum(),):
            raise ValueError("the knots do not match their counts")

    @cached_property
    def width(self) -> int:
        return len(self._lines[0])

    @property
    def row_microseconds(self) -> float:
        return self.scaled.row_microseconds + 0.002 * self.width

    @cached_property
    def columns(self) -> tuple[EncodedColumn, ...]:
        plain, sources = self.scaled.columns, self._lines[0][self.scaled.width :].tolist()
        numbers = [number for count in self.knot_counts.tolist() for number in range(1, count)]
        ramps = [
            EncodedColumn(plain[source].sources, f"{plain[source].text} (ramp {number})")
            for source, number in zip(sources, numbers, strict=True)
        ]
        return (*plain, *ramps)

    def encode(self, values: Values) -> Floats:
        sources, anchors, slopes, lows, highs = self._lines
        block = as_dense(self.scaled.encode(values)).take(sources, axis=1)
        block -= anchors
        block *= slopes
        np.maximum(block, lows, out=block)
        return np.minimum(block, highs, out=block)

    def decode(self, block: Floats) -> dict[str, list[Any]]:
        return self.scaled.decode(block[:, : self.scaled.width])

    def decode_common(self, block: Floats) -> dict[str, list[Any]]:
        return self.scaled.decode_common(block[:, : self.scaled.width])

    def graph(self, inputs: Inputs) -> Iterator[Node]:
        sources, anchors, slopes, lows, highs = self._lines
        scaled = join([block.cast(np.float32) for block in self.scaled.graph(inputs)])
        yield ((scaled.take(sources) - anchors) * slopes).clip(lows, highs)

    @cached_property
    def _lines(self) -> tuple[Indices, Floats, Floats, Floats, Floats]:
        """Column `i` is `clip((z[sources[i]] - anchors[i]) * slopes[i], lows[i], highs[i])`."""
        plain = np.arange(self.scaled.width)
        owners = np.repeat(plain, self.knot_counts)
        is_ramp = owners[1:] == owners[:-1]
        left, right = self.knots[:-1][is_ramp], self.knots[1:][is_ramp]
        is_below = left < 0

        def after(of_plain: float, of_ramps: Floats) -> Floats:
            return np.concatenate([np.full(len(plain), of_plain), of_ramps], dtype=np.float32)

        return (
            np.concatenate([plain, owners[1:][is_ramp]]),
            after(0, np.where(is_below, right, left)),
            after(1, 1 / (right - left)),
            after(-_LIMIT, -is_below.astype(np.float32)),
            after(_LIMIT, (~is_below).astype(np.float32)),
        )


def fit_ramps(scaled: Part, values: Values, most: int) -> Ramps:
    """At most about `most` ramps for each column of `scaled`, between its quantiles."""
    sample = as_dense(scaled.encode(values.sample(_KNOT_SAMPLE)))
    quantiles = np.quantile(sample, np.linspace(0, 1, most + 1), axis=0, method="nearest")
    knots = [np.union1d(column, np.float32(0)) for column in half_precision(quantiles).T]
    # One ramp over a column's whole range would repeat the column.
    knots = [each if len(each) > 2 and most > 1 else each[:0] for each in knots]
    return Ramps(scaled, np.array([len(each) for each in knots]), np.concatenate(knots))
