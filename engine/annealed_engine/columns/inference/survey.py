"""Each column's type and reading, decided over all of its rows.

A `Survey` sees the table twice. The spellings of the first pass settle the readings, and the
second pass parses by them, so a profile describes exactly the values that training will get.
"""

from collections.abc import Callable, Collection, Container, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from operator import methodcaller
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from annealed_engine.columns.cells import Cells, is_numbers
from annealed_engine.columns.inference.calendar import as_dates, year_of
from annealed_engine.columns.inference.evidence import Evidence, add_cells
from annealed_engine.columns.inference.summaries import MOST_STRAYS, QuantitySummary, WordSummary
from annealed_engine.columns.inference.types import TypeChooser, has_lettered_codes
from annealed_engine.columns.names import listing, quote
from annealed_engine.columns.options import ReadingOptions, for_column
from annealed_engine.columns.reading import ColumnType
from annealed_engine.columns.table import STRIP, Profile, Table, TableSource
from annealed_engine.errors import InvalidData, Notice

Map: TypeAlias = Callable[..., Iterable[Any]]
"""A `map`, which may work on several columns at once."""
Batches: TypeAlias = Callable[..., Iterable[Table]]
"""Like `TableSource.batches`."""

_SUMMARY_VALUES = 4_000_000
"""How many values the summaries of one strip of columns may keep between them."""
_LONG_BATCH_BYTES = 4 * 2**20
"""Batches are joined up to this size, since each column of each has a fixed cost."""
_FEW_VALUES = 10
"""So few whole numbers are categories, if anything but numbers stands among them."""


