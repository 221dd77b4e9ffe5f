"""Settling what the user left open: by fixed defaults, or by a walk on held-out likelihood."""

import math
from collections.abc import Generator, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

from annealed_engine.features.encoders import share_terms
from annealed_engine.learners.base import Feedback, Problem, Proposal, Proposals
from annealed_engine.learners.climbing import Climber, blend, ladder, round_roughly
from annealed_engine.learners.maxent.options import MAX_PENALTY, Induction, MaxEntOptions

Tried: TypeAlias = Feedback[MaxEntOptions]
Change: TypeAlias = dict[str, Any]
Walk: TypeAlias = Generator[Proposal[MaxEntOptions], Tried, Tried]

_DEFAULT_MAX_CONDITIONS = 3
"""Longer rules catch deeper interactions, but fit noise sooner and are harder to read."""
_DEFAULT_L2 = 1.0
"""Where the search starts: a Gaussian prior of unit variance on each weight."""
_DEFAULT_TEXT_L2 = 1 / 32
"""A text's terms have unit length together, where each number or category has it alone."""
_NUMBERS_PER_L2 = 64
"""Past so many numeric columns the default penalty grows with them, as a row's length does."""
_MANY_NUMBERS = (64, 256)
"""Numeric columns over which the tolerance eases from close to fair."""
_L2_FACTOR, _FINE_L2_FACTOR = 4.0, 2.0
"""Between penalties tried. A larger factor takes fewer fits, but may step over the best."""
_L2_STEPS = 7
"""The most in either direction. A walk ends sooner once its steps stop paying."""
_MAX_OPEN_RULES = 32_768
"""The longest list that is tried unless `max_features` is given."""
_SHORT_LIST = 128
"""Lists double up to this size, and then quadruple, which saves some of the dearest fits."""
_FIRST_RULES = (4, 32)
"""The bounds on the first list's size. It is short, so that a first model comes soon."""
_ROWS_PER_FIRST_RULE = 100
"""Within those bounds, so that a small table does not start out overfitted."""
_WORTHWHILE = 0.004
"""The share of the log loss that a step must save for the walk to go on."""
_EXACT, _CLOSE, _FAIR, ROUGH = 1e-9, 1e-4, 2e-3, 1e-2
"""Tolerances: the first for a given penalty; `_sufficient_tolerance` chooses among the rest."""
LARGE_MODEL = 100_000
"""In weights. A larger model is by default fitted roughly, and then stored at a byte a weight."""
_MANY_WEIGHTS = (10_000, LARGE_MODEL)
"""Weights over which the tolerance eases to rough."""
_BYTES_PER_NAME, _BYTES_PER_COLUMN, _TERMS_SHARE = 10, 150, 0.85
"""Rough sizes in a model file, and the share of `max_bytes` that columns and terms may take."""
_BYTES_PER_RULE, _FINER_SIZES = 30, (1.2, 1.45, 1.7)
"""A rule's rough size in a file, and the factors tried on a list that has no room to double."""
_MAX_ITERATIONS = 2_000
"""A backstop: it is the tolerance that should end a fit."""


def settle(options: MaxEntOptions, problem: Problem) -> MaxEntOptions:
    tolerance = _sufficient_tolerance(problem) if options.is_penalty_open else _EXACT
    induce = options.induce and Induction(
        max_features=options.induce.max_features or _first_size(problem, _MAX_OPEN_RULES) * 2,
        max_conditions=options.induce.max_conditions or _DEFAULT_MAX_CONDITIONS,
    )
    changes: Change = {
        "l2": _default_l2(problem) if options.is_penalty_open else options.l2 or 0.0,
        "l1": options.l1 or 0.0,
        "use_columns": options.has_columns,
        "induce": induce,
        "tolerance": options.tolerance or tolerance,
        "max_iterations": options.max_iterations or _MAX_ITERATIONS,
    }
    if options.has_columns:
        changes["scaling"] = options.scaling or "standard"
        changes["max_terms"] = options.max_terms or _affordable_terms(problem)
    return options.model_copy(update=changes)


