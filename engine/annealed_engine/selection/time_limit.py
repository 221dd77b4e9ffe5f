"""A job's time limit: when each stage must end, and what to say if it was too short."""

import math
import time
from dataclasses import dataclass

from annealed_engine.errors import OutOfTime

TEACHER_ENDS, SEARCH_ENDS, FOLDS_END, FITTING_ENDS = 0.3, 0.7, 0.82, 0.92
"""Shares of the limit by which each stage must end; the rest is for measuring."""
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

    def deadline(self, share: float, latest: float | None = None) -> float | None:
        own = self.seconds and self.started + share * self.seconds
        return min(filter(None, (own, latest)), default=None)

    def check(self, done: float = 1.0) -> None:
        """Stop an encoding, of which this share is done, if no fit could follow it."""
        if (deadline := self.deadline(FITTING_ENDS)) and time.monotonic() >= deadline:
            raise self.too_short(done)

    def too_short(self, done: float = 1.0, fit_seconds: float = 0.0) -> OutOfTime:
        spent = time.monotonic() - self.started
        needed = math.ceil(_JOB_PER_ENCODING * spent / done + _USEFUL_SHARE * fit_seconds)
        return OutOfTime(
            "time_limit_too_short",
            f"The time limit ended after {spent:.3g} s, before the model had learned anything. "
            f"It needs a time_limit_s of about {needed:,}, and does better with more or none.",
        )
