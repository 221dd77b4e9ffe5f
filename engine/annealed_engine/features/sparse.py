"""A table's sparse block of numbers, scaled but never centred, so that it stays sparse."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from annealed_engine.columns.names import SPARSE_PREFIX
from annealed_engine.columns.values import Values
from annealed_engine.features.base import EncodedColumn, Part
from annealed_engine.features.inputs import Inputs
from annealed_engine.features.numbers import SCALED_LIMIT, UNSCALED_LIMIT
from annealed_engine.numerics.arrays import Floats, Indices, Sparse, occupied_columns, take_columns
from annealed_engine.numerics.graph import Node
from annealed_engine.options import Scaling

_DECODED_ENTRIES = 50
"""How many of a prototype's sparse columns are shown: about as many as one would read."""


@dataclass(frozen=True, eq=False)
class SparseNumbers(Part):
    """The sparse block, with `z = clip(x * factor, -limit, limit)` for each stored entry."""

    factor: Floats
    limit: float
    fill: float = field()
    start: int
    """The number in the name of the first column."""
    kind: Literal["sparse"] = "sparse"
    kept: Indices | None = None
    """The block's columns that are encoded, ascending, if not all of them are."""

    def __post_init__(self) -> None:
        kept = self.kept
        if kept is not None and (kept.shape != self.factor.shape or (np.diff(kept) <= 0).any()):
            raise ValueError("the kept columns must ascend, and have one factor each")

    @property
    def width(self) -> int:
        return len(self.factor)

    @property
    def sparse_positions(self) -> Indices:
        return np.arange(self.width) if self.kept is None else self.kept

    def column(self, place: int) -> EncodedColumn:
        name = self._name(place)
        return EncodedColumn((name,), name)

    def is_common(self, place: int) -> bool:
        return True

    def encode(self, values: Values) -> Sparse:
        block = _block(values) if self.kept is None else take_columns(_block(values), self.kept)
        scaled = np.nan_to_num(block.data * self.factor[block.indices], copy=False)
        entries = scaled.clip(-self.limit, self.limit, out=scaled).astype(np.float32, copy=False)
        return Sparse((entries, block.indices, block.indptr), shape=(len(values), self.width))

    def graph(self, inputs: Inputs) -> Iterator[Node]:
        scaled = inputs.sparse(self.sparse_positions.tolist()) * self.factor
        yield scaled.clip(-self.limit, self.limit)

    def decode(self, block: Floats) -> dict[str, list[Any]]:
        """The values of the columns in which some row is large: the block may be very wide."""
        largest = np.sort(np.argsort(-np.abs(block).max(axis=0))[:_DECODED_ENTRIES])
        return {
            self._name(place): (block[:, place] / self.factor[place]).tolist()
            for place in largest.tolist()
        }

    def _name(self, place: int) -> str:
        position = place if self.kept is None else int(self.kept[place])
        return f"{SPARSE_PREFIX}{self.start + position}"


def fit_sparse(values: Values, start: int, scaling: Scaling) -> SparseNumbers:
    """Scale the block. If most of its columns are empty, as hashed ones are, drop those."""
    block, kept = _block(values), None
    fill = block.nnz / len(values)
    if 2 * len(occupied := occupied_columns(block)) < block.shape[1]:
        # Learners need a column, even of rows that have no entry.
        kept = occupied.astype(np.int32) if len(occupied) else np.zeros(1, np.int32)
        block = take_columns(block, kept)
    if scaling == "none":
        factor = np.ones(block.shape[1], dtype=np.float32)
        return SparseNumbers(factor, UNSCALED_LIMIT, fill, start, kept=kept)
    largest = np.zeros(block.shape[1], dtype=block.dtype)
    np.fmax.at(largest, block.indices, np.abs(block.data))
    # Columns that are already small, as in TF-IDF, keep their relative sizes.
    spread = np.maximum(largest, 1, dtype=np.float64)
    if scaling == "shared":
        spread[:] = spread.max()
    factor = np.maximum(1 / spread, np.finfo(np.float32).tiny).astype(np.float32)
    return SparseNumbers(factor, SCALED_LIMIT, fill, start, kept=kept)


def _block(values: Values) -> Sparse:
    if values.sparse is None:
        raise ValueError("the rows have no sparse block")
    return values.sparse