def propose(options: MaxEntOptions, problem: Problem) -> Proposals[MaxEntOptions]:
    first = settle(options, problem)
    if options.induce is None:
        climber = Climber(options, (yield Proposal(first)))
        yield from climber.shrink("max_terms", ladder(first.max_terms or 1, 0.6, 1))
        best = climber.best
    else:
        most = options.induce.max_features or _MAX_OPEN_RULES
        size = _first_size(problem, most)
        best = yield Proposal(first.model_copy(update=_sized(first, size)))
        if options.is_penalty_open and options.has_columns:
            best = yield from _walk_penalty(best, problem)
        larger = _doublings(most if _is_exhausted(best) else size, most)
        smaller = _halvings(min(size, best.summary["induced_rules"]))
        ways = ([_sized(first, each) for each in sizes] for sizes in (larger, smaller))
        best = yield from _walk(best, *ways, resizes=True)
        size = best.summary["induced_rules"]
        if problem.max_bytes is not None and 2 * size * _BYTES_PER_RULE > problem.spare_bytes:
            # Twice as many rules may not have fitted, where some more would.
            between = sorted({math.ceil(size * step) for step in _FINER_SIZES} - {size})
            finer = [_sized(first, each) for each in between if each <= most]
            best = yield from _walk(best, finer, resizes=True)
    if options.is_penalty_open:
        best = yield from _walk_penalty(best, problem)
        if options.scaling is None and _numbers(problem) and options.induce is None:
            yield Proposal(best.options.model_copy(update={"scaling": "rank"}))


def _walk_penalty(best: Tried, problem: Problem) -> Walk:
    # With both columns and rules to weigh, the best penalty lies in a narrower valley.
    is_delicate = best.options.induce is not None and best.options.has_columns
    steps = (_FINE_L2_FACTOR if is_delicate else _L2_FACTOR) ** np.arange(1, _L2_STEPS + 1)
    l2 = best.options.l2 or _DEFAULT_L2
    stronger = [{"l2": min(l2 * step, MAX_PENALTY)} for step in steps.tolist()]
    weaker = [{"l2": l2 / step} for step in steps.tolist()]
    may_overfit = best.options.induce is not None or _numbers(problem) >= 2 * _NUMBERS_PER_L2
    ways = (stronger, weaker) if may_overfit else (weaker, stronger)
    return (yield from _walk(best, *ways))


def _walk(origin: Tried, *ways: Iterable[Change], resizes: bool = False) -> Walk:
    """Follow the first way that leads anywhere better."""
    climber = Climber(origin.options, origin, _saving)
    for way in ways:
        steps = climber.follow(
            way,
            _WORTHWHILE,
            keep_above=0,
            patience=2 if resizes else 1,
            is_end=lambda last: resizes and _is_exhausted(last),
        )
        if (yield from steps):
            break
    return climber.best


def _saving(before: Tried, after: Tried) -> float:
    return 1 - after.log_loss / max(before.log_loss, 1e-12)


def _is_exhausted(trial: Tried) -> bool:
    """Whether induction ran out of rules worth adding before it filled the room that it had."""
    return bool(trial.summary["induced_rules"] < trial.options.max_rules)


def _sufficient_tolerance(problem: Problem) -> float:
    """A penalty that was only guessed is not worth meeting to the last digit.

    The more weights, the further the minimum itself lies from the best model for new rows.
    """
    on_few_weights = blend(_numbers(problem), _MANY_NUMBERS, _CLOSE, _FAIR)
    weights = problem.encoding.width * len(problem.classes)
    return round_roughly(blend(weights, _MANY_WEIGHTS, on_few_weights, ROUGH))


def _default_l2(problem: Problem) -> float:
    has_text = any(part.has_unit_length for part in problem.encoding.parts)
    for_numbers = round_roughly(_DEFAULT_L2 * max(_numbers(problem) / _NUMBERS_PER_L2, 1))
    l2 = _DEFAULT_TEXT_L2 if has_text else for_numbers
    mean_weight = 1.0 if problem.weights is None else float(problem.weights.mean(dtype=np.float64))
    return min(l2 * mean_weight, MAX_PENALTY)


def _numbers(problem: Problem) -> int:
    return sum(part.number_count for part in problem.encoding.parts)


def _affordable_terms(problem: Problem) -> int | None:
    """How many terms or categories a column may keep, if `max_bytes` rules out keeping all."""
    if problem.max_bytes is None:
        return None
    term_bytes = len(problem.classes) + 4 + _BYTES_PER_NAME  # Its weights, and its frequency.
    room = int(_TERMS_SHARE * problem.max_bytes) - _BYTES_PER_COLUMN * len(problem.schema.columns)
    return share_terms(problem.schema, problem.values, max(room, 0) // term_bytes)


def _first_size(problem: Problem, most: int) -> int:
    if problem.max_bytes is not None:
        most = min(most, problem.spare_bytes // _BYTES_PER_RULE + 1)
    return min(int(np.clip(len(problem.labels) // _ROWS_PER_FIRST_RULE, *_FIRST_RULES)), most)


def _doublings(size: int, most: int) -> Iterator[int]:
    while size < most:
        size = min((2 if size < _SHORT_LIST else 4) * size, most)
        yield size


def _halvings(size: int) -> Iterator[int]:
    while size := size // 2:
        yield size


def _sized(options: MaxEntOptions, size: int) -> Change:
    return {"induce": (options.induce or Induction()).model_copy(update={"max_features": size})}
