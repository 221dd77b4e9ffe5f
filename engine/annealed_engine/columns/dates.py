"""Dates and times in their usual spellings, as seconds since 1970 in UTC.

A `DateLayout` says where a spelling keeps its digits. The arithmetic on them uses operators alone,
so the same lines serve one cell, as integers, and all the cells of one layout, as arrays.
"""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache, lru_cache
from typing import Any

from annealed_engine.columns.numbers import read_number
from annealed_engine.columns.reading import OFFSET, UNREADABLE, DateOrder, Epoch, Reading

_MONTH_NAMES = (
    # English, German, French, Spanish, Italian, Portuguese and Dutch
    "january januar jänner janvier janv enero gennaio janeiro januari",
    "february februar février févr febrero febbraio fevereiro februari",
    "march märz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet juil julio luglio julho",
    "august août agosto augustus",
    "september sept septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre diciembre dicembre dezembro",
)
_MONTHS = {
    spelling: number
    for number, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for spelling in (name, name[:3])
    if spelling != "jui"
}
# CST, IST and BST are left out, since each names several zones.
_ZONE_HOURS = {"est": -5, "edt": -4, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_ZONE_HOURS |= {"cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9, "kst": 9}

_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\.?,? +)?"
_NAME = r"(?P<name>[a-zäçéû]{3,10})\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_ANY_YEAR = r"(?P<year>\d{4}|\d\d)"
_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9}))?)?"
    r"(?:\s?(?P<half>[ap])\.?m\.?)?"
)
_ZONE = (
    rf" ?(?:(?P<zone>{'|'.join(_ZONE_HOURS)})|(?P<utc>z|utc|gmt)?"
    r"(?:(?P<sign>[-+])(?P<zone_hour>\d\d|(?<=[ct].)\d):?(?P<zone_minute>\d\d)?"
    r"(?: [a-z]{3,4}| \([a-z ]+\))?)?)"
)
_DATES = (
    r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
    r"(?P<year>\d{4})\. ?(?P<month>\d\d?)\. ?(?P<day>\d\d?)\.",
    # 1.2.10 is a version; 01.02.10 is a date.
    r"(?!\d\.\d+\.\d\d$|\d+\.\d\.\d\d$)"
    rf"(?P<first>\d\d?)(?P<mark>[-/.]) ?(?P<middle>\d\d?)(?P=mark) ?{_ANY_YEAR}",
    rf"{_DAY}(?:[-/ ]| de )?{_NAME},?(?:[-/ ]| de )?{_ANY_YEAR}",
    rf"{_NAME}[-/ ]{_DAY},?[-/ ]{_ANY_YEAR}",
    rf"(?P<year>\d{{4}})[-/ ]{_NAME}[-/ ]{_DAY}",
    r"(?P<year>\d{4})[年년] ?(?P<month>\d\d?)[月월] ?(?P<day>\d\d?)[日일]",
    r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)",
)
_SPELLINGS = (
    *(rf"{_WEEKDAY}{date}(?:(?:[t:]|,? +| at ){_CLOCK}{_ZONE})?" for date in _DATES),
    rf"{_DATES[-1]}t?(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d){_ZONE}",
    rf"{_WEEKDAY}{_NAME} +{_DAY} {_CLOCK}{_ZONE} (?P<year>\d{{4}})",
    r"(?P<year>\d{4})-(?P<month>\d\d)",
    rf"{_NAME}[- ](?P<year>\d{{4}})",
    rf"{_DAY}-{_NAME}-{_ANY_YEAR} {_CLOCK.replace(':(?P', '[.](?P')}{_ZONE}",  # Oracle
    _CLOCK,
)
SAME_DIGITS = str.maketrans("023456789", "1" * 9)
LONGEST_QUANTITY = 80
"""In characters. A longer cell is not tried as a date, nor as a number when types are inferred."""
_EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001 - UTC is implied throughout
_EARLIEST, _LATEST = -62_135_596_800, 253_402_300_799
"""The seconds from 1970 to the ends of the years 1 to 9999, which `datetime` can hold."""
DAY_SECONDS = 86_400
EPOCHS = {
    "serial": (1 / DAY_SECONDS, 25_569),
    "s": (1, 0),
    "ms": (1e3, 0),
    "us": (1e6, 0),
    "ns": (1e9, 0),
}
"""How far each count goes in a second, and where it stood when 1970 began."""


