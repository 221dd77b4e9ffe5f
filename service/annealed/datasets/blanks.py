"""A dataset with its upload's blank rows back in place, so that row n in is row n out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from annealed.datasets.stored import StoredSource
from annealed_engine.columns.table import Table


class WithBlankRows:
    """A `TableSource`. Only delimited files and sheets have blank rows, and neither is sparse."""

    def __init__(self, source: StoredSource) -> None:
        self._source = source
        self.columns, self.row_count = source.columns, source.row_count + len(source.blank_rows)
        self.sparse_width, self.sparse_start = source.sparse_width, source.sparse_start

    def batches(self, names: Sequence[str], **selection: Any) -> Iterator[Table]:
        blanks = np.array(self._source.blank_rows)
        if not len(blanks):
            yield from self._source.batches(names, **selection)
            return
        done = 0
        for table in self._source.batches(names):
            start = done - table.first_row
            stop = blanks.searchsorted(table.first_row + len(table), "right")
            rows = np.insert(np.arange(len(table)), blanks[start:stop] - table.first_row, -1)
            places = pa.array(rows, mask=rows < 0)
            cells = {name: column.take(places) for name, column in table.cells.items()}
            yield replace(table, cells=cells, first_row=done, row_count=len(rows), numbers=())
            done += len(rows)
