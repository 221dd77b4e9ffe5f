"""What every part of an encoding provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import TypeAdapter

from annealed_engine.columns.schema import Schema
from annealed_engine.columns.values import Values
from annealed_engine.errors import CannotExport
from annealed_engine.features.conditions import Rule
from annealed_engine.features.inputs import Inputs
from annealed_engine.numerics.arrays import Allocate, Floats, Indices, Matrix
from annealed_engine.numerics.graph import Node
from annealed_engine.numerics.tagged import Tagged
from annealed_engine.sentences.card import Card
from annealed_engine.sentences.encoder import SentenceEncoder

_DENSE_WIDTH, DENSE_SHARE = 64, 0.1
"""A dense product does about ten times as many multiplications a second as a sparse one."""
MIN_COMMON_ROWS = 5
"""A value or term is common if this many training rows hold it. No other may be disclosed."""


@dataclass(frozen=True)
class EncodedColumn:
    """One column of the matrix: the user's columns that it comes from, and what it means."""

    sources: tuple[str, ...]
    text: str


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """The labelled rows that an encoding is fitted on."""

    schema: Schema
    values: Values
    labels: Indices
    class_count: int = 2
    weights: Floats | None = None
    seed: int = 0
    check_time: Callable[[float], None] = lambda _: None
    """Long work calls it between chunks, with the share that is done. It raises if time is up."""
    split_groups: Indices | None = None
    """A number per row. Copies share one, as a group does, and must not vouch for each other."""
    allocate: Allocate = np.zeros


class Part(Tagged, ABC):
    """A fitted encoder: it turns some of the user's columns into adjacent columns of the matrix.

    A subclass is a frozen dataclass with a `kind` of its own.
    """

    # Either a field or a property will do for these.
    if TYPE_CHECKING:

        @property
        def kind(self) -> str: ...

        @property
        def width(self) -> int: ...

    @cached_property
    def fill(self) -> float:
        """Non-zero entries in a typical row. To store it, declare `fill: float = field()`."""
        return self.width

    @property
    def columns(self) -> Sequence[EncodedColumn]:
        """What each column means. A part overrides this or, if it is wide, `column`."""
        return tuple(map(self.column, range(self.width)))

    @abstractmethod
    def encode(self, values: Values) -> Matrix:
        """The part's block of the matrix: (rows, width), in float32."""

    @property
    def sole_source(self) -> str | None:
        """The one column behind all of `columns`, for a part too wide to list them."""
        return None

    def column_keys(self) -> Iterable[Hashable]:
        """A value for each column, by which it is found in another encoding."""
        return self.columns

    @property
    def sparse_positions(self) -> Indices | None:
        """Where each of `columns` stands in the table's sparse block, if that is their source."""
        return None

    def column(self, place: int) -> EncodedColumn:
        """One of `columns`."""
        return self.columns[place]

    @property
    def rising(self) -> Mapping[int, str]:
        """The places that never fall as a number or a date rises, each with that column's name.

        A part that is fitted to a column of `EncodingStyle.monotone` derives nothing else from it,
        other than whether it is missing.
        """
        return {}

    @property
    def number_count(self) -> int:
        """How many of its columns are dense, scaled numbers, each of which lengthens a row."""
        return 0

    @property
    def has_unit_length(self) -> bool:
        """Whether a row's columns are scaled together, as a text's are, so that each is small."""
        return False

    @property
    def conjunctions(self) -> Sequence[Rule]:
        """The rule behind each of its columns, if they are 1 where rules hold.

        Where a rule fails, only the user's columns that fail it are given as reasons.
        """
        return ()

    def training_block(self, rows: TrainingRows) -> Matrix | None:
        """What a learner sees of the rows that the part was fitted on, if `encode` would leak."""
        return None

    def for_fold(self, rows: TrainingRows) -> "Part":
        """The same columns, with whatever came from labels taken from these rows alone."""
        return self

    @property
    def row_microseconds(self) -> float:
        """A rough cost of encoding one row."""
        return 0.05 * self.fill

    @property
    def cache_bytes(self) -> int:
        """The most memory that it may come to keep of the rows that it has encoded."""
        return 0

    @property
    def sentence_encoders(self) -> dict[str, SentenceEncoder]:
        """The sentence encoders that it runs, by column."""
        return {}

    def connect(self, find: Callable[[Card], SentenceEncoder]) -> None:
        """Take the sentence encoders' files, which a part lacks once it has been saved or sent."""

    def graph(self, inputs: Inputs) -> Iterable[Node]:
        """`encode` for an export, as blocks side by side."""
        raise CannotExport(f"The encoding of {self.kind} cannot be exported.")

    def decode(self, block: Floats) -> dict[str, list[Any]]:
        """The nearest values, in the user's columns and units, to each row of `block`."""
        return {}

    def categories(self, *, only_common: bool) -> dict[str, list[str]]:
        """The categories that the part knows of each column, commonest first."""
        return {}

    def is_common(self, place: int) -> bool:
        """Whether the description of a column is known to quote only common values."""
        return False

    def decode_common(self, block: Floats) -> dict[str, list[Any]]:
        """`decode`, with no value that a few training rows alone may hold."""
        return {}

    def unknown(self, values: Values) -> Iterable[tuple[str, Indices]]:
        """Each column, with its rows, that holds a value on which the part has no evidence."""
        return ()

    @cached_property
    def digest(self) -> bytes:
        """A hash that is equal for parts that would be saved alike."""
        arrays: list[Any] = []
        digest = sha256(_SAVED.dump_json(self, context=arrays))
        for array in arrays:
            digest.update(repr(array.shape).encode() + array.tobytes())
        return digest.digest()


_SAVED = TypeAdapter(Part)


def is_dense(width: int, fill: float) -> bool:
    """Whether rows of this width, with so many non-zero entries, are best held dense."""
    return width <= _DENSE_WIDTH or fill >= DENSE_SHARE * width