class Survey:
    """Profiles a table. `delimiter` is that of the text file that it came from, if any."""

    def __init__(self, options: ReadingOptions, delimiter: str | None = None) -> None:
        self._options = options
        self._delimiter = delimiter
        self._evidence: dict[str, Evidence] = {}
        self.row_count = 0
        self.notices: list[Notice] = []

    def add(self, table: Table, fractional: Container[str] = ()) -> None:
        """Take the next rows. The `fractional` columns may hold true fractions."""
        for name in table.cells:
            if name not in self._evidence:
                self._evidence[name] = Evidence(for_column(self._options.missing, name) or ())
            self._evidence[name].has_fractions |= name in fractional
        add_cells((self._evidence[name], cells) for name, cells in table.cells.items())
        self.row_count += len(table)

    def profiles(self, batches: Batches, each: Map = map) -> list[Profile]:
        """Finish with a second pass; `batches` gives the same rows again."""
        types = TypeChooser(self._evidence, self._options, self._delimiter)
        columns, profiles = list(map(types.column, self._evidence)), {}
        while columns:
            again = []
            for summary, profile in self._summarise(columns, batches, each):
                profiles[profile.name] = profile
                if isinstance(summary, QuantitySummary):
                    again.append(self._revise(summary, profile))
            columns = list(filter(None, again))
        for profile in profiles.values():
            self._check_mixtures(profile)
        return [self._completed(profile) for profile in profiles.values()]

    def _completed(self, profile: Profile) -> Profile:
        evidence = self._evidence[profile.name]
        if profile.type == "datetime" and profile.quantiles and not evidence.traits["short_year"]:
            # A later year of two digits is the one nearest to these.
            first_year = year_of(profile.quantiles[2]) - 49
            return replace(profile, reading=replace(profile.reading, first_year=first_year))
        return profile

    def _summarise(
        self, columns: Sequence[Profile], batches: Batches, each: Map
    ) -> Iterator[tuple[QuantitySummary | WordSummary, Profile]]:
        """A strip of columns at a time, so that those of a wide table can come in long batches."""
        capacity = min(_SUMMARY_VALUES // min(len(self._evidence) or 1, STRIP), 2**18)
        for start in range(0, len(columns), STRIP):
            summaries = [
                QuantitySummary(column, self.row_count, capacity)
                if column.is_quantity
                else WordSummary(column, capacity)
                for column in columns[start : start + STRIP]
            ]
            names = [summary.column.name for summary in summaries]
            numbers = {s.column.name for s in summaries if s.column.reads_plainly}
            for cells in _joined(batches(names, sparse=False, numbers=numbers), names):
                list(each(_add_pieces, summaries, cells))
            yield from zip(summaries, each(methodcaller("profile"), summaries), strict=True)

    def _revise(self, summary: QuantitySummary, profile: Profile) -> Profile | None:
        """The column under another type, if its values belie the one that its spellings gave."""
        column, evidence = summary.column, self._evidence[profile.name]
        wants_dates = (self._options.types or {}).get(column.name) == "datetime"
        were_numbers = column.type == "datetime" and not evidence.counts["date"]
        if were_numbers and not wants_dates and any(map(str.isdigit, summary.strays)):
            return replace(column, type="numeric", declared=True)  # as 20251299 is no date
        if not column.declared and self._holds_codes(profile, summary.strays):
            keeps_zeros = has_lettered_codes(evidence)
            return Profile(
                column.name, "categorical", replace(evidence.reading, keeps_zeros=keeps_zeros)
            )
        may_be_dates = column.type == "numeric" and (
            wants_dates or not (column.declared or column.reading.unit != "")
        )
        if may_be_dates and (changes := as_dates(profile, declared=wants_dates)) is not None:
            reading = replace(column.reading, **changes)
            return replace(column, type="datetime", reading=reading, allows=())
        if summary.strays:
            self._report_strays(summary, profile)
        return None

    def _holds_codes(self, profile: Profile, strays: Collection[str]) -> bool:
        """1, 2, 3 and "more" are categories; 1.5, 2.25, 3.1 and "unknown" are not."""
        evidence = self._evidence[profile.name]
        has_fractions = profile.type == "datetime" or bool(evidence.against or evidence.doubtful)
        is_whole = profile.type == "numeric" and (profile.whole or not has_fractions)
        is_few = is_whole and profile.distinct <= _FEW_VALUES
        if not strays:
            is_small = max(abs(profile.minimum or 0), abs(profile.maximum or 0)) <= _FEW_VALUES
            is_grades = is_whole and is_small and evidence.traits["odd_sign"]
            return bool(is_grades or (is_few and evidence.traits["limit"]))
        # Codes recur or are mostly whole, unlike the readings of a meter that also reports E01.
        fractions = sum(count for (_, places), count in evidence.sizes.items() if places > 2)
        is_coded = profile.type == "numeric" and has_lettered_codes(evidence) and not fractions
        is_scant = len(strays) > MOST_STRAYS or profile.distinct < 3 * len(strays)
        return is_few or is_coded or is_scant

    def _report_strays(self, summary: QuantitySummary, profile: Profile) -> None:
        strays = summary.strays
        what = "numbers" if profile.type == "numeric" else "dates"
        found = (
            f"Column {quote(profile.name)} holds {what}, but also {listing(strays, 5)}, "
            f"first in row {summary.first_stray_row + 1}."
        )
        if len(strays) > MOST_STRAYS or not profile.distinct:
            raise InvalidData("invalid_value", f"{found} It cannot be {profile.type}.")
        detail = (
            f"{found} Those cells, {strays.total():,} in all, are read as missing. "
            "To keep them as values, make the column categorical with the option types."
        )
        self.notices.append(Notice("stray_words", detail))

    def _check_mixtures(self, profile: Profile) -> None:
        evidence = self._evidence[profile.name]
        counts = evidence.counts
        if profile.doubt:
            self.notices.append(profile.doubt)
        if profile.type == "datetime" and len(evidence.units["date"]) > 1:
            detail = f"Column {quote(profile.name)} has times with an offset, and times without."
            self.notices.append(Notice("mixed_offsets", f"{detail} Those are taken as UTC."))
        if profile.declared or profile.doubt:
            return
        if profile.type == "numeric" and profile.reading.unit is None:
            units = sorted(evidence.units["number"])
            bare = " with bare numbers" if len(units) == 1 else ""
            raise InvalidData(
                "mixed_units",
                f"Column {quote(profile.name)} mixes {listing(units)}{bare}. Convert them, or give "
                "the option types: numeric reads each as it stands, categorical keeps the units.",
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


def _add_pieces(summary: QuantitySummary | WordSummary, pieces: Sequence[Cells]) -> None:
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
