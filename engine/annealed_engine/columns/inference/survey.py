"""Each column's type and reading, decided over all of its rows.

A `Survey` sees the table twice. The spellings of the first pass settle the readings, and the
second pass parses by them, so a profile describes exactly the values that training will get.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from annealed_engine.columns.cells import Cells, is_numbers
from annealed_engine.columns.inference.conventions import Conventions, LonePoint
from annealed_engine.columns.inference.evidence import Evidence
from annealed_engine.columns.inference.summaries import MOST_STRAYS, QuantitySummary, WordSummary
from annealed_engine.columns.names import listing, quote, suggestion
from annealed_engine.columns.options import ReadingOptions, for_column
from annealed_engine.columns.reading import Column, ColumnType, Reading
from annealed_engine.columns.table import STRIP, Profile, Table, TableSource
from annealed_engine.errors import InvalidData, InvalidSettings, Notice

Map: TypeAlias = Callable[..., Iterable[Any]]
"""A `map`, which may work on several columns at once."""
Batches: TypeAlias = Callable[..., Iterable[Table]]
"""Like `TableSource.batches`."""

_SUMMARY_VALUES = 4_000_000
"""How many values the summaries of one strip of columns may keep between them."""
_LONG_BATCH_BYTES = 4 * 2**20
_SAME_UNITS = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "円": "¥", "kr.": "kr"}


class Survey:
    def __init__(
        self,
        options: ReadingOptions | None = None,
        lone_point: LonePoint = "decimal",
        each: Map = map,
    ) -> None:
        self._options = options or ReadingOptions()
        self._lone_point = lone_point
        self._each = each
        self._evidence: dict[str, Evidence] = {}
        self.row_count = 0
        self.notices: list[Notice] = []

    def add(self, table: Table) -> None:
        """Take the next rows, as arrays of text or numbers."""
        for name in table.cells:
            if name not in self._evidence:
                self._evidence[name] = Evidence(for_column(self._options.missing, name) or ())
        evidence = [self._evidence[name] for name in table.cells]
        list(self._each(Evidence.add, evidence, table.cells.values()))
        self.row_count += len(table)

    def profiles(self, batches: Batches) -> list[Profile]:
        """Finish with a second pass; `batches` gives the same rows again."""
        self._check_names()
        conventions = Conventions(self._evidence, self._options, self._lone_point)
        columns = list(map(conventions.column, self._evidence))
        profiles, doubted = {}, []
        for summary in self._summarise(columns, batches):
            profiles[summary.column.name] = profile = summary.profile()
            if isinstance(summary, QuantitySummary) and not self._accept(summary, profile):
                reading = Reading(missing=profile.reading.missing)
                doubted.append(Column(profile.name, "categorical", reading))
        for summary in self._summarise(doubted, batches):
            profiles[summary.column.name] = summary.profile()
        for profile in profiles.values():
            self._check_mixtures(profile)
        return list(profiles.values())

    def _check_names(self) -> None:
        for option in ReadingOptions.model_fields:
            by_column = getattr(self._options, option)
            for name in by_column if isinstance(by_column, dict) else ():
                if name not in self._evidence:
                    raise InvalidSettings(
                        "unknown_column",
                        f"The option {option} names {quote(name)}, which is not a column. "
                        f"{suggestion(name, self._evidence)}",
                    )

    def _summarise(
        self, columns: Sequence[Column], batches: Batches
    ) -> Iterator[QuantitySummary | WordSummary]:
        """A strip of columns at a time, so that those of a wide table can come in long batches."""
        capacity = min(_SUMMARY_VALUES // min(len(self._evidence) or 1, STRIP), 2**18)
        for start in range(0, len(columns), STRIP):
            summaries = [
                QuantitySummary(column, self.row_count, capacity)
                if column.is_quantity
                else WordSummary(column, capacity, settled=self._is_declared(column.name))
                for column in columns[start : start + STRIP]
            ]
            names = [summary.column.name for summary in summaries]
            numbers = {s.column.name for s in summaries if s.column.reads_plainly}
            for cells in _joined(batches(names, sparse=False, numbers=numbers), names):
                list(self._each(_summarise, summaries, cells))
            yield from summaries

    def _is_declared(self, name: str) -> bool:
        return name in (self._options.types or ())

    def _accept(self, summary: QuantitySummary, profile: Profile) -> bool:
        """Whether a column stays numbers or dates in spite of its stray words, if it has any."""
        strays = summary.strays
        if not strays:
            return True
        what = "numbers" if profile.type == "numeric" else "dates"
        found = (
            f"Column {quote(profile.name)} holds {what}, but also {listing(strays, 5)}, "
            f"first in row {summary.first_stray_row + 1}."
        )
        if self._is_declared(profile.name):
            if len(strays) > MOST_STRAYS or not profile.distinct:
                raise InvalidData("invalid_value", f"{found} It cannot be {profile.type}.")
        else:
            # 1, 2, 3 and "more" are categories; 1.5, 2.25, 3.1 and "unknown" are not.
            is_codes = profile.type == "numeric" and profile.whole
            needed = max(11 if is_codes else 3, 3 * len(strays))
            if len(strays) > MOST_STRAYS or profile.distinct < needed:
                return False
        self.notices.append(
            Notice(
                "stray_words",
                f"{found} Those cells, {strays.total():,} in all, are read as missing. "
                "To keep them as values, make the column categorical with the option types.",
            )
        )
        return True

    def _check_mixtures(self, profile: Profile) -> None:
        evidence = self._evidence[profile.name]
        counts = evidence.counts
        if self._is_declared(profile.name):
            return
        units = {_SAME_UNITS.get(unit, unit) for unit in evidence.units if unit}
        if profile.type == "numeric" and len(units) > 1:
            raise InvalidData(
                "mixed_units",
                f"Column {quote(profile.name)} mixes the units {listing(sorted(units))}. Convert "
                "them, or give the option types: numeric drops the units, categorical keeps them.",
            )
        is_mostly_quantities = max(counts["number"], counts["date"]) > counts["word"]
        is_varied = profile.type == "categorical" and profile.distinct > 50
        if is_varied and is_mostly_quantities and not counts["code"]:
            detail = (
                f"Column {quote(profile.name)} mixes numbers or dates with other values, so it is "
                f"read as {profile.distinct:,} categories. The options missing and types can "
                "change that."
            )
            self.notices.append(Notice("mixed_column", detail))


def _joined(tables: Iterable[Table], names: Sequence[str]) -> Iterator[list[list[Cells]]]:
    """Each column's pieces from enough batches to repay the fixed cost of summarising them."""
    held: list[list[Cells]] = []
    size = 0
    for table in tables:
        held.append([table.cells[name] for name in names])
        size += sum(cells.nbytes for cells in held[-1])
        if size >= _LONG_BATCH_BYTES:
            yield list(map(list, zip(*held, strict=True)))
            held, size = [], 0
    if held:
        yield list(map(list, zip(*held, strict=True)))


def _summarise(summary: QuantitySummary | WordSummary, pieces: Sequence[Cells]) -> None:
    for are_numbers, group in groupby(pieces, is_numbers):
        alike = list(group)
        if are_numbers:
            summary.add(np.concatenate(alike))
        else:
            summary.add(pa.concat_arrays(alike) if len(alike) > 1 else alike[0])


def reprofile(source: TableSource, column: Profile, kind: ColumnType) -> Profile:
    """Find how to read as numbers or dates a column that was taken for something else."""
    survey = Survey(ReadingOptions(missing=column.reading.missing, types={column.name: kind}))
    for table in source.batches([column.name], sparse=False):
        survey.add(table)
    return survey.profiles(source.batches)[0]
