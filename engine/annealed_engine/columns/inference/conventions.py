"""What the spellings in a table say of each column's type, decimal mark and date order."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal, TypeAlias

from annealed_engine.columns.inference.evidence import Evidence
from annealed_engine.columns.names import listing, quote
from annealed_engine.columns.options import ReadingOptions, for_column
from annealed_engine.columns.reading import Column, ColumnType, DateOrder, DecimalMark, Reading
from annealed_engine.errors import InvalidData

LonePoint: TypeAlias = Literal["decimal", "likely_decimal", "unknown"]
"""What the file's format says of `1.234`. JSON writes only decimal points, while a CSV file with
semicolons usually comes from where a point parts thousands."""

_STRAY_SHARE = 0.1


class Conventions:
    def __init__(
        self, evidence: Mapping[str, Evidence], options: ReadingOptions, lone_point: LonePoint
    ) -> None:
        self._evidence, self._options, self._lone_point = evidence, options, lone_point
        # A column can vouch for the others' conventions only if its own type is beyond doubt.
        clear = [
            each
            for each in evidence.values()
            if not each.wordy and each.counts["word"] <= _STRAY_SHARE * each.counts.total()
        ]
        self._marks = {mark for each in clear for mark in each.marks}
        self._orders = {order for each in clear for order in each.orders}

    def _type(self, name: str) -> ColumnType:
        """The type that the spellings suggest. Text is told from categories later."""
        if declared := (self._options.types or {}).get(name):
            return declared
        evidence = self._evidence[name]
        counts = evidence.counts
        present = counts.total() - counts["missing"]
        if evidence.wordy or not present:
            return "categorical"
        # Digits with a leading zero are numbers only in the company of fractions.
        has_fractions = bool(evidence.marks or evidence.doubtful)
        numbers = counts["number"] + counts["code"] if has_fractions or not counts["code"] else 0
        count = max(numbers, counts["date"])
        few_words = (
            len(evidence.words) <= 3
            and count + counts["word"] == present
            and (count >= counts["word"] or not any("1" in word for word in evidence.words))
        )
        if count and (few_words or present - count <= _STRAY_SHARE * present):
            return "numeric" if numbers > counts["date"] else "datetime"
        return "categorical"

    def column(self, name: str) -> Column:
        evidence, kind = self._evidence[name], self._type(name)
        reading = Reading(missing=evidence.missing)
        if kind == "numeric":
            decimal = for_column(self._options.decimal, name) or self._decimal(name)
            grouped = any(mark != decimal for mark in evidence.doubtful) or (
                evidence.groups and decimal in evidence.marks
            )
            reading = replace(reading, decimal=decimal, grouped=grouped)
        elif kind == "datetime":
            order = for_column(self._options.date_order, name) or self._date_order(name)
            reading = replace(reading, date_order=order)
        return Column(name, kind, reading)

    def _decimal(self, name: str) -> DecimalMark:
        evidence = self._evidence[name]
        doubtful = evidence.doubtful
        if len(evidence.marks) == 1:
            (mark,) = evidence.marks
            # Typed cells such as 1.234 can stand beside text such as "7,5" in a workbook.
            if mark == "." or "." not in doubtful or self._lone_point != "decimal":
                return mark
        elif not doubtful:
            return "."
        elif not evidence.marks:
            if "," not in doubtful and self._is_point_decimal():
                return "."
            if len(self._marks) == 1 and ("," in doubtful or self._lone_point == "unknown"):
                return next(iter(self._marks))
        mark, cell = next(iter(doubtful.items()))
        raise InvalidData(
            "ambiguous_number",
            f"In column {quote(name)}, the {'comma' if mark == ',' else 'point'} in {quote(cell)} "
            "may mark decimals or thousands, and nothing in the table settles which. "
            'Give the option "decimal": "." or ",".',
        )

    def _is_point_decimal(self) -> bool:
        if self._lone_point == "decimal" or "." in self._marks:
            return True
        return self._lone_point == "likely_decimal" and not self._marks

    def _date_order(self, name: str) -> DateOrder | None:
        evidence = self._evidence[name]
        if "ymd" in evidence.orders:
            return "ymd"
        if len(evidence.orders) > 1:
            fault = f"{listing(evidence.orders.values())} put day and month in different orders"
        elif evidence.orders:
            return next(iter(evidence.orders))
        elif evidence.doubtful_date is None:
            return None
        elif len(self._orders) == 1:
            return next(iter(self._orders))
        else:
            fault = f"{quote(evidence.doubtful_date)} may have the day or the month first"
        raise InvalidData(
            "ambiguous_date",
            f'In column {quote(name)}, {fault}. Give the option "date_order": "dmy" or "mdy".',
        )
