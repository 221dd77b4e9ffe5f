"""The fitted encoding: parts side by side, from typed values to one matrix."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Annotated, Any, TypeAlias

import numpy as np
from pydantic import Field
from scipy import sparse

from annealed_engine.columns.schema import Schema
from annealed_engine.columns.values import Values
from annealed_engine.features.base import EncodedColumn, is_dense
from annealed_engine.features.categories import MAX_CATEGORIES, Categories, fit_categories
from annealed_engine.features.dates import Dates, fit_dates
from annealed_engine.features.numbers import Numbers, fit_numbers
from annealed_engine.features.rules import Rules
from annealed_engine.features.sparse import SparseNumbers, fit_sparse
from annealed_engine.features.text import DEFAULT_MAX_TERMS, TextTerms, fit_text
from annealed_engine.numerics.arrays import Allocate, Floats, Indices, Matrix, Sparse, as_dense
from annealed_engine.numerics.blocks import BLOCK_VALUES
from annealed_engine.options import Scaling

AnyPart: TypeAlias = Annotated[
    Numbers | Categories | Dates | TextTerms | SparseNumbers | Rules, Field(discriminator="kind")
]
# A linear model has a weight per term and class; this bounds it to about 24 MB.
_MOST_WEIGHTS = 6_000_000
_FEWEST_TERMS = 2_000


@dataclass(frozen=True)
class EncodingStyle:
    scaling: Scaling = "standard"
    use_columns: bool = True
    max_terms: int | None = None
    """The most terms kept of a text column, and categories of a categorical one."""
    min_count: int = 1
    """The fewest rows that a category needs in order to get a column."""


@dataclass(frozen=True, eq=False)
class Encoding:
    parts: tuple[AnyPart, ...]

    @cached_property
    def spans(self) -> tuple[tuple[AnyPart, slice], ...]:
        """Each part, with its columns of the matrix."""
        edges = pairwise(accumulate((part.width for part in self.parts), initial=0))
        return tuple((part, slice(*edge)) for part, edge in zip(self.parts, edges, strict=True))

    @cached_property
    def width(self) -> int:
        return sum(part.width for part in self.parts)

    @cached_property
    def is_dense(self) -> bool:
        return is_dense(self.width, sum(part.fill for part in self.parts))

    @cached_property
    def columns(self) -> tuple[EncodedColumn, ...]:
        return tuple(column for part in self.parts for column in part.columns)

    def with_part(self, part: AnyPart) -> "Encoding":
        return Encoding((*self.parts, part))

    def transform(self, values: Values, allocate: Allocate = np.zeros) -> Matrix:
        if not self.is_dense:
            blocks = [_as_sparse(part.encode(values)) for part in self.parts]
            return blocks[0] if len(blocks) == 1 else sparse.hstack(blocks, format="csr")
        block_rows = BLOCK_VALUES // max(self.width, 1) + 1
        if len(values) <= block_rows:
            return self._transform_dense(values)
        matrix = allocate((len(values), self.width), np.float32)
        for rows in values.slices(block_rows):
            matrix[rows] = self._transform_dense(values.take(rows))
        return matrix

    def decode(self, points: Floats) -> list[dict[str, Any]]:
        """Points of the encoded space, as rows in the user's columns and units."""
        columns: dict[str, list[Any]] = {}
        for part, span in self.spans:
            columns |= part.decode(points[:, span])
        return [{name: cells[row] for name, cells in columns.items()} for row in range(len(points))]

    def unknown(self, values: Values) -> Iterator[tuple[str, Indices]]:
        for part in self.parts:
            yield from part.unknown(values)

    def positions_in(self, other: "Encoding") -> Indices:
        """Where each column stands in `other`, or -1: how a warm start crosses encodings."""
        if other is self:
            return np.arange(self.width)
        positions = np.full(self.width, -1)
        theirs: dict[EncodedColumn, int] = {}
        sparse_start = None
        for part, span in other.spans:
            if isinstance(part, SparseNumbers):
                sparse_start = span.start
            else:
                theirs.update(zip(part.columns, range(span.start, span.stop), strict=True))
        for part, span in self.spans:
            if not isinstance(part, SparseNumbers):
                positions[span] = [theirs.get(column, -1) for column in part.columns]
            elif sparse_start is not None:
                positions[span] = sparse_start + np.arange(part.width)
        return positions

    def _transform_dense(self, values: Values) -> Floats:
        blocks = [as_dense(part.encode(values)) for part in self.parts]
        if len(blocks) == 1:
            return np.ascontiguousarray(blocks[0])
        return np.concatenate(blocks or [np.empty((len(values), 0), np.float32)], axis=1)


def fit_encoding(
    schema: Schema,
    values: Values,
    style: EncodingStyle,
    class_count: int = 2,
    labels: Indices | None = None,
) -> Encoding:
    if not style.use_columns:
        return Encoding(())

    def named(column_type: str) -> list[str]:
        return [column.name for column in schema.columns if column.type == column_type]

    def most_terms(column_type: str, default: int) -> int:
        share = _MOST_WEIGHTS // (class_count * len(named(column_type)))
        return min(style.max_terms or default, max(share, _FEWEST_TERMS))

    parts: list[AnyPart] = []
    if names := named("numeric"):
        parts.append(fit_numbers(names, values, style.scaling))
    if names := named("categorical"):
        most = most_terms("categorical", MAX_CATEGORIES)
        parts.append(fit_categories(names, values, most, style.min_count))
    if names := named("datetime"):
        parts.append(fit_dates(names, values))
    for name in named("text"):
        most = most_terms("text", DEFAULT_MAX_TERMS)
        parts.append(fit_text(name, values.strings[name], most, labels))
    if schema.sparse_width:
        parts.append(fit_sparse(values, schema.sparse_start, style.scaling))
    return Encoding(tuple(parts))


def _as_sparse(block: Matrix) -> Sparse:
    return Sparse(block) if isinstance(block, np.ndarray) else block
