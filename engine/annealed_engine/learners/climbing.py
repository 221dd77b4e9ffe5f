"""Hill climbing through the open options, one at a time, from the best fit so far."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from typing import Any, Generic, TypeAlias

from annealed_engine.learners.base import UNACCEPTABLE, Feedback, OptionsT, Proposal, Proposals

Attempts: TypeAlias = Generator[Proposal[OptionsT], Feedback[OptionsT], bool]
"""Proposals that end by saying whether any of them paid."""

Gain: TypeAlias = Callable[[Feedback[Any], Feedback[Any]], float]

_WORTHWHILE = 0.005
"""The relative gain for which a change is kept. A smaller one does not pay for more trials."""


def gain_beyond_luck(before: Feedback[Any], after: Feedback[Any]) -> float:
    """A relative improvement, less what luck could give.

    The log loss has a say, since an error rate on few rows is noisy. Slack is added to both losses,
    so that a change between two that are near zero does not count as a large one.
    """
    # The numbers are heuristic. They only steer which options are tried next.
    slack = before.standard_error + 1e-4
    by_loss = math.log((before.loss + slack) / (after.loss + slack))
    by_log_loss = math.log((before.log_loss + 2e-3) / (after.log_loss + 2e-3))
    luck = 0.15 * before.standard_error / (before.loss + slack)
    return 0.6 * by_loss + 0.4 * by_log_loss - luck


class Climber(Generic[OptionsT]):
    """Keeps the best options so far, and proposes changes to them."""

    def __init__(
        self, asked: OptionsT, first: Feedback[OptionsT], gain: Gain = gain_beyond_luck
    ) -> None:
        self.asked, self.best, self._gain = asked, first, gain
        self._tried = {first.options}

    @property
    def options(self) -> OptionsT:
        return self.best.options

    def follow(
        self,
        changes: Iterable[Mapping[str, Any]],
        margin: float = _WORTHWHILE,
        *,
        keep_above: float | None = None,
        patience: int = 1,
        is_end: Callable[[Feedback[OptionsT]], bool] = lambda _: False,
    ) -> Attempts[OptionsT]:
        """Try changes in turn, each fit starting from the last, while they gain over `margin`.

        A change is kept if it gains over `keep_above`, which defaults to `margin`.
        """
        origin = last = self.best
        failures = 0
        for change in changes:
            if (options := self.options.model_copy(update=change)) in self._tried:
                break
            self._tried.add(options)
            last = yield Proposal(options, after=last)
            gain = self._gain(self.best, last)
            if gain > (margin if keep_above is None else keep_above):
                self.best = last
            # A step that clearly loses uses up patience twice as fast as one that does not gain.
            failures = 0 if gain > margin else failures + 1 + (gain < -2 * margin)
            if failures >= patience or is_end(last):
                break
        return self.best is not origin

    def climb(
        self, name: str, values: Iterable[Any], margin: float = _WORTHWHILE
    ) -> Attempts[OptionsT]:
        """Take an option through `values` for as long as each pays, unless the user gave it."""
        is_open = getattr(self.asked, name) is None
        return self.follow(({name: value} for value in values if is_open), margin)

    def shrink(self, name: str, values: Iterable[Any]) -> Proposals[OptionsT]:
        """Take an open option through `values` until the search accepts the model's size."""
        for value in values if getattr(self.asked, name) is None else ():
            if self.best.loss < UNACCEPTABLE:
                break
            self.best = yield Proposal(self.options.model_copy(update={name: value}))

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
        start = min(max(step, start + 1), limit) if factor > 1 else max(min(step, start - 1), limit)
        yield start


def rescaled(start: float, factor: float, count: int) -> list[float]:
    """So many values after `start`, each `factor` times the last."""
    return [round_roughly(start * factor**step) for step in range(1, count + 1)]


def blend(size: float, span: tuple[int, int], first: float, last: float) -> float:
    """`first` up to the span's start and `last` from its end; between them, a power law."""
    share = math.log(min(max(size, span[0]), span[1]) / span[0], span[1] / span[0])
    return float(first ** (1 - share) * last**share)


def round_roughly(value: float) -> float:
    """To two significant digits, so that a settled option is easy to read."""
    return float(f"{value:.2g}")
