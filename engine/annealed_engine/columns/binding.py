"""The columns that a model reads, and how they are found among those offered."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

from annealed_engine.columns.names import (
    SPARSE_PREFIX,
    listing,
    match_names,
    sparse_number,
    suggestion,
)
from annealed_engine.columns.reading import Column
from annealed_engine.errors import InvalidData

Absent: TypeAlias = Literal["error", "missing"]


@dataclass(frozen=True)
class ColumnSet:
    """A `Schema` without its parsing, for the parsers that a schema is built on."""

    columns: tuple[Column, ...]
    sparse_width: int = 0
    sparse_start: int = 1

    def __post_init__(self) -> None:
        if len(set(self.names)) < len(self.columns) or self.sparse_width < 0:
            raise ValueError("column names repeat, or the sparse width is negative")

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @cached_property
    def quantities(self) -> tuple[Column, ...]:
        """The numeric and datetime columns, in their order in `Values.numbers`."""
        return tuple(column for column in self.columns if column.is_quantity)

    @cached_property
    def words(self) -> tuple[Column, ...]:
        """The categorical and text columns."""
        return tuple(column for column in self.columns if not column.is_quantity)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {column.name: position for position, column in enumerate(self.quantities)}

    def sparse_name(self, position: int) -> str:
        return f"{SPARSE_PREFIX}{position + self.sparse_start}"

    def sparse_position(self, name: str) -> int | None:
        number = sparse_number(name)
        if number is None or not 0 <= number - self.sparse_start < self.sparse_width:
            return None
        return number - self.sparse_start

    def bind(
        self,
        offered: Collection[str],
        absent: Absent = "error",
        where: str = "The table",
        advice: str = ' In a request, send null for a missing value, or say "absent": "missing".',
    ) -> dict[str, str]:
        """The offered name under which each of the columns is found."""
        bound = match_names(self.names, offered)
        if len(bound) < len(self.names) and absent == "error":
            lacking = [name for name in self.names if name not in bound]
            raise InvalidData(
                "missing_feature",
                f"{where} lacks {listing(lacking)}, which the model needs. "
                f"{suggestion(lacking[0], offered)}{advice}",
            )
        return bound
