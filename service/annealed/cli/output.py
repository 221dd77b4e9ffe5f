"""Results go to standard output, and everything else to standard error."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from annealed.client import Notice

RecordT = TypeVar("RecordT")

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def printable(value: object) -> str:
    """The value as text, escaped so that a label cannot send commands to the terminal."""
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, datetime):
        return f"{value.astimezone():%Y-%m-%d %H:%M}"
    return _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], str(value))


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def note(message: str) -> None:
    print(printable(message), file=sys.stderr)


def warn(notices: Iterable["Notice"]) -> None:
    for notice in notices:
        note(f"Warning: {notice.detail}")


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, default=lambda record: record.model_dump(mode="json")))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns that are never wrapped or cut, so that ids can be copied and piped."""
    _print_aligned([[header.upper() for header in headers], *rows])


def print_list(
    records: Iterable[RecordT],
    as_json: bool,
    headers: Sequence[str],
    row: Callable[[RecordT], Sequence[object]],
) -> None:
    if as_json:
        print_json(list(records))
    else:
        print_table(headers, map(row, records))


def print_facts(facts: Mapping[str, object]) -> None:
    _print_aligned(facts.items())


def _print_aligned(rows: Iterable[Sequence[object]]) -> None:
    from rich.cells import cell_len, set_cell_size

    cells = [[printable(value) for value in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(set_cell_size, row, widths)).rstrip())
