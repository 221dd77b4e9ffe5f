"""A table's sparse block of numbers, scaled but never centred, so that it stays sparse."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from annealed_engine.columns.schema import Schema
from annealed_engine.columns.values import Values
from annealed_engine.features.base import EncodedColumn, Part
from annealed_engine.features.inputs import Inputs
from annealed_engine.features.numbers import SCALED_LIMIT, UNSCALED_LIMIT
from annealed_engine.numerics.arrays import Floats, Sparse
from annealed_engine.numerics.graph import Node
from annealed_engine.options import Scaling

_DECODED_ENTRIES = 50


@dataclass(frozen=True, eq=False)
class SparseNumbers(Part):
    """`z = clip(x * factor, -limit, limit)` for each stored entry."""

    factor: Floats
    limit: float
    fill: float
    start: int
    """The number in the name of the first column."""
    kind: Literal["sparse"] = "sparse"

    @property
    def width(self) -> int:
        return len(self.factor)

    @cached_property
    def columns(self) -> tuple[EncodedColumn, ...]:
        names = map(self._name, range(self.width))
        return tuple(EncodedColumn((name,), name) for name in names)

    def encode(self, values: Values) -> Sparse:
        block = _block(values)
        scaled = np.nan_to_num(block.data * self.factor[block.indices], copy=False)
        entries = scaled.clip(-self.limit, self.limit, out=scaled).astype(np.float32, copy=False)
        return Sparse((entries, block.indices, block.indptr), shape=(len(values), self.width))

    def graph(self, inputs: Inputs) -> Iterator[Node]:
        yield (inputs.sparse(range(self.width)) * self.factor).clip(-self.limit, self.limit)

    def decode(self, block: Floats) -> dict[str, list[Any]]:
        """Only the columns in which some row is large: the block may be a million wide."""
        largest = np.sort(np.argsort(-np.abs(block).max(axis=0))[:_DECODED_ENTRIES])
        return {
            self._name(position): (block[:, position] / self.factor[position]).tolist()
            for position in largest.tolist()
        }

    @cached_property
    def _name(self) -> Callable[[int], str]:
        return Schema((), self.width, self.start).sparse_name


def fit_sparse(values: Values, start: int, scaling: Scaling) -> SparseNumbers:
    block = _block(values)
    fill = block.nnz / len(values)
    if scaling == "none":
        return SparseNumbers(np.ones(block.shape[1], dtype=np.float32), UNSCALED_LIMIT, fill, start)
    largest = np.zeros(block.shape[1], dtype=block.dtype)
    np.fmax.at(largest, block.indices, np.abs(block.data))
    # Columns that are already small, as in TF-IDF, keep their relative sizes.
    spread = np.maximum(largest, 1, dtype=np.float64)
    if scaling == "shared":
        spread[:] = spread.max()
    factor = np.maximum(1 / spread, np.finfo(np.float32).tiny).astype(np.float32)
    return SparseNumbers(factor, SCALED_LIMIT, fill, start)


def _block(values: Values) -> Sparse:
    if values.sparse is None:
        raise ValueError("the rows have no sparse block")
    return values.sparse
