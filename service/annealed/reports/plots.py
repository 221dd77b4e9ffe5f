"""The geometry of the report's plots. The templates write it as SVG, so nothing here is markup."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from annealed.models.schemas import Json
from annealed_engine.metrics.intervals import wilson

Values = Sequence[float]
_LEFT, _RIGHT, _TOP, _BOTTOM = 46, 16, 8, 38
"""Margins, in the pixels of a plot at its natural size."""


class Axis(NamedTuple):
    title: str
    low: float
    high: float
    ticks: Sequence[tuple[float, str]]

    def share(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)


class Line(NamedTuple):
    style: Literal["first", "second", "guide", "whisker"]
    xs: Values
    ys: Values
    name: str | None = None
    """For the legend."""
    has_dots: bool = False


@dataclass(frozen=True)
class Plot:
    """Lines in the units of two axes."""

    title: str
    x: Axis
    y: Axis
    lines: list[Line]
    width: int = 340
    height: int = 215

    def across(self, value: float) -> float:
        return round(_LEFT + self.x.share(value) * (self.width - _LEFT - _RIGHT), 1)

    def down(self, value: float) -> float:
        return round(_TOP + (1 - self.y.share(value)) * (self.height - _TOP - _BOTTOM), 1)

    def points(self, line: Line) -> list[tuple[float, float]]:
        return list(zip(map(self.across, line.xs), map(self.down, line.ys), strict=True))


def calibration(metrics: Json) -> Plot | None:
    """Calibration of the positive class if that was measured, or else of the likeliest class."""
    if curve := metrics["calibration"]:
        promised, seen = curve["probability"], curve["frequency"]
        spans: list[Values] = list(zip(curve["low"], curve["high"], strict=True))
        top, titles = max(*promised, *curve["high"]), ("Predicted probability", "Observed share")
    elif (curve := metrics["reliability"]) and curve["confidence"]:
        promised, seen = curve["confidence"], curve["accuracy"]
        bins = zip(seen, curve["share"], strict=True)
        spans = [wilson(right, share * metrics["rows"]) or (0, 1) for right, share in bins]
        top, titles = 1, ("Probability of the likeliest class", "Share right")
    else:
        return None
    x, y = (_percent_axis(title, top) for title in titles)
    whiskers = [Line("whisker", [at, at], span) for at, span in zip(promised, spans, strict=True)]
    diagonal = Line("guide", [0, x.high], [0, x.high], "perfect")
    model = Line("first", promised, seen, "model", has_dots=True)
    return Plot("Calibration", x, y, [diagonal, *whiskers, model])


def gains(curve: Json) -> Plot:
    lines = [
        Line("guide", [0, 1], [0, 1], "at random"),
        Line("first", [0, *curve["share"]], [0, *curve["gain"]], "model"),
    ]
    x, y = _percent_axis("Rows taken, likeliest first"), _percent_axis("Share of the class found")
    return Plot("Gains", x, y, lines)


def trade_off(curve: Json, threshold: float | None) -> Plot:
    """Precision and recall by threshold, with the one in force marked."""
    lines = [
        Line("first", curve["threshold"], curve["precision"], "precision"),
        Line("second", curve["threshold"], curve["recall"], "recall"),
    ]
    if threshold is not None:
        lines.insert(0, Line("guide", [threshold, threshold], [0, 1], "threshold in force"))
    x = _percent_axis("Threshold", max(*curve["threshold"], threshold or 0))
    return Plot("Precision and recall by threshold", x, _percent_axis(""), lines)


def coverage(curve: Json) -> Plot:
    x, y = _percent_axis("Rows answered, surest first"), _percent_axis("Share right")
    return Plot("Accuracy by coverage", x, y, [Line("first", curve["coverage"], curve["accuracy"])])


def effect_range(effects: Sequence[Json]) -> float:
    """How far from zero the axis of every effect reaches, so that columns can be compared."""
    points = (point for each in effects for point in (*each["points"], each["missing"]) if point)
    largest = max((abs(point["effect"]) for point in points), default=0)
    return math.ceil(largest) if largest > 1 else _round_up(max(largest, 0.1))


def effect(column: Json, reach: float) -> Plot:
    """A column's effect. Its quantiles are spaced evenly, or a long tail would take all room."""
    points = column["points"]
    last = max(len(points) - 1, 1)
    count = 2 if column["type"] == "datetime" else 4
    marked = sorted({round(step * (len(points) - 1) / count) for step in range(count + 1)})
    ticks = [(place, _tick_text(points[place]["value"])) for place in marked]
    y = Axis("", -reach, reach, [(-reach, f"−{reach:g}"), (0, "0"), (reach, f"+{reach:g}")])
    effects = [point["effect"] for point in points]
    line = Line("first", range(len(points)), effects, has_dots=True)
    x = Axis("", -0.05 * last, 1.1 * last, ticks)  # With room for the first and last ticks' texts.
    return Plot("Effect", x, y, [line], height=130)


def _tick_text(value: float | str) -> str:
    if isinstance(value, str):
        return value[: len("2000-01-01 00:00")].replace("T", " ").removesuffix(" 00:00")
    return f"{value:,.0f}" if 100 <= abs(value) < 1e7 else f"{value:.3g}"


def _percent_axis(title: str, top: float = 1.0) -> Axis:
    """An axis from zero to a round share. That of a rare class may be far below a percent."""
    high = min(_round_up(max(top, 1e-4)), 1.0)
    marks = [high * step / 4 for step in range(5)]
    return Axis(title, 0, high, [(mark, f"{100 * mark:.3g}%") for mark in marks])


def _round_up(value: float) -> float:
    """The next number up whose quarters are round too."""
    scale = 10.0 ** math.floor(math.log10(value))
    return next(each * scale for each in (1, 2, 4, 6, 8, 10) if each * scale >= value)
