"""One fit: the user's rules, then induced ones, then the weights of all of them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from annealed_engine.errors import Notice
from annealed_engine.features.conditions import Rule, describe
from annealed_engine.features.encoding import Encoding
from annealed_engine.features.rare_rules import find_rare_rules
from annealed_engine.features.rules import Rules, SeenCategories
from annealed_engine.learners.base import Context, Fit, Problem, Step, StopReason
from annealed_engine.learners.maxent.audit import audit
from annealed_engine.learners.maxent.design import rows_held, with_rules
from annealed_engine.learners.maxent.indicators import read_indicators
from annealed_engine.learners.maxent.induction.rounds import Inducer
from annealed_engine.learners.maxent.likelihood import Prior, every_class
from annealed_engine.learners.maxent.options import Induction, MaxEntOptions
from annealed_engine.learners.maxent.path import LARGE_MODEL, ROUGH
from annealed_engine.learners.maxent.sample import Sample
from annealed_engine.learners.maxent.solver import Effort, solve
from annealed_engine.numerics.arrays import Floats, Indices
from annealed_engine.numerics.blocks import MapBlocks
from annealed_engine.numerics.precision import byte_precision
from annealed_engine.options import settled
from annealed_engine.structures.linear import Linear

_MAX_INDUCTION_ROWS, _MAX_INDUCTION_VALUES = 200_000, 20_000_000
"""Rules are sought on a sample within both limits. That bounds time, but may miss the rarest."""
_TRACED_ITERATIONS = 16
"""So many are all traced, and later ones ever more seldom, so that a long fit's trace is short."""
_TRACED_RULES = 64
"""Named in one step: all that a round can add, but not the thousands of crosses."""


