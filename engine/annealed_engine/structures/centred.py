"""What the structures whose units are points among the rows have in common."""

from dataclasses import dataclass

from annealed_engine.numerics.arrays import Floats, Matrix
from annealed_engine.structures.metric import Metric


@dataclass(frozen=True, eq=False)
class Centred:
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
