"""What every reader gives, and the refusals that they share."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import pyarrow as pa

from annealed.errors import Invalid
from annealed.settings import MEBIBYTE, Settings
from annealed_engine.columns.inference import LonePoint
from annealed_engine.columns.reading import ColumnType
from annealed_engine.errors import Notice

Row: TypeAlias = Sequence[str]

_BATCH_CELLS = 500_000
_BATCH_CHARACTERS = 16 * MEBIBYTE


class Batch(NamedTuple):
    columns: list[pa.Array]
    """Text, or numbers where the file holds them as such."""
    sparse: tuple[pa.ListArray, pa.ListArray] | None = None
    """Each row's column numbers, and its values there."""


@dataclass
class RawTable:
    """A table split into cells of text, none of which has been interpreted."""

    header: Row
    """A name for each column, which is empty where the file gives none."""
    batches: Iterable[Batch]
    read_as: dict[str, Any] = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)
    """Like `read_as`, complete only once the batches have been read."""
    lone_point: LonePoint = "decimal"
    types: dict[int, ColumnType] = field(default_factory=dict)
    """The types that the file itself declares, by position."""


def in_batches(rows: Iterable[Row]) -> Iterator[Batch]:
    """Turn rows of equal length into columns."""
    cells: list[str] = []
    characters = width = 0
    for row in rows:
        cells += row
        width = len(row)
        characters += len("".join(row))
        if len(cells) >= max(_BATCH_CELLS, 300 * width) or characters >= _BATCH_CHARACTERS:
            yield _transposed(cells, width)
            cells, characters = [], 0
    if cells:
        yield _transposed(cells, width)


def _transposed(cells: list[str], width: int) -> Batch:
    return Batch([pa.array(cells[column::width], pa.string()) for column in range(width)])


def column_names(header: Row) -> list[str]:
    """Distinct, tidy names: `column3` where there is none, and `x_2` for a second `x`."""
    tidied = ["".join(filter(_is_visible, " ".join(name.split()))) for name in header]
    taken = set(tidied)
    names: dict[str, None] = {}
    copies: dict[str, int] = {}
    for position, given in enumerate(tidied, 1):
        name = stem = given or f"column{position}"
        while name in names or (name != given and name in taken):
            copies[stem] = copies.get(stem, 1) + 1
            name = f"{stem}_{copies[stem]}"
        names[name] = None
    return list(names)


def _is_visible(character: str) -> bool:
    return character >= " " and character != "\ufeff"


def malformed(line: int, fault: str) -> Invalid:
    return Invalid("malformed_file", f"The file cannot be read at line {line}: {fault}")


def no_rows() -> Invalid:
    return Invalid("empty_table", "The table is empty: it has no rows of data.")


def limit_text(settings: Settings, setting: str) -> str:
    return f"The limit is {getattr(settings, setting):,} (ANNEALED_{setting.upper()})."


def check_width(width: int, settings: Settings) -> None:
    if width > settings.max_columns:
        raise Invalid(
            "too_many_columns",
            f"The table has {width:,} columns or more. {limit_text(settings, 'max_columns')}",
        )


def cell_too_long(place: str, settings: Settings) -> Invalid:
    return Invalid(
        "cell_too_long",
        f"A cell in {place} has too many characters. {limit_text(settings, 'max_cell_length')}",
    )