class Fitting:
    """One maximum-entropy fit in progress, with its trace."""

    def __init__(
        self,
        problem: Problem,
        options: MaxEntOptions,
        context: Context,
        map_blocks: MapBlocks,
        start: Fit | None,
    ) -> None:
        self._problem, self._options, self._context, self._start = problem, options, context, start
        self._class_count = len(problem.classes)
        self._given, features = read_indicators(options.indicators, problem.schema, problem.classes)
        self._prior = Prior(options.l2 or 0.0, options.l1 or 0.0, options.intercept)
        if problem.monotone:
            signs = problem.encoding.signs(problem.monotone)
            monotone = replace(self._prior, signs=signs, directions=problem.monotone)
            self._prior = monotone.widened(self._given)
        if self._given and (self._class_count == 2 or not features.all()):
            columns = every_class(problem.encoding.width, self._class_count)
            self._prior = replace(self._prior, features=np.vstack([columns, features]))
        self._effort = Effort(keep_going=context.has_time, map_blocks=map_blocks, seed=context.seed)
        self._trace = list(start.trace) if start else []
        self._state = dict(start.state) if start else {}

    def run(self) -> Fit:
        problem, options = self._problem, self._options
        induced = self._inherited_rules()
        table = self._inherited_table(induced)
        given_rows = rows_held(self._given, problem.values)
        matrix = with_rules(problem.matrix, given_rows, problem.allocate)
        targets = None if problem.targets is None else np.ascontiguousarray(problem.targets.T)
        fixed = Sample(matrix, problem.labels, self._class_count, problem.weights, targets)
        is_cut_short = False
        if options.induce is not None:
            # Rules that were chosen for this size, on these very rows, need no second look.
            purpose = [options.induce.max_features, len(problem.real.labels)]
            if self._state.get("induced_for") != purpose:
                self._state["induced_for"] = None
                induced, table = self._induce(options.induce, fixed, induced, table)
                is_cut_short = not self._context.has_time()
                self._state["induced_for"] = None if is_cut_short else purpose

        matrix = with_rules(matrix, rows_held(induced, problem.values), problem.allocate)
        sample, prior = replace(fixed, matrix=matrix), self._prior.widened(induced)
        effort = replace(
            self._effort,
            tolerance=settled(options.tolerance),
            max_iterations=settled(options.max_iterations),
            on_step=partial(self._on_step, induced),
        )
        solution = solve(sample, prior, effort, table)
        if solution.table.size > LARGE_MODEL and effort.tolerance >= ROUGH:
            # Rounding to bytes moves the objective far less than such a tolerance lets it lie.
            solution.table[:-1] = byte_precision(solution.table[:-1])
        if (real := problem.real) is not problem:
            rows = matrix[: len(real.labels)]
            sample = Sample(rows, real.labels, self._class_count, real.weights)
        ledger, summary = audit(sample, prior, solution.table, problem.max_bytes)
        reason = "time_limit" if is_cut_short else solution.stop_reason
        linear = replace(_linear(solution.table, self._class_count), ledger=ledger)
        summary |= {
            "intercepts": dict(zip(problem.classes, linear.bias.tolist(), strict=True)),
            "induced_rules": len(induced),
            "iterations": solution.iterations,
            "stop_reason": reason,
        }
        notices = _notices(reason, solution.iterations, self._given, given_rows)
        encoding, trace = self._encoding(induced), tuple(self._trace)
        return Fit(encoding, linear, reason, trace, self._state, summary, notices)

    def _inherited_rules(self) -> list[Rule]:
        if self._start is None or self._options.induce is None:
            return []
        rules = [rule for part in self._start.encoding.parts for rule in part.conjunctions]
        return rules[len(self._given) :]

    def _inherited_table(self, induced: Sequence[Rule]) -> Floats | None:
        if self._start is None:
            return None
        linear = cast(Linear, self._start.structure)
        weighed = self._prior.weighed_classes(self._class_count)
        if linear.weights.shape[1] != weighed:
            return None
        positions = self._encoding(induced).positions_in(self._start.encoding)
        table = np.zeros((len(positions) + 1, weighed), np.float32)
        table[:-1][positions >= 0] = linear.weights[positions[positions >= 0]]
        table[-1] = linear.bias[-weighed:]
        return table

    def _induce(
        self, induce: Induction, fixed: Sample, rules: list[Rule], table: Floats | None
    ) -> tuple[list[Rule], Floats]:
        schema, values, prior = self._problem.schema, self._problem.values, self._prior
        affordable = min(_MAX_INDUCTION_ROWS, _MAX_INDUCTION_VALUES // max(len(schema.columns), 1))
        if (share := affordable / len(fixed)) < 1:
            rows, fixed = fixed.thin(share, np.random.default_rng(self._context.seed))
            values, prior = values.take(rows), prior.scaled(share)
        if crosses := self._state.pop("crosses", 0):
            # They were chosen together against the rest of the model, and are so chosen afresh.
            rules = rules[:-crosses]
            table = None if table is None else np.delete(table, np.s_[-1 - crosses : -1], axis=0)
        size, max_conditions = settled(induce.max_features), settled(induce.max_conditions)
        inducer = Inducer(schema, values, fixed, prior, self._effort, max_conditions, rules, table)
        for added, removed in inducer.run(size):
            self._record_round(inducer, added, removed)
            self._context.save(lambda: self._paused(inducer.rules, inducer.table))

        # Rules alone are meant to be read, so only a model with columns takes rules in bulk.
        room = size - len(inducer.rules) if self._options.has_columns else 0
        if room and self._context.has_time() and (added := inducer.cross(room)):
            self._state["crosses"] = len(added)
            self._record_round(inducer, added, ())
        return inducer.rules, inducer.table

    def _record_round(self, after: Inducer, added: Sequence[Rule], removed: Sequence[Rule]) -> None:
        self._state["rounds"] = self._state.get("rounds", 0) + 1
        self._record(
            {
                "phase": "induce",
                "round": self._state["rounds"],
                "rules": len(after.rules),
                "log_loss": after.log_loss,
                "added": list(map(describe, added[:_TRACED_RULES])),
                "removed": list(map(describe, removed[:_TRACED_RULES])),
            }
        )

    def _on_step(
        self, induced: Sequence[Rule], iteration: int, value: float, table: Callable[[], Floats]
    ) -> None:
        if iteration % 2 ** (iteration // _TRACED_ITERATIONS).bit_length() == 0:
            self._record(
                {"phase": "fit", "iteration": iteration, "objective": value, "l2": self._prior.l2}
            )
        self._context.save(lambda: self._paused(induced, table()))

    def _record(self, step: Step) -> None:
        self._trace.append(step)
        self._context.report(step)

    def _encoding(self, induced: Sequence[Rule]) -> Encoding:
        problem, rules = self._problem.real, (*self._given, *induced)
        if not rules:
            return problem.encoding
        tested = (each for rule in rules for each in rule if each.source == "categorical")
        unwatched = () if self._options.has_columns else sorted({each.column for each in tested})
        seen = tuple(SeenCategories.among(name, problem.values.strings[name]) for name in unwatched)
        return problem.encoding.with_part(
            Rules(rules, seen, rare=find_rare_rules(rules, problem.values))
        )

    def _paused(self, induced: Sequence[Rule], table: Floats) -> Fit:
        linear = _linear(table, self._class_count)
        return Fit(self._encoding(induced), linear, "paused", tuple(self._trace), dict(self._state))


def _linear(table: Floats, class_count: int) -> Linear:
    return Linear(table[:-1], np.pad(table[-1], (class_count - table.shape[1], 0)))


def _notices(
    reason: StopReason, iterations: int, given: Sequence[Rule], rows: Sequence[Indices]
) -> tuple[Notice, ...]:
    notices = [
        Notice("idle_indicator", f"No training row meets the indicator '{describe(rule)}'.")
        for rule, held in zip(given, rows, strict=True)
        if not len(held)
    ]
    if reason == "iteration_limit":
        detail = (
            f"The fit stopped at its limit of {iterations:,} iterations, before it had converged. "
            "Raise max_iterations, or l2."
        )
        notices.append(Notice("iteration_limit", detail))
    return tuple(notices)
