"""What a trial should cost, in nominal seconds of one core.

`auto` budgets by this forecast and never by the clock, so that a busy machine gives the same
model as an idle one. The constants are rough fits to measured times.
"""

import math
from typing import Any

from annealed_engine.learners.base import Problem, Proposal
from annealed_engine.learners.maxent.options import MaxEntOptions

_SMALL_TABLE_ROWS, _SMALL_TABLE_SECONDS = 1_000, 7.0
_BUDGET_GROWTH = 0.65
_MINIBATCH_ROWS = 12_000
"""Beyond this, annealing makes fewer passes the more rows there are."""


def default_budget(rows: int) -> float:
    return float(_SMALL_TABLE_SECONDS * max(rows / _SMALL_TABLE_ROWS, 1) ** _BUDGET_GROWTH)


def forecast(proposal: Proposal[Any], problem: Problem) -> float:
    """For one fold. `problem` has the encoded columns, whether or not the proposal uses them."""
    options = proposal.options
    before = proposal.after.options if proposal.after else None
    encoding, rows = problem.encoding, len(problem.labels)
    fill = sum(part.fill for part in encoding.parts)
    # A stored entry of a sparse matrix costs what several dense ones do.
    row_cost = encoding.width if encoding.is_dense else 8 * fill
    outputs = len(problem.classes) if len(problem.classes) > 2 else 1
    if isinstance(options, MaxEntOptions):
        columns = options.has_columns * (encoding.width * 2e-6 + rows * row_cost * 2e-9)
        seconds = 0.01 + outputs * (columns + rows * 1e-7)
        new_rules = max(_rules(options) - _rules(before), 0)
        candidates = min(encoding.width, 100) * 2e-5
        per_rule = 0.004 + rows * fill * 3e-8 + outputs * (rows * 6e-8 + candidates)
        return seconds + new_rules * per_rule
    units = _units(options)
    visited = min(rows, math.sqrt(rows * _MINIBATCH_ROWS))
    per_score = (0.7e-6 + row_cost * 3e-9) * (0.5 if options.kind == "mlp" else 1)
    seconds = 0.03 + units * (encoding.width * 4e-6 + visited * per_score)
    if getattr(options, "growth", False):
        return 4 * seconds
    return 0.6 * seconds if before and _units(before) == units else seconds


def _units(options: Any) -> int:
    return int(options.prototypes if options.kind == "prototype" else options.units)


def _rules(options: MaxEntOptions | None) -> int:
    return (options and options.induce and options.induce.max_features) or 0
