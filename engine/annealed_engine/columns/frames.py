"""Tables from matrices, Arrow tables and frames, without importing pandas or Polars."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import issparse

from annealed_engine.columns.cells import Cells
from annealed_engine.columns.table import Table
from annealed_engine.errors import InvalidData


def is_frame(rows: object) -> bool:
    return hasattr(rows, "columns")


def with_named_index(frame: Any) -> Any:
    """A pandas frame with the named levels of its index as columns, as the client uploads it."""
    levels = getattr(getattr(frame, "index", None), "names", ())
    named = [name for name in levels if name is not None and name not in frame.columns]
    return frame.reset_index(named) if named else frame


def frame_names(frame: Any) -> list[str]:
    return list(map(str, frame.column_names if _offers(frame, "column_names") else frame.columns))


def _offers(frame: Any, attribute: str) -> bool:
    """Whether the frame's class has it. A pandas frame shows its columns as attributes too."""
    return hasattr(type(frame), attribute)


def is_categorical(cells: Cells) -> bool:
    """Whether the frame itself held the column as categories, which Arrow calls a dictionary."""
    return hasattr(getattr(cells, "type", None), "index_type")


def named_table(rows: Any, names: Sequence[str]) -> Table:
    """The columns of a frame or a matrix, in order, under these names."""
    cells = _frame_cells(rows) if is_frame(rows) else (rows.toarray() if issparse(rows) else rows).T
    if not len(cells) == len(names) == len(set(names)):
        raise InvalidData(
            "invalid_rows",
            f"The rows have {len(cells)} columns, for {len(set(names))} different names.",
        )
    return Table(dict(zip(names, cells, strict=True)), row_count=rows.shape[0])


def _frame_cells(frame: Any) -> list[Cells]:
    if _offers(frame, "column_names"):
        return list(frame.columns)
    if _offers(frame, "get_columns"):
        return list(map(_polars_cells, frame.get_columns()))
    dtypes = set(frame.dtypes)
    if len(dtypes) == 1 and _is_numeric(*dtypes):
        # Making a Series of each column would cost more than scoring a wide frame.
        return list(frame.to_numpy().T)
    return [_pandas_cells(column) for _, column in frame.items()]


def _is_numeric(dtype: object) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "fiu"


def _polars_cells(column: Any) -> Cells:
    is_plain = type(column.dtype).__name__ in ("Float64", "Int64") and not column.has_nulls()
    # NumPy shares such a column's memory, and parsing then has nothing to convert.
    return column.to_numpy() if is_plain else column.to_arrow()


def _pandas_cells(column: Any) -> Cells:
    if hasattr(column, "sparse"):
        column = column.sparse.to_dense()
    if _is_numeric(column.dtype):
        return column.to_numpy()
    if column.dtype == object:
        # Arrow refuses a column that mixes numbers and words.
        return column.where(column.notna(), None).tolist()
    import pyarrow as pa

    cells = pa.array(column, from_pandas=True)
    if not isinstance(getattr(cells.type, "value_type", cells.type), pa.BaseExtensionType):
        return cells
    # Only pandas can spell its periods, and the intervals that `cut` makes.
    texts = pa.array(column.astype(object).map(str, na_action="ignore"), pa.string())
    return texts.dictionary_encode() if is_categorical(cells) else texts