@dataclass(frozen=True)
class DateLayout:
    spans: Mapping[str, tuple[int, int]]
    """Where each field's digits lie, in characters."""
    month: int
    """The month where it is named, else January."""
    half: str | None
    zone_hours: int
    """The offset of a zone that is given by name."""
    west: bool
    dotted: bool
    zone: str | None
    """`OFFSET`, or empty for a local time. `None` for UTC or a bare day, which suit any column."""

    @property
    def needs_order(self) -> bool:
        return "first" in self.spans

    def seconds(self, digits: Callable[[int, int], Any], reading: Reading) -> Any:
        """The moment, or `UNREADABLE`; `digits(start, stop)` gives the number written there."""
        fields = {name: digits(*span) for name, span in self.spans.items()}
        if reading.date_order is not None or not self.needs_order:
            return self._moment(fields, reading.date_order, reading)
        if reading.strict:
            return UNREADABLE
        day_first = self._moment(fields, "dmy", reading)
        if self.dotted:
            return day_first
        month_first = self._moment(fields, "mdy", reading)
        settled = (day_first == month_first) | (month_first == UNREADABLE)
        return _pick(settled, day_first, _pick(day_first == UNREADABLE, month_first, UNREADABLE))

    def _moment(self, fields: dict[str, Any], order: DateOrder | None, reading: Reading) -> Any:
        year, month = fields.get("year", 1970), fields.get("month", self.month)
        day = fields.get("day", 1)
        if self.needs_order:
            day, month = fields["first"], fields["middle"]
            if order == "mdy":
                day, month = month, day
            elif order == "ymd":
                day, year = year * (self.width("first") == self.width("year")), day
        if self.width("year") == 2:
            year = reading.first_year + (year - reading.first_year) % 100
        hour, minute, second = (fields.get(name, 0) for name in ("hour", "minute", "second"))
        zone_hour, zone_minute = fields.get("zone_hour", 0), fields.get("zone_minute", 0)
        days = _days(year, month, day)
        valid = (year > 0) & (month > 0) & (month <= 12) & (day > 0)
        valid = valid & (days < _days(year, month + 1, 1)) & (minute < 60) & (second <= 60)
        # Timetables count on past midnight, to 25:10.
        last_hour = 12 if self.half else 24 if "year" in self.spans else 99
        valid = valid & (hour <= last_hour) & (zone_hour < 24)
        if self.half:
            hour = hour % 12 + (12 if self.half == "p" else 0)
        offset = (zone_hour * 60 + zone_minute) * (-1 if self.west else 1) + self.zone_hours * 60
        if reading.unit is not None and self.zone not in (None, reading.unit):
            valid = valid & (offset == 0) & (self.zone == OFFSET)
        whole = days * DAY_SECONDS + (hour * 60 + minute - offset) * 60 + second
        fraction = fields.get("fraction", 0) / 10 ** self.width("fraction")
        return _pick(valid, whole + fraction, UNREADABLE)

    def width(self, field: str) -> int:
        start, stop = self.spans.get(field, (0, 0))
        return stop - start


def _days(year: Any, month: Any, day: Any) -> Any:
    """Days since 1970. Years are counted from March, which puts each leap day last."""
    year = year - (month <= 2)
    day_of_year = (153 * ((month + 9) % 12) + 2) // 5 + day - 1
    return year * 365 + year // 4 - year // 100 + year // 400 + day_of_year - 719_468


def _pick(condition: Any, chosen: Any, otherwise: Any) -> Any:
    if isinstance(condition, bool):
        return chosen if condition else otherwise
    return condition.choose((otherwise, chosen))


@cache
def _patterns() -> list[re.Pattern[str]]:
    return [re.compile(spelling, re.ASCII | re.IGNORECASE) for spelling in _SPELLINGS]


@lru_cache(maxsize=4096)
def _find_layout(shape: str) -> DateLayout | None:
    for pattern in _patterns():
        match = pattern.fullmatch(shape.replace("\u202f", " "))
        if match is None:
            continue
        found = {name: text.lower() for name, text in match.groupdict().items() if text}
        if month := _MONTHS.get(found.get("name", "jan")):
            spans = {name: match.span(name) for name, text in found.items() if text.isdigit()}
            zone_hours = _ZONE_HOURS.get(found.get("zone", ""), 0)
            west, dotted = found.get("sign") == "-", found.get("mark") == "."
            is_local = "hour" in found and "utc" not in found
            zone = OFFSET if zone_hours or "sign" in found else "" if is_local else None
            return DateLayout(spans, month, found.get("half"), zone_hours, west, dotted, zone)
    return None


def layout_of(text: str) -> DateLayout | None:
    if len(text) > LONGEST_QUANTITY:
        return None
    shape = text.translate(SAME_DIGITS)
    return _find_layout(shape) if "11" in shape else None


def read_date(text: str, reading: Reading) -> float:
    """The moment that trimmed text names."""
    if reading.is_missing(text, "datetime"):
        return math.nan
    if reading.epoch and math.isfinite(count := read_number(text, reading)):
        return float(count_to_seconds(count, reading.epoch))
    layout = layout_of(text)
    if layout is None:
        return UNREADABLE
    return float(layout.seconds(lambda start, stop: int(text[start:stop]), reading))


def count_to_seconds(count: Any, epoch: Epoch) -> Any:
    """The moment that a number, or each of an array, stands for."""
    per_second, origin = EPOCHS[epoch]
    # A spreadsheet's fraction of a day misses the whole second by a few microseconds.
    seconds = ((count - origin) / per_second * 1000 + 0.5) // 1 / 1000
    return _pick((seconds >= _EARLIEST) & (seconds <= _LATEST), seconds, UNREADABLE)


def write_date(seconds: float) -> str:
    """RFC 3339 in UTC, which `read_date` reads back."""
    return f"{(_EPOCH + timedelta(seconds=min(max(seconds, _EARLIEST), _LATEST))).isoformat()}Z"
