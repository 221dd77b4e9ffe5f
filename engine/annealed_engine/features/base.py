"""What every part of an encoding provides."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from annealed_engine.columns.values import Values
from annealed_engine.numerics.arrays import Floats, Indices, Matrix

# A dense product does about ten times as many multiplications a second as a sparse one.
_DENSE_WIDTH = 64
_DENSE_SHARE = 0.1


@dataclass(frozen=True)
class EncodedColumn:
    """One column of the matrix: the user's columns that it comes from, and what it means."""

    sources: tuple[str, ...]
    text: str


class Part(Protocol):
    """Encodes some of the user's columns as adjacent columns of the matrix."""

    @property
    def width(self) -> int: ...

    @property
    def fill(self) -> float:
        """Non-zero entries in a typical row."""

    @property
    def columns(self) -> Sequence[EncodedColumn]: ...

    def encode(self, values: Values) -> Matrix: ...

    def decode(self, block: Floats) -> dict[str, list[Any]]:
        """The nearest values, in the user's columns and units, to each row of `block`."""

    def unknown(self, values: Values) -> Iterable[tuple[str, Indices]]:
        """Each column, with its rows, that holds a value on which the part has no evidence."""


def is_dense(width: int, fill: float) -> bool:
    return width <= _DENSE_WIDTH or fill >= _DENSE_SHARE * width
