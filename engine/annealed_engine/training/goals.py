"""The threshold that meets a goal of precision, recall or rate, found on held-out rows.

A threshold that just meets a goal on the held-out rows would miss it on half of all new samples.
So it is the lower end of Wilson's interval that must reach a precision or a recall.
Unequal weights count as the number of equal rows with the same variance.
"""

from typing import NamedTuple

import numpy as np

from annealed_engine.classifier.predictions import LabelledPredictions
from annealed_engine.metrics.intervals import wilson_bounds
from annealed_engine.metrics.ranking import ThresholdCounts
from annealed_engine.numerics.arrays import Floats
from annealed_engine.settings import Goal

MARGIN = 2.0
"""In standard errors. 0.84 would do for four samples of five if they were endless; one with a
quarter as many rows as were held out has noise of its own, which takes sqrt(5) times that."""
_FEWEST_FLAGGED = 20
"""A threshold that flags fewer rows may reach a precision by luck, and then flag no new row."""
_RATE_TOLERANCE = 0.1
"""As a share of the goal. Rows that tie can leave no threshold as near as this."""


class Found(NamedTuple):
    """A threshold and, if the goal is out of reach, the reason."""

    threshold: float
    shortfall: str | None


def find_threshold(
    goal: Goal, held_out: LabelledPredictions, positive: int, margin: float = MARGIN
) -> Found:
    """The threshold that best meets a goal on these rows, which must hold both classes."""
    scores, is_hit = held_out.probabilities[:, positive], held_out.labels == positive
    counts = squares = ThresholdCounts.of(scores, is_hit, held_out.mass)
    if held_out.weights is not None:
        squares = ThresholdCounts.of(scores, is_hit, held_out.mass**2)
    precision, recall, rate = counts.precision, counts.recall, counts.taken / counts.taken[-1]
    if goal.precision is not None:
        rows = counts.taken**2 / squares.taken
        is_enough = rows >= min(_FEWEST_FLAGGED, int(is_hit.sum()), float(rows[-1]))
        sure = np.where(is_enough, wilson_bounds(precision, rows, margin)[0], -1.0)
        reaching = np.flatnonzero(sure >= goal.precision)
        is_met = len(reaching) > 0
        step = reaching[-1] if is_met else sure.argmax()
        wanted, best = f"precision of {goal.precision:g}", sure[step]
    elif goal.recall is not None:
        sure = wilson_bounds(recall, counts.hits[-1] ** 2 / squares.hits[-1], margin)[0]
        is_met = sure[-1] >= goal.recall
        step = (sure >= min(goal.recall, sure[-1])).argmax()
        wanted, best = f"recall of {goal.recall:g}", sure[step]
    else:
        assert goal.rate is not None, "a goal names one of the three"
        step = np.abs(rate - goal.rate).argmin()
        is_met = abs(rate[step] - goal.rate) <= _RATE_TOLERANCE * goal.rate
        wanted, best = f"rate of {goal.rate:g}", rate[step]
    threshold = _just_below(counts.thresholds, int(step))
    if is_met:
        return Found(threshold, None)
    return Found(
        threshold,
        f"A {wanted} is out of reach: the best that {len(held_out):,} held-out rows can vouch for "
        f"is {np.floor(best * 1000) / 1000:g}. The model decides by that threshold, {threshold:g}, "
        f"at which they have a precision of {precision[step]:.3f}, a recall of "
        f"{recall[step]:.3f} and a rate of {rate[step]:.3f}.",
    )


def _just_below(falling: Floats, step: int) -> float:
    """A short number well inside the gap below a step, so that no rounding moves a row across."""
    high = float(falling[step])
    low = float(falling[step + 1]) if step + 1 < len(falling) else 0.0
    for digits in range(1, 10):
        threshold = float(f"{(low + high) / 2:.{digits}g}")
        if abs(threshold - (low + high) / 2) <= (high - low) / 4 and np.float32(threshold) > low:
            return threshold
    return high
