"""A dataset's row groups, each as a source of its own, so that any worker can read any."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from annealed.datasets.stored import StoredSource
from annealed_engine.columns.table import Table
from annealed_engine.numerics.arrays import Indices


class RowGroup:
    """A `TableSource` of one table: a row group, with some of the upload's blank rows put back."""

    def __init__(self, source: StoredSource, rows: range, blanks: Indices) -> None:
        """For each blank row of the whole dataset, `blanks` counts the stored rows before it."""
        first = int(blanks.searchsorted(rows.start, "right")) if rows.start else 0
        self._source, self._rows, self._first_row = source, rows, rows.start + first
        self._blanks = blanks[first : blanks.searchsorted(rows.stop, "right")] - rows.start
        self.columns, self.row_count = source.columns, len(rows) + len(self._blanks)
        self.sparse_width, self.sparse_start = source.sparse_width, source.sparse_start

    def batches(self, names: Sequence[str], **selection: Any) -> Iterator[Table]:
        if len(self._blanks):
            # Only delimited files and sheets have blank rows, and neither is sparse.
            (table,) = self._source.batches(names, rows=self._rows)
            rows = np.insert(np.arange(len(table)), self._blanks, -1)
            indices = pa.array(rows, mask=rows < 0)
            cells = {name: column.take(indices) for name, column in table.cells.items()}
            table = replace(table, cells=cells, row_count=len(rows), numbers=())
        else:
            (table,) = self._source.batches(names, rows=self._rows, **selection)
        yield replace(table, first_row=self._first_row)


def list_row_groups(source: StoredSource, *, with_blank_rows: bool) -> list[RowGroup]:
    """A dataset's row groups. With the blank rows, they number their rows as the upload did."""
    blanks = np.array(source.blank_rows if with_blank_rows else (), np.intp)
    spans = pairwise([0, *source.group_ends])
    return [RowGroup(source, range(start, end), blanks) for start, end in spans if start < end]
