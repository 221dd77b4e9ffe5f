"""The engine's array types.

A field annotated `Floats`, `Doubles`, `Indices` or `Flags` can be saved: Pydantic swaps the array
for its position in a list that the caller passes as the context, and swaps it back on reading.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray
from pydantic_core import core_schema
from scipy.sparse import csr_array


@dataclass(frozen=True)
class _Saved:
    dtype: type[np.generic]

    def __get_pydantic_core_schema__(self, _type: Any, _handler: Any) -> core_schema.CoreSchema:
        return core_schema.with_info_after_validator_function(
            self._read,
            core_schema.int_schema(ge=0, strict=True),
            serialization=core_schema.plain_serializer_function_ser_schema(
                self._write, info_arg=True
            ),
        )

    def _read(self, position: int, info: core_schema.ValidationInfo) -> NDArray[Any]:
        arrays: Any = info.context
        if position >= len(arrays) or arrays[position].dtype != self.dtype:
            raise ValueError(f"array {position} is absent or not {self.dtype.__name__}")
        return np.asarray(arrays[position])

    def _write(self, array: NDArray[Any], info: core_schema.SerializationInfo) -> int:
        if not isinstance(array, np.ndarray):
            raise TypeError("not an array")
        arrays: Any = info.context
        arrays.append(array.astype(self.dtype, copy=False))
        return len(arrays) - 1


Floats: TypeAlias = Annotated[NDArray[np.float32], _Saved(np.float32)]
Doubles: TypeAlias = Annotated[NDArray[np.float64], _Saved(np.float64)]
Indices: TypeAlias = Annotated[NDArray[np.integer[Any]], _Saved(np.int32)]
Flags: TypeAlias = Annotated[NDArray[np.bool_], _Saved(np.bool_)]

Sparse: TypeAlias = csr_array
Matrix: TypeAlias = NDArray[np.float32] | Sparse
"""Encoded rows, (rows, width), in float32."""

Allocate: TypeAlias = Callable[[tuple[int, ...], DTypeLike], NDArray[Any]]
"""Like `numpy.zeros`; a caller short of memory supplies one that maps large arrays from disk."""

_LONG_ROW = 512
"""Values that repay the fixed cost of one of NumPy's inner loops."""


def find(ascending: NDArray[Any], wanted: NDArray[Any]) -> Indices:
    """The position of each wanted value in an array that is not empty, or -1."""
    places = ascending.searchsorted(wanted)
    return np.where(ascending.take(places, mode="clip") == wanted, places, -1)


def extreme(keep: np.ufunc, matrix: NDArray[Any]) -> NDArray[Any]:
    """`keep.reduce(matrix)`, where `keep` picks the lesser or the greater of two numbers."""
    rows, width = matrix.shape
    # NumPy pays a fixed cost for each row, so short rows are first laid end to end.
    together = _LONG_ROW // max(width, 1)
    if width and matrix.flags.c_contiguous and rows > 4 * together > 4:
        whole = rows - rows % together
        partial = keep.reduce(matrix[:whole].reshape(-1, together * width))
        matrix = np.concatenate([partial.reshape(together, width), matrix[whole:]])
    return np.asarray(keep.reduce(matrix))


def occupied_columns(matrix: Sparse) -> Indices:
    """The columns that hold an entry, in order, at a cost by entries however wide the matrix is."""
    if matrix.shape[1] > matrix.nnz:
        return np.unique(matrix.indices)
    is_occupied = np.zeros(matrix.shape[1], bool)
    is_occupied[matrix.indices] = True
    return np.flatnonzero(is_occupied)


def take_columns(matrix: Sparse, columns: Indices) -> Sparse:
    """`matrix[:, columns]` for ascending columns. SciPy's own way costs by the matrix's width."""
    if matrix.shape[1] <= matrix.nnz or not len(columns):
        return matrix[:, columns]
    places = np.searchsorted(columns, matrix.indices).astype(matrix.indices.dtype)
    is_kept = columns.take(places, mode="clip") == matrix.indices
    ends = np.append(0, np.cumsum(is_kept)).astype(matrix.indptr.dtype)
    entries = matrix.data[is_kept], places[is_kept], ends[matrix.indptr]
    return Sparse(entries, shape=(matrix.shape[0], len(columns)))


def copy_into(zeros: Floats, block: Matrix) -> None:
    """Copy a block into zeros of its shape. A sparse one that repeats no entry stays sparse."""
    if isinstance(block, np.ndarray) or not block.has_canonical_format:
        zeros[:] = as_dense(block)
    else:
        zeros[np.arange(len(zeros)).repeat(np.diff(block.indptr)), block.indices] = block.data


def as_dense(matrix: Matrix) -> Floats:
    return matrix if isinstance(matrix, np.ndarray) else np.asarray(matrix.toarray())
