"""A walk through the open options, one at a time, each trial starting from the best so far."""

import math
from collections.abc import Generator, Iterable, Iterator
from typing import Any, Generic, TypeAlias

from annealed_engine.learners.annealing.options import OptionsT
from annealed_engine.learners.base import Proposal, Trial

Attempts: TypeAlias = Generator[Proposal[OptionsT], Trial[OptionsT], bool]
"""Proposals that end by saying whether any of them paid."""

_WORTHWHILE = 0.005
"""The relative gain for which a change is kept."""


class Walk(Generic[OptionsT]):
    def __init__(self, asked: OptionsT, first: Trial[OptionsT]) -> None:
        self.asked, self.best = asked, first
        self._tried = {first.options}

    @property
    def options(self) -> OptionsT:
        return self.best.options

    def attempt(self, name: str, value: Any, margin: float = _WORTHWHILE) -> Attempts[OptionsT]:
        """Change one option, and keep the change if it gains more than `margin`."""
        options = self.options.model_copy(update={name: value})
        if name == "anneal":
            options = options.model_copy(update={"schedule": None})
        if options in self._tried:
            return False
        self._tried.add(options)
        trial = yield Proposal(options, after=self.best)
        if _gain(self.best, trial) <= margin:
            return False
        self.best = trial
        return True

    def climb(
        self, name: str, values: Iterable[Any], margin: float = _WORTHWHILE
    ) -> Attempts[OptionsT]:
        """Take an open option through `values`, for as long as each pays."""
        has_paid = False
        for value in values if getattr(self.asked, name) is None else ():
            if not (yield from self.attempt(name, value, margin)):
                break
            has_paid = True
        return has_paid

    def choose(self, name: str, values: Iterable[Any]) -> Attempts[OptionsT]:
        """Try each of `values` for an open option."""
        has_paid = False
        for value in values:
            has_paid |= yield from self.climb(name, [value])
        return has_paid


def ladder(start: int, factor: float, limit: int) -> Iterator[int]:
    """Whole numbers from `start`, exclusive, by `factor`, to `limit`; none is a mere sliver on."""
    direction = 1 if factor > 1 else -1
    while direction * math.log(limit / start) > math.log(1.2):
        step = round(start * factor)
        start = min(step, limit) if factor > 1 else max(step, limit)
        yield start


def rescaled(start: float, factor: float, count: int) -> list[float]:
    return [round_roughly(start * factor**step) for step in range(1, count + 1)]


def round_roughly(value: float) -> float:
    return float(f"{value:.2g}")


def _gain(before: Trial[Any], after: Trial[Any]) -> float:
    """A relative improvement, less what luck could give.

    The log loss has a say, since an error rate on few rows is noisy.
    """
    slack = before.standard_error + 1e-4
    by_loss = math.log((before.loss + slack) / (after.loss + slack))
    by_log_loss = math.log((before.log_loss + 2e-3) / (after.log_loss + 2e-3))
    luck = 0.15 * before.standard_error / (before.loss + slack)
    return 0.6 * by_loss + 0.4 * by_log_loss - luck
