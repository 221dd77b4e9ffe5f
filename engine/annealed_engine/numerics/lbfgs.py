"""Limited-memory BFGS, with an optional preconditioner and an optional L1 penalty.

The inverse Hessian is applied in the compact form of Byrd, Nocedal and Schnabel (1994):

    a = R⁻¹ S g        r = H₀ (g − Yᵀ a)        H g = r + Sᵀ R⁻ᵀ (D a − Y r)

    g   gradient              S   recent steps, one a row      Y   the gradient's changes over them
    H₀  preconditioner        R   upper triangle of S Yᵀ       D   its diagonal

That is a handful of matrix products whatever the memory, where the two-loop recursion makes four
calls per remembered step. With an L1 penalty, each step stays within one orthant, in which the
penalty is linear (Andrew and Gao, 2007). Vectors keep the type of the starting point.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Vector: TypeAlias = NDArray[np.floating[Any]]
Objective: TypeAlias = Callable[[Vector], tuple[float, Vector]]
Ending: TypeAlias = Literal["converged", "iteration_limit", "time_limit"]

_SUFFICIENT_DECREASE = 1e-4
_SUFFICIENT_FLATTENING = 0.9
"""The two constants of the Wolfe conditions, at their usual values for quasi-Newton methods."""
_EXPANSION = 4
"""How much longer the next step is when one proves too short: few probes reach any scale."""
_MAX_PROBES = 25
"""Evaluations in one line search, after which it settles for the best so far, if any."""
# Sums of float32 terms cannot be compared more finely than this; slopes still can.
_VALUE_NOISE = 2e-7
_TOKEN_PENALTY = 1e-30
"""An L1 penalty too small to move the minimum, which makes a signed entry stop at zero."""
_CALM_ITERATIONS = 2
"""Steps in a row that must gain under the tolerance, since one may do so by chance."""
_CALM_OF_BLOCKED_STEP = 0.02
"""What a step counts towards those if a weight cut it short by reaching zero."""


@dataclass(frozen=True, eq=False)
class Minimum:
    """Where a search ended, and why."""

    point: Vector
    value: float
    iterations: int
    stop_reason: Ending


class _Probe(NamedTuple):
    """A point that the line search has evaluated."""

    point: Vector
    value: float
    """With the L1 penalty."""
    gradient: Vector
    """Without it."""


class _Memory:
    """Recent steps and what they did to the gradient, in a ring."""

    def __init__(self, capacity: int, like: Vector) -> None:
        self._steps = np.empty((capacity, like.size), like.dtype)
        self._changes = np.empty_like(self._steps)
        self._curvatures = np.zeros(capacity)
        self._inverse = np.zeros((capacity, capacity))
        self._scale = 1.0
        self.count = 0

    def forget(self) -> None:
        self._inverse[:] = 0
        self._scale = 1.0
        self.count = 0

    def remember(self, step: Vector, change: Vector, preconditioned_change: Vector) -> None:
        curvature, length = float(step @ change), float(change @ preconditioned_change)
        if not (1e-30 < curvature < math.inf and 1e-30 < length < math.inf):
            return
        slot = self.count % len(self._steps)
        self.count += 1
        used = min(self.count, len(self._steps))
        self._steps[slot], self._changes[slot] = step, change
        self._curvatures[slot], self._scale = curvature, curvature / length
        # R is triangular, so its inverse loses the oldest step by losing that row and column.
        inverse = self._inverse[:used, :used]
        inverse[slot] = inverse[:, slot] = 0
        inverse[:, slot] = inverse @ (self._steps[:used] @ change) / -curvature
        inverse[slot, slot] = 1 / curvature

    def solve(self, gradient: Vector, precondition: Callable[[Vector], Vector]) -> Vector:
        used = min(self.count, len(self._steps))
        steps, changes = self._steps[:used], self._changes[:used]
        inverse = self._inverse[:used, :used]
        forward = inverse @ (steps @ gradient)
        result = self._scale * precondition(gradient - forward.astype(steps.dtype) @ changes)
        backward = (self._curvatures[:used] * forward - changes @ result) @ inverse
        result += backward.astype(steps.dtype) @ steps
        return result


def _unchanged(vector: Vector) -> Vector:
    return vector


def minimize(
    objective: Objective,
    start: Vector,
    *,
    max_iterations: int,
    tolerance: float,
    keep_going: Callable[[], bool] = lambda: True,
    precondition: Callable[[Vector], Vector] | None = None,
    l1: Vector | None = None,
    signs: Vector | None = None,
    memory: int = 10,
    on_step: Callable[[int, Vector, float], None] = lambda *_: None,
    adapt: Callable[[int, Vector], bool] = lambda *_: False,
) -> Minimum:
    """Minimise `objective(x) + l1 · |x|` over flat vectors.

    `objective` returns the value and a new array holding the gradient. The search has converged
    once steps keep gaining less than `tolerance * max(|value|, 1)`, or nothing can be gained at
    this precision. `precondition` multiplies by an estimate of the inverse Hessian. `on_step` is
    told each iteration's number, point and value. If the search goes on, `adapt` may then improve
    the preconditioner, and says whether by so much that earlier steps are best forgotten.
    An entry that has one of the `signs` never gets the opposite one, nor may it start with that.
    """
    if signs is not None:
        # Under any penalty at all a step stops at zero, and the slope decides whether it leaves.
        l1 = np.maximum(np.abs(signs) * _TOKEN_PENALTY, 0 if l1 is None else l1)

    def probe(point: Vector) -> _Probe:
        value, gradient = objective(point)
        if l1 is not None:
            value += float(np.sum(l1 * np.abs(point), dtype=np.float64))
        return _Probe(point, float(value), gradient.astype(point.dtype, copy=False))

    here = probe(start)
    history = _Memory(memory, start)
    scaled = precondition or _unchanged
    lowest, calm = here.value, 0.0
    for iteration in range(max_iterations):
        if not keep_going():
            return Minimum(here.point, here.value, iteration, "time_limit")
        slope = (
            here.gradient if l1 is None else least_subgradient(here.point, here.gradient, l1, signs)
        )
        there = None
        if history.count:
            there = _search_line(probe, here, slope, -history.solve(slope, scaled), l1)
        if there is None:
            history.forget()
            direction = -scaled(slope)
            if precondition is None:
                direction /= max(float(np.linalg.norm(direction)), 1e-30)
            there = _search_line(probe, here, slope, direction, l1)
        if there is None:
            return Minimum(here.point, here.value, iteration, "converged")

        step, change = there.point - here.point, there.gradient - here.gradient
        if l1 is not None:
            # Weights held at zero are no part of the problem whose curvature is being learnt.
            change *= step != 0
        gain = max(lowest - there.value, -0.5 * float(slope @ step))
        lowest = min(lowest, there.value)
        if gain > tolerance * max(abs(there.value), 1.0):
            calm = 0.0
        else:
            # A step that a weight cut short by reaching zero says little of what is left to gain.
            was_blocked = l1 is not None and np.any((there.point == 0) & (step != 0))
            calm += _CALM_OF_BLOCKED_STEP if was_blocked else 1
        here = there
        on_step(iteration + 1, here.point, here.value)
        if calm >= _CALM_ITERATIONS:
            return Minimum(here.point, here.value, iteration + 1, "converged")
        if iteration + 1 == max_iterations:
            break
        if adapt(iteration + 1, here.point):
            history.forget()
        else:
            history.remember(step, change, scaled(change))
    return Minimum(here.point, here.value, max_iterations, "iteration_limit")


def least_subgradient(
    point: Vector, gradient: Vector, l1: Vector | float, signs: Vector | None = None
) -> Vector:
    """The slope of the penalised objective; it is zero exactly at the minimum."""
    at_zero = gradient - np.clip(gradient, -l1, l1)
    if signs is not None:
        at_zero[at_zero * signs > 0] = 0
    return np.where(point == 0, at_zero, gradient + l1 * np.sign(point))


def _search_line(
    probe: Callable[[Vector], _Probe],
    here: _Probe,
    slope: Vector,
    direction: Vector,
    l1: Vector | None,
) -> _Probe | None:
    """A point along `direction` that meets the weak Wolfe conditions, or at least is lower."""
    first_zero = math.inf
    if l1 is not None:
        orthant = np.where(here.point == 0, -np.sign(slope), np.sign(here.point)) * (l1 > 0)
        direction = direction * ((here.point != 0) | (l1 == 0) | (direction * orthant > 0))
        shrinking = direction * orthant < 0
        # Just past the zero, so that rounding cannot leave the weight short of it.
        first_zero = 1.001 * float(
            np.min(-here.point[shrinking] / direction[shrinking], initial=np.inf)
        )
    descent = float(slope @ direction)
    if not -math.inf < descent < 0:
        return None
    noise = _VALUE_NOISE * abs(here.value)
    best, length, has_shrunk = None, 1.0, False
    for _ in range(_MAX_PROBES):
        point = here.point + length * direction
        if l1 is not None:
            point[point * orthant < 0] = 0
        there = probe(point)
        rise = there.value - here.value
        onward = descent + float((there.gradient - here.gradient) @ direction)
        is_lower = rise <= _SUFFICIENT_DECREASE * length * descent and rise < 0
        is_flatter = abs(onward) <= -_SUFFICIENT_FLATTENING * descent
        is_level = rise <= noise and (is_flatter or length == first_zero)
        if math.isfinite(onward) and (is_lower or is_level):
            if best is not None and best.value < there.value:
                break
            best = there
            if has_shrunk or onward >= _SUFFICIENT_FLATTENING * descent:
                break
            length *= _EXPANSION
        elif best is not None or (-length * descent < 0.01 * noise and length <= first_zero):
            break
        else:
            excess = rise - length * descent
            parabola = -0.5 * length * descent / excess if 0 < excess < math.inf else 0.0
            shorter = length * min(max(parabola, 0.1), 0.5)
            # Stopping short of a zero every time would leave a dying weight in the way for ever.
            length = max(shorter, first_zero) if length > first_zero else shorter
            has_shrunk = True
    return best
