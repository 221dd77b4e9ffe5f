"""What the structures whose units are points among the rows have in common."""

from dataclasses import dataclass

import numpy as np

from annealed_engine.numerics.arrays import Doubles, Floats, Matrix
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
        """(rows, units), squared, under the metric."""
        return self.metric.distances(matrix, self.centres)

    def probes(self, count: int, width: int, rng: np.random.Generator) -> Doubles:
        noise = rng.normal(size=(count, width))
        first, second = self.centres[rng.choice(self.units, (2, count))]
        spread = self.centres.std(axis=0)
        return np.asarray(first + (second - first) * rng.random((count, 1)) + noise * spread / 2)
