"""The likeliest reading of dates that leave out their century, or are bare numbers."""

import re
from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any

import numpy as np

from annealed_engine.columns.dates import DAY_SECONDS, EPOCHS
from annealed_engine.columns.table import Profile

_YEAR = 365.2425 * DAY_SECONDS
# What a year ahead and a year ago cost, beside a year of span. They balance about eight years on,
# so that a card's expiry lies ahead and a birth behind.
_AHEAD, _AGO = 3.0, 0.25
# A name's last word says what it holds: `start_balance` is a balance, and `job_start` a start.
_ZONE_OR_UNIT = r"( (utc|local|unix|s|ms|\d+))* ?$"
_NAMES_A_DATE = re.compile(
    rf"(?<!to )(?<!up)(date|datum)( ?(id|key))?{_ZONE_OR_UNIT}|^(date|datum|fecha)\b"
    rf"|\b(dob|born|birth|birthday|timestamp)\b(?! [a-z]{{5}})"
)
_HINTS_AT_A_DATE = re.compile(
    r"(?<!per )\b(day|\w*time|at|on|ts|dt|when|epoch|since|until|start|end|expiry|signup|seen"
    rf"|created|update|updated|modified|joined|opened|closed|registered){_ZONE_OR_UNIT}"
)


def place_years(short_years: Collection[int]) -> tuple[int, float, bool]:
    """The centuries that leave years of two digits the narrowest span, mostly in the past.

    Returns `Reading.first_year`, how unlikely those years are, and whether any lies ahead.
    """
    now = datetime.now(UTC).year
    firsts = np.arange(now - 120, now + 1)[:, None]
    years = firsts + (np.array(list(short_years)) - firsts) % 100
    costs = (
        1 + np.ptp(years, axis=1) + np.maximum(_AHEAD * (years - now), _AGO * (now - years)).mean(1)
    )
    best = years[costs.argmin()]
    return int(best.min() + best.max()) // 2 - 49, float(costs.min()), bool(best.max() > now)


def year_of(seconds: float) -> int:
    return 1970 + int(seconds // _YEAR)


def as_dates(numbers: Profile, *, declared: bool) -> dict[str, Any] | None:
    """The changes to its reading that make numbers dates, where their name and values agree."""
    low, high = numbers.minimum or 0, numbers.maximum or 0
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", numbers.name).lower()
    if declared or _NAMES_A_DATE.search(words):
        earliest, recent, latest = 1900, 1975, 2200 if declared else 2100
    elif _HINTS_AT_A_DATE.search(words):
        earliest, recent, latest = 1990, 1990, 2050
    else:
        return None
    for digits in (1e4, 1e10):  # 20251231, and 20251231143000
        if numbers.whole and 1900 <= low // digits <= high // digits <= latest:
            return {}
    for epoch, (per_second, origin) in EPOCHS.items():
        first, last = (year_of((count - origin) / per_second) for count in (low, high))
        # Serials from near zero, or a `time` without a time of day, are likelier to be amounts.
        is_dayless = first < 1910 or (numbers.whole and re.search(r"\btime$", words))
        is_amount = epoch == "serial" and is_dayless and not declared
        # A stopwatch's readings have no time of day or weekday to give.
        is_brief = 0 < (high - low) / per_second < 60 and not declared
        # Any small count of seconds falls in 1970, but a day's serial number may be of any year.
        is_recent = last >= recent - 1 or (declared and (epoch == "serial" or first < 1969))
        if earliest - 1 <= first and last <= latest and is_recent and not (is_amount or is_brief):
            return {"epoch": epoch}
    return {} if declared else None
