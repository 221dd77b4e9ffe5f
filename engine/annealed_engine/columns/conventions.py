"""The decimal mark and date order by which a model reads a file or a request.

Where the cells prove a convention, it wins. Otherwise the model's holds, and cells that prove two
are refused. This is the one way in which a row's answer depends on the rows that come with it.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from annealed_engine.columns.cells import Cells, cell_text
from annealed_engine.columns.names import listing, quote
from annealed_engine.columns.parsing import CellErrors, cell_at, parse_quantities, read_column
from annealed_engine.columns.reading import CONVENTIONS, DOUBTS, Column, Convention
from annealed_engine.columns.table import Profile
from annealed_engine.errors import InvalidData
from annealed_engine.numerics.arrays import Doubles, Flags


def read_each_way(cells: Cells, column: Column) -> dict[Convention, Doubles]:
    return {
        convention: read_column(cells, column.read_by(convention, strict=True, unit=None))
        for convention in CONVENTIONS[column.type]
    }


def ruled_out(cells: Cells, ways: Mapping[Convention, Doubles]) -> dict[Convention, str]:
    """Each convention that fails on a cell which another reads, with that cell."""
    readable = np.isfinite([*ways.values()]).any(axis=0)
    return {
        convention: cell_text(cell_at(cells, int(failed.argmax())))
        for convention, values in ways.items()
        if (failed := readable & np.isinf(values)).any()
    }


def allowed(column: Column, against: Mapping[Convention, str], advice: str) -> list[Convention]:
    """The conventions that no cell rules out. There must be one."""
    if left := [each for each in CONVENTIONS[column.type] if each not in against]:
        return left
    cells = listing(dict.fromkeys(against.values()))
    fault = "decimal marks" if column.type == "numeric" else "orders of day and month"
    detail = f"In column {quote(column.name)}, {cells} have different {fault}. {advice}"
    raise InvalidData(DOUBTS[column.type], detail)


def proved(allows: Sequence[Convention]) -> Convention | None:
    """The convention left by the cells, if any. A year comes first only where nothing else fits."""
    return allows[0] if len(set(allows) - {"ymd"}) <= 1 <= len(allows) else None


def settle(columns: Sequence[Column], allows: Sequence[Sequence[Convention]]) -> list[Column]:
    """A model's columns, each read by a convention that its cells allow.

    Where some column overrules the model, and no other disagrees, the rest of its type follow.
    """
    pairs = list(zip(columns, allows, strict=True))
    overruled = {each.type for each, own in pairs if each.convention not in own and proved(own)}
    if not overruled:
        return list(columns)
    chosen = [each.convention if each.convention in own else proved(own) for each, own in pairs]
    shown = {(each.type, c) for (each, own), c in zip(pairs, chosen, strict=True) if proved(own)}
    settled = []
    for (column, own), convention in zip(pairs, chosen, strict=True):
        others = [each for kind, each in shown if kind == column.type]
        if column.type in overruled and len(others) == 1 and others[0] in own:
            convention = others[0]
        is_same = convention in (None, column.convention)
        settled.append(column if is_same else column.read_by(convention))
    return settled


def as_found_in(columns: Sequence[Column], profiles: Sequence[Profile | None]) -> list[Column]:
    """A model's columns, as they are to be read in a table with these profiles of them.

    Where no profile speaks for a quantity, its reading is strict, which leaves it to `reread`.
    """
    found: list[Column] = []
    allows: list[Sequence[Convention]] = []
    for column, own in zip(columns, profiles, strict=True):
        theirs = column.reading if own is None else own.reading
        if theirs.missing != column.reading.missing:
            column = column.read_by(missing=column.reading.missing + theirs.missing)
        if not column.is_quantity:
            allows.append(())
        elif own is None or own.type != column.type:
            column = column.strictly
            allows.append(CONVENTIONS[column.type])
        else:
            if theirs != column.reading:
                column = column.read_by(
                    None if own.allows else own.convention, grouped=theirs.grouped
                )
            allows.append(own.allows)
        found.append(column)
    return settle(found, allows)


def reread(
    cells: Sequence[Cells], columns: Sequence[Column], errors: CellErrors
) -> tuple[list[Doubles], dict[str, Flags]]:
    """The values of columns in which some cell was unreadable, and `Values.other_units`."""
    allows = [
        allowed(column, ruled_out(own, read_each_way(own, column)), "Write them all one way.")
        if column.reading.strict
        else []
        for own, column in zip(cells, columns, strict=True)
    ]
    other_units: dict[str, Flags] = {}
    values = [
        parse_quantities(own, column.read_by(strict=False), errors, other_units)
        for own, column in zip(cells, settle(columns, allows), strict=True)
    ]
    return values, other_units
