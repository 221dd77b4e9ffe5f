"""What prediction asks of a fitted structure."""

from typing import Protocol

from annealed_engine.numerics.arrays import Floats, Indices, Matrix


class Scorer(Protocol):
    """Scores rows against cells, each of which belongs to a class.

    A cell is a prototype or, in the other structures, a class itself. The hard rule picks the
    class of the highest cell, and the softmax over each class's highest is the uncalibrated
    distribution.
    """

    @property
    def cell_classes(self) -> Indices:
        """(cells,), ascending. A class that had no training row may have no cell."""

    @property
    def units(self) -> int:
        """Prototypes, hidden units, or rules and encoded columns."""

    @property
    def parameter_count(self) -> int: ...

    def scores(self, matrix: Matrix) -> Floats:
        """(rows, cells), finite, up to a constant per row."""
