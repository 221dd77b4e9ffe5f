"""What the structures whose units are points among the rows have in common."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from annealed_engine.numerics.arrays import Doubles, Floats, Matrix
from annealed_engine.numerics.graph import Node
from annealed_engine.numerics.precision import Bits, round_to, stored_bytes
from annealed_engine.structures.base import Structure
from annealed_engine.structures.metric import Metric


@dataclass(frozen=True, eq=False)
class Centred(Structure):
    """A structure whose units are points, compared with rows under one metric."""

    centres: Floats
    """(units, width), in the space of the encoded rows."""
    metric: Metric

    def __post_init__(self) -> None:
        if self.centres.ndim != 2 or not self.metric.fits(self.width):
            raise ValueError("the centres and the metric do not match in shape")

    @property
    def width(self) -> int:
        return int(self.centres.shape[1])

    @property
    def units(self) -> int:
        return len(self.centres)

    def distances(self, matrix: Matrix) -> Floats:
        """The squared distance of each row from each centre."""
        return self.metric.distances(matrix, self.centres)

    def rounded(self, bits: Bits) -> Self:
        factors = round_to(self.metric.factors, bits if self.metric.form == "full" else 16)
        return replace(self, centres=round_to(self.centres, bits), metric=Metric(factors))

    def products_graph(self, row: Node) -> Node:
        """x'Mw for each centre w. The metric is applied to the row if that takes fewer bytes."""
        metric, factors = self.metric, self.metric.factors
        if stored_bytes(self.centres) + stored_bytes(factors) >= self.centres.nbytes:
            return row @ metric.weigh(self.centres).T
        weighed = row @ factors.T @ factors if metric.form == "full" else row * factors * factors
        return weighed @ self.centres.T

    def probes(self, count: int, width: int, rng: np.random.Generator) -> Doubles:
        noise = rng.normal(size=(count, width))
        first, second = self.centres[rng.choice(self.units, (2, count))]
        spread = self.centres.std(axis=0)
        return np.asarray(first + (second - first) * rng.random((count, 1)) + noise * spread / 2)
