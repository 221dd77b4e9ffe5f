"""A job's progress, from 0 to 1.

Its stages are not known beforehand. So each takes a share of what is left, and divides that among
its fits, and each fit moves through its own span as it reports steps.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate, count, pairwise
from typing import TypeAlias

from annealed_engine.learners.base import Step

Span: TypeAlias = tuple[float, float]
"""The job's progress when some work starts, and when it ends."""

_HALFWAY_ROUNDS = 4
"""After so many rounds a search shows as half done. It only sets the pace."""
_HALFWAY_STEPS = 10
"""The same for the steps of a fit that cannot tell how far it has come."""
_FINAL_SHARE, _FINAL_SHARE_UNDER_LIMIT = 0.7, 0.3
"""Of what is left, for the fits that follow a search. Under a limit on size, those are a teacher's
at first, and must leave room for a second search."""


class Progress:
    """Hands out spans, each of which starts where the last ended."""

    def __init__(self, max_bytes: int | None) -> None:
        self.done = 0.0
        self._final_share = _FINAL_SHARE if max_bytes is None else _FINAL_SHARE_UNDER_LIMIT
        self._rounds = count(1)

    def for_round(self) -> Span:
        return self._take(1 / (next(self._rounds) + _HALFWAY_ROUNDS))

    def for_final_fits(self) -> Span:
        return self._take(self._final_share)

    def _take(self, share: float) -> Span:
        start, self.done = self.done, self.done + share * (1 - self.done)
        return start, self.done


def divide(span: Span, costs: Sequence[float]) -> list[Span]:
    """A span for each of several fits, in proportion to their costs."""
    totals = list(accumulate(costs, initial=0.0))
    return list(pairwise(_within(span, each / (totals[-1] or 1)) for each in totals))


def paced(report: Callable[[Step], None], span: Span) -> Callable[[Step], None]:
    """A reporter for one fit, which turns the fit's own progress into the job's."""
    counts = count(1)

    def relay(step: Step) -> None:
        steps = next(counts)
        done = step.get("progress", steps / (steps + _HALFWAY_STEPS))
        report(step | {"progress": _within(span, done)})

    return relay


def _within(span: Span, share: float) -> float:
    start, end = span
    return end if share >= 1 else start + share * (end - start)
