"""The fitted encoding: parts side by side, from typed values to one matrix."""

from bisect import bisect
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from annealed_engine.columns.values import Values
from annealed_engine.features.base import (
    MIN_COMMON_ROWS,
    EncodedColumn,
    Part,
    TrainingRows,
    is_dense,
)
from annealed_engine.numerics.arrays import (
    Allocate,
    Floats,
    Indices,
    Matrix,
    Sparse,
    as_dense,
    copy_into,
    find,
)
from annealed_engine.numerics.blocks import BLOCK_VALUES
from annealed_engine.sentences.card import Card
from annealed_engine.sentences.encoder import SentenceEncoder


@dataclass(frozen=True, eq=False)
class Encoding:
    """Fitted parts, whose blocks lie side by side in one matrix."""

    parts: tuple[Part, ...]
    min_support: ClassVar[int] = 0
    """The fewest training rows that a value or a point must stand for, to be described."""

    @cached_property
    def spans(self) -> tuple[tuple[Part, slice], ...]:
        """Each part, with its columns of the matrix."""
        edges = pairwise(accumulate((part.width for part in self.parts), initial=0))
        return tuple((part, slice(*edge)) for part, edge in zip(self.parts, edges, strict=True))

    @cached_property
    def width(self) -> int:
        return sum(part.width for part in self.parts)

    @cached_property
    def fill(self) -> float:
        """Non-zero entries in a typical row."""
        return sum(part.fill for part in self.parts)

    @cached_property
    def is_dense(self) -> bool:
        return is_dense(self.width, self.fill)

    @property
    def row_microseconds(self) -> float:
        return sum(part.row_microseconds for part in self.parts)

    @cached_property
    def cards(self) -> dict[str, Card]:
        """What a model file keeps of `sentence_encoders`."""
        return {name: each.card for name, each in self.sentence_encoders.items()}

    @property
    def sentence_encoders(self) -> dict[str, SentenceEncoder]:
        """The sentence encoders that the parts run, by column."""
        return dict(pair for part in self.parts for pair in part.sentence_encoders.items())

    def connect(self, find: Callable[[Card], SentenceEncoder]) -> None:
        for part in self.parts:
            part.connect(find)

    @cached_property
    def columns(self) -> tuple[EncodedColumn, ...]:
        return tuple(map(self.column, range(self.width)))

    def column(self, position: int) -> EncodedColumn:
        """One of `columns`, without describing the others."""
        part, span = self.spans[bisect(self.spans, position, key=lambda each: each[1].stop)]
        column = part.column(position - span.start)
        if self.min_support and not part.is_common(position - span.start):
            return replace(column, text=f"a withheld feature of {', '.join(column.sources)}")
        return column

    def signs(self, directions: Mapping[str, int]) -> Floats:
        """For each encoded column, the direction of the user's column that it rises with, or 0."""
        signs = np.zeros(self.width, np.float32)
        for part, span in self.spans:
            for place, name in part.rising.items():
                signs[span.start + place] = directions.get(name, 0)
        return signs

    def with_part(self, part: Part) -> "Encoding":
        return Encoding((*self.parts, part))

    def for_fold(self, rows: TrainingRows) -> "Encoding":
        return Encoding(tuple(part.for_fold(rows) for part in self.parts))

    def transform(
        self,
        values: Values,
        allocate: Allocate = np.zeros,
        check_time: Callable[[float], None] = lambda _: None,
    ) -> Matrix:
        """The rows' matrix. A long dense one is filled a block at a time, to bound memory."""
        block_rows = BLOCK_VALUES // max(self.width, 1) + 1
        if len(values) <= block_rows or not self.is_dense:
            return self._encode(values)
        matrix = allocate((len(values), self.width), np.float32)
        for rows in values.slices(block_rows):
            matrix[rows] = self._encode(values.take(rows))
            check_time(min(rows.stop / len(values), 1))
        return matrix

    def training_matrix(self, rows: TrainingRows) -> Matrix:
        """`transform` for the rows that the parts were fitted on, with their training blocks."""
        if not self.is_dense:
            pairs = [(part, part.training_block(rows)) for part in self.parts]
            blocks = [part.encode(rows.values) if block is None else block for part, block in pairs]
            return self.join(blocks, len(rows.values))
        matrix = rows.allocate((len(rows.values), self.width), np.float32)
        for part, span in self.spans:
            if (block := part.training_block(rows)) is not None:
                copy_into(matrix[:, span], block)
                continue
            for some in rows.values.slices(BLOCK_VALUES // max(part.width, 1) + 1):
                copy_into(matrix[some, span], part.encode(rows.values.take(some)))
                if some.start:
                    rows.check_time(min(some.stop / len(rows.values), 1))
        return matrix

    def join(self, blocks: Sequence[Matrix], row_count: int) -> Matrix:
        """The parts' blocks as one matrix."""
        if not self.is_dense:
            pieces = [Sparse(each) if isinstance(each, np.ndarray) else each for each in blocks]
            return pieces[0] if len(pieces) == 1 else sparse.hstack(pieces, format="csr")
        dense = [as_dense(block) for block in blocks]
        if len(dense) == 1:
            return np.ascontiguousarray(dense[0])
        return np.concatenate(dense or [np.empty((row_count, 0), np.float32)], axis=1)

    def decode(self, points: Floats) -> list[dict[str, Any]]:
        """Points of the encoded space, as rows in the user's columns and units."""
        columns: dict[str, list[Any]] = {}
        for part, span in self.spans:
            columns |= (part.decode_common if self.min_support else part.decode)(points[:, span])
        return [{name: cells[row] for name, cells in columns.items()} for row in range(len(points))]

    def unknown(self, values: Values) -> Iterable[tuple[str, Indices]]:
        """Each column, once, with the rows whose value some part has no evidence on."""
        found: dict[str, Indices] = {}
        for part in self.parts:
            for name, rows in part.unknown(values):
                found[name] = np.union1d(found[name], rows) if name in found else rows
        return found.items()

    def positions_in(self, other: "Encoding") -> Indices:
        """Where each column stands in `other`, or -1: how a warm start crosses encodings."""
        if other is self:
            return np.arange(self.width)
        positions = np.full(self.width, -1)
        theirs: dict[Hashable, int] = {}
        their_block = None
        for part, span in other.spans:
            if (known := part.sparse_positions) is not None:
                their_block = known, span.start
            else:
                theirs.update(zip(part.column_keys(), range(span.start, span.stop), strict=True))
        for part, span in self.spans:
            if (own := part.sparse_positions) is None:
                positions[span] = [theirs.get(column, -1) for column in part.column_keys()]
            elif their_block is not None:
                known, start = their_block
                places = find(known, own)
                positions[span] = np.where(places < 0, -1, start + places)
        return positions

    def _encode(self, values: Values) -> Matrix:
        return self.join([part.encode(values) for part in self.parts], len(values))


class RedactedEncoding(Encoding):
    """An encoding whose descriptions disclose nothing of any one training row."""

    min_support = MIN_COMMON_ROWS
