"""Cells by column, and sources of them that may be too large to hold at once."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from annealed_engine.columns.cells import Cells
from annealed_engine.columns.reading import Column, Convention
from annealed_engine.columns.values import Values
from annealed_engine.errors import Notice
from annealed_engine.numerics.arrays import Sparse

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
"""Those that a dataset shows of each column: a box plot's five."""
STRIP = 100
"""How many columns of a wide table are worked on together."""


@dataclass(frozen=True)
class Profile(Column):
    """A column, and what its cells were found to hold."""

    missing: int = 0
    distinct: int = 0
    """Exact up to thousands of values at least, and beyond that an estimate."""
    minimum: float | None = None
    maximum: float | None = None
    quantiles: tuple[float, ...] = ()
    """At `QUANTILES`."""
    frequent: tuple[tuple[str, int], ...] = ()
    whole: bool = False
    """Whether every value is a whole number."""
    consecutive: bool = False
    """Whether each row holds one more than the row before."""
    allows: tuple[Convention, ...] = ()
    """The conventions that fit its cells. Empty if no cell depends on one."""
    doubt: Notice | None = None
    """Why numbers or dates were left unread, as categories, for a model's convention to settle."""
    declared: bool = False
    """Whether its type was given, by the user or by the file."""
    respelled: bool = True
    """Whether a value may have several spellings, or one that is not its loosest."""


@dataclass(frozen=True, eq=False)
class Table:
    """Rows that have not been parsed: named cells, and at most one sparse block of numbers."""

    cells: Mapping[str, Cells]
    sparse: Sparse | None = None
    columns: Mapping[str, Profile] = field(default_factory=dict)
    """The table's own types and readings, where they are known."""
    first_row: int = 0
    """How many rows of the whole come before these."""
    sparse_start: int = 1
    """The number in the name of the sparse block's first column."""
    row_count: int | None = None
    """Needed only where there may be neither cells nor a block to count."""
    numbers: Sequence[Values] = ()
    """Matrices that some of the cells are columns of, and that need no reading."""

    def __len__(self) -> int:
        if self.row_count is not None:
            return self.row_count
        if self.sparse is not None:
            return int(self.sparse.shape[0])
        return len(next(iter(self.cells.values()), ()))


class TableSource(Protocol):
    @property
    def columns(self) -> Sequence[Profile]: ...

    @property
    def row_count(self) -> int: ...

    @property
    def sparse_width(self) -> int: ...

    @property
    def sparse_start(self) -> int: ...

    def batches(
        self, names: Sequence[str], *, sparse: bool = True, numbers: Collection[str] = ()
    ) -> Iterator[Table]:
        """All rows in order, with these of `columns` and, if asked, the sparse block.

        Those that are wanted only as `numbers` may come as NumPy arrays where the text is plain.
        """
