"""Datetime columns, as a trend, calendar cycles and the intervals between columns.

The trend is clamped to the training range, since every row to be predicted lies past it. A cycle
is used only where training spans it once and varies within it.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any, Literal, TypeAlias

import numpy as np

from annealed_engine.columns.dates import DAY_SECONDS, write_date
from annealed_engine.columns.values import Values
from annealed_engine.features.base import EncodedColumn, Part
from annealed_engine.features.inputs import Inputs
from annealed_engine.features.numbers import Numbers, fit_numbers
from annealed_engine.numerics.arrays import Doubles, Floats
from annealed_engine.numerics.graph import Node, join

_EPOCH_WEEKDAY = 3
"""1 January 1970 was a Thursday, and Monday is 0."""
# Intervals grow with the square of the columns, so each is paired with its next few only.
_INTERVAL_REACH = 6
# A wave that barely moves in training, as the sine does at noon and midnight, is not blown up.
_MOST_WAVE_FACTOR = 3.0
_LEAST_SPAN = 0.9
"""Of a period. Under 1, since a year's rows span a little less than the year."""
_LEAST_PHASE_DEVIATION = 0.02
"""Of a period. Below it the dates all fall at one point of the cycle, as at midnight."""
# The calendar repeats after an era of 400 years. Counted from a March, a leap day ends its year.
_ERA_YEARS, _ERA_DAYS, _MARCH_OF_YEAR_0 = 400, 146_097, -719_468
_ERAS_BACK = 30 * _ERA_DAYS
"""Days added so that no remainder is taken of a negative number. They are whole weeks too."""

Period: TypeAlias = Literal["day", "week", "month", "year"]
_SECONDS: dict[Period, float] = {
    "day": DAY_SECONDS,
    "week": 7 * DAY_SECONDS,
    "month": 365.2425 / 12 * DAY_SECONDS,
    "year": 365.2425 * DAY_SECONDS,
}


