"""A job's time limit: when each stage must end, and what to say if it was too short."""

import math
import time
from dataclasses import dataclass, replace

from annealed_engine.errors import OutOfTime

TEACHER_ENDS, SEARCH_ENDS, FOLDS_END, FITTING_ENDS = 0.3, 0.7, 0.82, 0.92
"""Shares of the limit by which each stage must end; the rest is for measuring."""
_MEASURING_S, _MEASURING_S_PER_COLUMN, _MEASURING_S_PER_CELL = 0.2, 3e-4, 5e-8
"""What follows the last fit: metrics, importance, profile and saving. Rough fits to timings."""
_JOB_PER_ENCODING = 2.5
"""A first fit needs about half as long again as the first encoding, and the rest is a margin."""
_USEFUL_SHARE = 0.2
"""Of a fit's forecast time: by then it has learned most of what it will."""


@dataclass(frozen=True)
class TimeLimit:
    """The seconds that a job may take, if they are limited, and when it began."""

    seconds: float | None
    started: float
    """On the clock of `time.monotonic`."""
    measuring: float = 0.0
    """The seconds that are kept back for what follows the last fit, up to half of the limit."""

    def for_table(self, rows: int, columns: int) -> "TimeLimit":
        per_column = _MEASURING_S_PER_COLUMN + rows * _MEASURING_S_PER_CELL
        return replace(self, measuring=_MEASURING_S + columns * per_column)

    def deadline(self, share: float, latest: float | None = None) -> float | None:
        if self.seconds is None:
            return latest
        fitting = max(self.seconds - self.measuring, self.seconds / 2)
        own = self.started + share * min(self.seconds, fitting / FITTING_ENDS)
        return own if latest is None else min(own, latest)

    def check(self, done: float = 1.0) -> None:
        """Stop an encoding, of which this share is done, if no fit could follow it."""
        if (deadline := self.deadline(FITTING_ENDS)) and time.monotonic() >= deadline:
            raise self.too_short(done)

    def too_short(self, done: float = 1.0, fit_seconds: float = 0.0) -> OutOfTime:
        spent = time.monotonic() - self.started
        fitting = _JOB_PER_ENCODING * spent / done + _USEFUL_SHARE * fit_seconds
        needed = math.ceil(fitting + self.measuring)
        return OutOfTime(
            "time_limit_too_short",
            f"Fitting had to end after {spent:.3g} s, before the model had learned anything. "
            f"It needs a time_limit_s of about {needed:,}, and does better with more or none.",
        )
