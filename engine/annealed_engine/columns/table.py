"""Cells by column, and sources of them that may be too large to hold at once."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from scipy.sparse import csr_array

from annealed_engine.columns.cells import Cells
from annealed_engine.columns.reading import Column, ColumnType
from annealed_engine.columns.values import Values
from annealed_engine.errors import InvalidData
from annealed_engine.numerics.arrays import Sparse

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
STRIP = 100
"""How many columns of a wide table are worked on together."""
_BATCH_CELLS, _FEWEST_BATCH_ROWS = 1 << 21, 4096


@dataclass(frozen=True, eq=False)
class Table:
    """Rows that have not been parsed: named cells, and at most one sparse block of numbers."""

    cells: Mapping[str, Cells]
    sparse: Sparse | None = None
    columns: Mapping[str, Column] = field(default_factory=dict)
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


@dataclass(frozen=True, eq=False)
class _InMemory:
    table: Table
    columns: Sequence[Profile]
    row_count: int
    sparse_width: int
    sparse_start: int = 1

    def batches(
        self, names: Sequence[str], *, sparse: bool = True, numbers: Collection[str] = ()
    ) -> Iterator[Table]:
        block = self.table.sparse if sparse else None
        # Parsing copies its batch, but cutting a sparse block would copy that instead.
        size = self.row_count if block is not None else _BATCH_CELLS // max(len(names), 1)
        size = max(size, _FEWEST_BATCH_ROWS)
        columns = {column.name: column for column in self.columns}
        for start in range(0, max(self.row_count, 1), size):
            yield Table(
                {name: self.table.cells[name][start : start + size] for name in names},
                block,
                columns,
                first_row=start,
                row_count=min(size, self.row_count - start),
            )


def as_source(
    cells: Mapping[str, Cells] | Any,
    sparse: Any = None,
    *,
    types: Mapping[str, ColumnType] | None = None,
) -> TableSource:
    """Profile columns held in memory: a mapping from name to cells, or an Arrow table."""
    # Arrow's kernels are slow to import, and prediction does without them.
    from annealed_engine.columns.inference import profile_table

    if not isinstance(cells, Mapping):
        cells = dict(zip(cells.column_names, cells.columns, strict=True))
    block = None if sparse is None else csr_array(sparse)
    lengths = {len(column) for column in cells.values()}
    if len(lengths | (set() if block is None else {block.shape[0]})) > 1:
        raise InvalidData("ragged_table", "The columns differ in length.")
    table, profiles = profile_table(Table(cells, block), types)
    return _InMemory(table, profiles, len(table), 0 if block is None else block.shape[1])