@dataclass(frozen=True)
class Trend:
    """A date itself, clipped to its range in training."""

    name: str
    first: float
    last: float
    kind: Literal["trend"] = "trend"

    def columns(self) -> list[EncodedColumn]:
        return [EncodedColumn((self.name,), self.name)]

    def derive(self, values: Values) -> list[Doubles]:
        return [values.column(self.name).astype(np.float64).clip(self.first, self.last)]

    def write(self, seconds: float | None) -> str | None:
        """The nearest whole second within the range, as a date."""
        if seconds is None:
            return None
        return write_date(round(min(max(seconds, self.first), self.last)))

    @property
    def first_day(self) -> int:
        return int(self.first // DAY_SECONDS)

    def graph(self, inputs: Inputs) -> list[Node]:
        """`derive`, counted from `first_day`."""
        seconds, start = inputs.seconds(self.name, self.first_day), self.first_day * DAY_SECONDS
        clipped = seconds.clip(self.first - start, self.last - start)
        return [clipped.unless(seconds.is_nan(), np.nan)]


@dataclass(frozen=True)
class Cycle:
    """A date's place in a period, as a sine and a cosine."""

    name: str
    period: Period
    kind: Literal["cycle"] = "cycle"

    def columns(self) -> list[EncodedColumn]:
        waves = ("sine", "cosine", "weekend") if self.period == "week" else ("sine", "cosine")
        text = f"{self.name}: time of {self.period}"
        return [EncodedColumn((self.name,), f"{text} ({wave})") for wave in waves]

    def derive(self, values: Values) -> list[Doubles]:
        phase = self.phase(values)
        angle = 2 * np.pi * phase
        # Rounded, or a tree could tell noon from midnight by the last bit of a sine.
        derived = [np.sin(angle).round(12), np.cos(angle).round(12)]
        if self.period == "week":
            # 1 from Saturday on. The nudge keeps a rounded midnight in its own day.
            derived.append(np.sign(np.maximum(np.floor(phase * 7 + 1e-9) - 4, 0)))
        return derived

    def phase(self, values: Values) -> Doubles:
        """How far through the period each row is, from 0 to 1."""
        seconds = values.column(self.name).astype(np.float64)
        if self.period == "month":
            month = seconds.astype("datetime64[s]").astype("datetime64[M]")
            start, end = (each.astype("datetime64[s]").astype(float) for each in (month, month + 1))
            return np.asarray((seconds - start) / np.maximum(end - start, 1))
        if self.period == "week":
            seconds = seconds + _EPOCH_WEEKDAY * DAY_SECONDS
        return seconds % _SECONDS[self.period] / _SECONDS[self.period]

    def graph(self, inputs: Inputs) -> list[Node]:
        """`derive`, with the days counted in integers."""
        whole_days, second = inputs.day_and_second(self.name)
        day, real = whole_days.cast(np.int32) + _ERAS_BACK, inputs.real
        phase, flags = second / DAY_SECONDS, []
        if self.period == "week":
            weekday = (day + _EPOCH_WEEKDAY) % 7
            phase = (weekday.cast(real) + phase) / 7
            flags = [weekday.compare(">", 4).cast(real).unless(second.is_nan(), np.nan)]
        elif self.period == "month":
            passed, length = _days_of_month(day)
            phase = (passed.cast(real) + phase) / length.cast(real)
        elif self.period == "year":
            passed = day % _ERA_DAYS * _ERA_YEARS % _ERA_DAYS
            phase = (passed.cast(real) + phase * _ERA_YEARS) / _ERA_DAYS
        return [((phase + np.array([0, 0.25])) * (2 * np.pi)).apply("sin"), *flags]


def _days_of_month(day: Node) -> tuple[Node, Node]:
    """The days of its month before a day, and in all (Hinnant's `civil_from_days`)."""

    def year_start(year: Node) -> Node:
        return year * 365 + year / 4 - year / 100 + year / _ERA_YEARS

    def month_start(month: Node) -> Node:
        return (month * 153 + 2) / 5

    of_era = (day - _MARCH_OF_YEAR_0) % _ERA_DAYS
    year = (of_era - of_era / 1460 + of_era / 36_524 - of_era / (_ERA_DAYS - 1)) / 365
    start = year_start(year)
    of_year = of_era - start
    month = (of_year * 5 + 2) / 153
    first, days = month_start(month), year_start(year + 1) - start
    following = month_start(month + 1)
    return of_year - first, following.unless(following.compare(">", days), days) - first


@dataclass(frozen=True)
class Interval:
    """The days from one date to another."""

    start: str
    end: str
    kind: Literal["gap"] = "gap"

    def columns(self) -> list[EncodedColumn]:
        return [EncodedColumn((self.start, self.end), f"days from {self.start} to {self.end}")]

    def derive(self, values: Values) -> list[Doubles]:
        seconds = values.column(self.end).astype(np.float64) - values.column(self.start)
        return [seconds / DAY_SECONDS]

    def graph(self, inputs: Inputs) -> list[Node]:
        start, end = map(inputs.day_and_second, (self.start, self.end))
        return [end[0] - start[0] + (end[1] - start[1]) / DAY_SECONDS]


Aspect: TypeAlias = Trend | Cycle | Interval


@dataclass(frozen=True, eq=False)
class Dates(Part):
    """What the aspects derive from the dates, scaled, and then flags for missing dates."""

    aspects: tuple[Aspect, ...]
    numbers: Numbers
    """Scales what the aspects derive, which it knows by position."""
    kind: Literal["dates"] = "dates"

    @property
    def width(self) -> int:
        return self.numbers.width

    @property
    def fill(self) -> float:
        return self.numbers.fill

    @cached_property
    def _trends(self) -> list[Trend]:
        """The first of the aspects, which derive one column each."""
        return [each for each in self.aspects if each.kind == "trend"]

    @cached_property
    def columns(self) -> tuple[EncodedColumn, ...]:
        derived = [column for each in self.aspects for column in each.columns()]
        flagged = [derived[position] for position in self.numbers.flagged]
        return (*derived, *(replace(each, text=f"{each.text} is missing") for each in flagged))

    @property
    def rising(self) -> dict[int, str]:
        return {place: trend.name for place, trend in enumerate(self._trends)}

    def encode(self, values: Values) -> Floats:
        return self.numbers.encode(_derive(self.aspects, values))

    @property
    def row_microseconds(self) -> float:
        return 8 * len(self._trends)

    def graph(self, inputs: Inputs) -> Iterator[Node]:
        centre = self.numbers.centre.copy()
        centre[: len(self._trends)] -= [each.first_day * DAY_SECONDS for each in self._trends]
        names = tuple(each.sources[0] for each in self.columns[: len(centre)])
        derived = join([node for each in self.aspects for node in each.graph(inputs)])
        return replace(self.numbers, names=names, centre=centre).scale_graph(derived)

    def decode(self, block: Floats) -> dict[str, list[Any]]:
        decoded = self.numbers.decode(block).values()
        return {
            trend.name: list(map(trend.write, seconds))
            for trend, seconds in zip(self._trends, decoded, strict=False)
        }

    def is_common(self, place: int) -> bool:
        return True

    def decode_common(self, block: Floats) -> dict[str, list[Any]]:
        """`decode`, less the dates at either end of the training range, each one row's."""
        decoded = self.numbers.decode_common(block)
        return {
            trend.name: list(map(trend.write, seconds))
            for name, trend in zip(self.numbers.names, self._trends, strict=False)
            if (seconds := decoded.get(name))
            and all(each is None or trend.first < each < trend.last for each in seconds)
        }


def fit_dates(names: Sequence[str], values: Values, monotone: Collection[str]) -> Dates:
    """Each date's trend and, unless it is `monotone`, its cycles and its intervals to others."""
    trends = [_fit_trend(name, values) for name in names]
    cycles = [
        cycle
        for trend in trends
        if trend.name not in monotone
        for period, seconds in _SECONDS.items()
        if trend.last - trend.first >= _LEAST_SPAN * seconds
        # Under a row a month, as with dates of birth, the day of the month only fits noise.
        and (period != "month" or trend.last - trend.first <= len(values) * seconds)
        and np.nanstd((cycle := Cycle(trend.name, period)).phase(values)) > _LEAST_PHASE_DEVIATION
    ]
    intervals = [
        Interval(names[start], names[end])
        for start, end in combinations(range(len(names)), 2)
        if end - start <= _INTERVAL_REACH
        and names[start] not in monotone
        and names[end] not in monotone
    ]
    aspects: tuple[Aspect, ...] = (*trends, *cycles, *intervals)
    derived = _derive(aspects, values)
    numbers = fit_numbers(tuple(derived.positions), derived, "standard")
    factor, waves = numbers.factor.copy(), slice(len(trends), len(numbers.names) - len(intervals))
    factor[waves] = np.minimum(factor[waves], _MOST_WAVE_FACTOR)
    # One missing flag per date is enough: its cycles and intervals go missing with it.
    flagged = numbers.flagged[numbers.flagged < len(names)]
    return Dates(aspects, replace(numbers, factor=factor, flagged=flagged))


def _fit_trend(name: str, values: Values) -> Trend:
    seconds = values.column(name)
    first, last = np.nan_to_num([np.fmin.reduce(seconds), np.fmax.reduce(seconds)]).tolist()
    return Trend(name, first, last)


def _derive(aspects: Sequence[Aspect], values: Values) -> Values:
    columns = [column for each in aspects for column in each.derive(values)]
    return Values(np.column_stack(columns), {str(i): i for i in range(len(columns))})
