"""One attempt at a job: its stages, its clock and its checkpoints."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from annealed_engine.errors import OutOfTime
from annealed_engine.learners.base import Context, Fit, Step
from annealed_engine.learners.kinds import LEARNERS
from annealed_engine.selection.assembly import Weighted, assemble
from annealed_engine.selection.candidates import Candidate, conclude
from annealed_engine.selection.checkpoint import Checkpoint
from annealed_engine.selection.comparison import choose
from annealed_engine.selection.race import budget_of
from annealed_engine.selection.rounding import WIDTHS, round_fit, rounded_scores
from annealed_engine.selection.search import SEARCH_SHARE, MapTrials, Search
from annealed_engine.selection.study import OPEN, SMALLEST, Brief, Study
from annealed_engine.selection.time_limit import FITTING_ENDS, FOLDS_END, SEARCH_ENDS, TEACHER_ENDS
from annealed_engine.selection.trials import Trial, TrialResult, run_trial
from annealed_engine.settings import CommitteeOptions, LearnerOptions
from annealed_engine.training import report
from annealed_engine.training.finalists import (
    Finalist,
    add_up_folds,
    fits_own_rows,
    validate_winner,
)

SaveCheckpoint: TypeAlias = Callable[[Callable[[], bytes]], None]

_FEWEST_ROWS_TO_POOL = 200
"""With nothing held out, fewer rows are safer with a linear model."""
_ROWS_TO_DISTIL = range(500, 100_001)
"""On fewer rows a committee knows no more than its student, and on more it takes too long."""


class Trainer:
    """Takes a study through its search to models that are ready to deliver."""

    def __init__(
        self,
        study: Study,
        context: Context,
        resumed: Checkpoint,
        map_trials: MapTrials | None,
        save: SaveCheckpoint | None,
        count_threads: Callable[[], int] | None,
    ) -> None:
        self._study = study
        self._context = replace(context, seed=study.settings.seed)
        self._paused = resumed.final
        self._save = save or (lambda _: None)
        self._count_threads = count_threads or (lambda: context.threads)
        self._limit = replace(study.time_limit, started=study.time_limit.started - resumed.seconds)
        self.search = Search(
            study, context, map_trials or self._run_here, resumed.candidates, self._offer_checkpoint
        )
        self._final_steps = 0
        self._teacher: tuple[Candidate, Sequence[int]] | None = None
        """A teacher, and the folds that it was fitted on."""
        self._first_folds = study.folds
        self.ran_out_of_time = False

    def until(self, share: float) -> Context:
        """A silent context that ends at this share of the time limit."""
        return Context(
            self._context.seed,
            self._count_threads(),
            self._deadline(share),
            self._context.check_cancelled,
        )

    def finalists(self) -> Iterator[Finalist]:
        """Models, best first. One may outgrow `max_bytes`, so the caller may ask for more."""
        study, limit = self._study, self._study.max_bytes
        if not study.folds:
            yield from self._unvalidated()
        elif study.portfolio.must_distil or (
            study.portfolio.may_distil and len(study.examples) in _ROWS_TO_DISTIL
        ):
            yield from self._distil()
        elif limit is None:
            yield from self._deliver(self._open_field(SEARCH_ENDS), OPEN, FOLDS_END)
        else:
            searched, final = study.folds, Brief(limit)
            briefs = dict.fromkeys(searched, final)
            if study.portfolio.has_core and self._has_time_for_a_teacher():
                field = self._open_field(TEACHER_ENDS)
                searched, best = study.folds, choose(field, by_size=False)
                yield (teacher := next(self._deliver([best], OPEN, TEACHER_ENDS, field)))
                final = Brief(limit, teacher.assemble(study))
                self._teacher = teacher.candidate or best, study.folds
                briefs = self._taught_by(best, searched)
                study.use_folds(searched)
            field = self._race(briefs, SEARCH_ENDS)
            yield from self._deliver(
                [each for each in field if each.bytes <= limit], final, FOLDS_END
            )

    def validate_on_spare_folds(self, model: Finalist) -> Finalist:
        """The latest finalist, with predictions for the rows that its search never held out.

        The fits are made for that alone, so the model stays as it is.
        """
        study, winner, tuning = self._study, model.candidate, model.tuning
        if not (winner and tuning and model.validation) or winner.was_cut_short:
            return model
        deadline = self._deadline(FOLDS_END)
        briefs = dict.fromkeys(study.spare_folds, Brief(model.brief.max_bytes))
        if winner.is_taught:
            briefs = self._taught_on(study.spare_folds, deadline)
        if not (fitted := self.search.fit_again(winner, briefs, deadline)):
            return model
        scores = [
            sum(w * rounded_scores(study, each, fold, winner.bits) for each, w in members)
            for fold, members in fitted.items()
        ]
        decisions, probabilities = conclude(
            study, winner.options.kind, tuning, np.concatenate(scores)
        )
        known = model.validation.predictions
        validation = report.on_held_out(
            study,
            [*study.folds, *fitted],
            np.concatenate([known.decisions, decisions]),
            np.concatenate([known.probabilities, probabilities]),
        )
        return replace(model, validation=validation)

    def _taught_on(self, folds: Sequence[int], deadline: float | None) -> dict[int, Brief]:
        """As `_taught_by`, for folds on which the teacher may be yet to be fitted."""
        assert self._teacher is not None, "a student had a teacher"
        study, (teacher, known) = self._study, self._teacher
        briefs = self._taught_by(teacher, known)
        lacking = {fold: OPEN for fold in folds if fold not in briefs}
        for fold, members in self.search.fit_again(teacher, lacking, deadline).items():
            parts = [(each.fit, weight) for each, weight in members]
            classifier = assemble(study, parts, teacher.options, teacher.tuning)
            briefs[fold] = Brief(study.max_bytes, classifier)
        return {fold: briefs[fold] for fold in folds if fold in briefs}

    def smallest(self) -> Iterator[Finalist]:
        """The smallest model of each lane, best first. They owe nothing to the job's own limit."""
        study = self._study
        study.use_folds(folds := self._first_folds)
        lanes = study.portfolio.lanes(study.classes, is_small=True)
        if not folds:
            models = (self._fit_unvalidated([each], SMALLEST, False) for each in lanes)
            yield from (each.rounded(WIDTHS[0]) for each in models)
            return
        firsts = [
            next(LEARNERS[each.kind].propose(each, study.problem(each, folds[0], SMALLEST))).options
            for each in lanes
        ]
        if not (field := self.search.try_out(firsts, dict.fromkeys(folds, SMALLEST), None)):
            raise self._too_short(fold=0)
        yield from self._deliver(field, SMALLEST, FOLDS_END)

    def _distil(self) -> Iterator[Finalist]:
        """Search as usual; then a committee teaches a model like the best, to join the field."""
        study, is_required = self._study, self._study.portfolio.must_distil
        field, brief = self._open_field(TEACHER_ENDS if is_required else SEARCH_ENDS), OPEN
        pair = None
        try:
            if is_required or (not self.search.ran_out_of_time and self._has_time_for_a_teacher()):
                pair = self._teach(choose(field, by_size=False).options)
        except OutOfTime:
            self.ran_out_of_time = True
        if pair is not None:
            committee, student = pair
            field = [student] if is_required else [*field, student]
            if choose(field, by_size=False) is student:
                teacher = next(self._deliver([committee], OPEN, FOLDS_END))
                brief = Brief(teacher=teacher.assemble(study))
        yield from self._deliver(field, brief, FOLDS_END)

    def _teach(self, best: LearnerOptions) -> tuple[Candidate, Candidate] | None:
        """A committee and its student, both fitted on every fold, unless time ends first."""
        study, folds, deadline = self._study, self._study.folds, self._deadline(SEARCH_ENDS)
        asked = [
            LEARNERS[each.kind].settle(each, study.problem(each, folds[0]))
            for each in study.portfolio.default_members(study.classes)
        ]
        if not (members := self.search.try_out(asked, dict.fromkeys(folds, OPEN), deadline)):
            return None
        committee, student = self.search.pool(members), self._as_student(best, folds[0])
        self._teacher = committee, folds
        taught = self.search.try_out([student], self._taught_by(committee, folds), deadline)
        return (committee, taught[0]) if taught else None

    def _as_student(self, best: LearnerOptions, fold: int | None) -> LearnerOptions:
        asked, problem = self._study.settings.algorithm, self._study.problem(best, fold)
        student: LearnerOptions = LEARNERS[best.kind].as_student(asked, best, problem)
        return student

    def _taught_by(self, teacher: Candidate, folds: Sequence[int]) -> dict[int, Brief]:
        """A fold's student learns from that fold's teacher, who never saw its held-out rows."""
        study = self._study
        return {
            fold: Brief(study.max_bytes, teacher.assemble(study, place))
            for place, fold in enumerate(folds)
        }

    def _race(self, briefs: dict[int, Brief], ends: float) -> list[Candidate]:
        field = self.search.race(briefs, self._deadline(ends), self._deadline(FITTING_ENDS))
        if not field:
            raise self._too_short(fold=0)
        return field

    def _open_field(self, ends: float) -> list[Candidate]:
        """The candidates of a search with no limit on size, and any committee of them."""
        study = self._study
        field = self._race(dict.fromkeys(study.folds, OPEN), ends)
        if not study.portfolio.may_pool:
            return field
        committee = self.search.pool(field)
        if study.portfolio.must_pool:
            return [committee]
        if len(committee.members) > 1 or any(map(study.adds_up, committee.options.models())):
            return [*field, committee]
        self.search.candidates.pop()
        return field

    def _deliver(
        self,
        field: list[Candidate],
        brief: Brief,
        folds_end: float,
        rivals: Sequence[Candidate] = (),
    ) -> Iterator[Finalist]:
        study, remaining = self._study, list(field)
        while remaining:
            winner = choose(remaining, by_size=study.portfolio.prefers_small)
            judged = list(rivals or remaining)
            remaining.remove(winner)
            if winner.options.is_pool:
                if any(map(study.adds_up, winner.options.models())):
                    folds = self._affordable_folds(winner)
                    winner = self.search.complete(winner, folds, self._deadline(folds_end))
                judged = [winner]
            validated = replace(validate_winner(study, winner, judged), brief=brief)
            if study.second is None:
                yield self._on_every_row(validated, winner, brief)
            yield validated

    def _on_every_row(self, validated: Finalist, winner: Candidate, brief: Brief) -> Finalist:
        """Each member with its folds added up, or fitted again, or else as it was validated."""
        study = self._study
        parts: list[Weighted] = []
        has_every_row = True
        for member, (fit, weight) in zip(winner.members, validated.parts, strict=True):
            if winner.options.is_pool and study.adds_up(member.options):
                parts.append(add_up_folds(study, member, weight))
                has_every_row &= len(study.folds) > 1 or list(study.folds) == list(study.plan.final)
                continue
            refit = None
            # Only a whole fit shares the calibration and the metrics of another whole fit.
            if not member.was_cut_short:
                try:
                    refit = self._fit_every_row(member.with_length(), fit, SEARCH_SHARE, brief)
                except OutOfTime:
                    self.ran_out_of_time = True
            is_whole = refit is not None and not refit.was_cut_short
            parts.append((round_fit(refit, member.bits) if refit and is_whole else fit, weight))
            has_every_row &= is_whole
        return replace(validated, parts=parts, has_every_row=has_every_row)

    def _affordable_folds(self, committee: Candidate) -> Sequence[int]:
        """The final folds; fewer on a table so wide that all would take the budget twice over."""
        study = self._study
        if study.settings.time_limit_s is not None:
            return study.plan.final
        seconds = sum(map(self._forecast, committee.options.models()))
        return study.plan.final[: max(int(2 * budget_of(study) / seconds), len(study.folds))]

    def _has_time_for_a_teacher(self) -> bool:
        study, limit = self._study, self._study.settings.time_limit_s
        core = filter(study.portfolio.is_core, study.portfolio.default_members(study.classes))
        return (
            limit is None
            or len(study.folds) * sum(map(self._forecast, core)) < TEACHER_ENDS * limit
        )

    def _unvalidated(self) -> Iterator[Finalist]:
        study, portfolio = self._study, self._study.portfolio
        brief = Brief(study.max_bytes)
        lanes = portfolio.lanes(study.classes, is_small=study.max_bytes is not None)
        pools = portfolio.must_pool or (
            portfolio.has_core
            and len(study.examples) >= _FEWEST_ROWS_TO_POOL
            and not study.max_bytes
        )
        if pools:
            asked = study.settings.algorithm.models() or portfolio.default_members(study.classes)
            yield self._fit_unvalidated(asked, brief, True)
        if portfolio.must_distil:
            teacher = self._fit_unvalidated(portfolio.default_members(study.classes), OPEN, True)
            usual = LEARNERS[lanes[0].kind].settle(lanes[0], study.problem(lanes[0]))
            lanes, brief = [self._as_student(usual, None)], Brief(teacher=teacher.assemble(study))
        for options in lanes:
            model = self._fit_unvalidated([options], brief, False)
            # With no rows to show what rounding loses, it goes only as far as the limit needs.
            yield from [model, *map(model.rounded, WIDTHS[::-1] if study.max_bytes else ())]

    def _fit_unvalidated(
        self, field: Sequence[LearnerOptions], brief: Brief, is_pool: bool
    ) -> Finalist:
        study = self._study
        members = [LEARNERS[x.kind].settle(x, study.problem(x, None, brief)) for x in field]
        # With no calibration to align its members, a committee leaves costs to its decision.
        fits = [self._fit_every_row(x, None, 0.0, brief, not is_pool) for x in members]
        options = CommitteeOptions(members=tuple(members)) if is_pool else members[0]
        model = Finalist([(fit, 1 / len(fits)) for fit in fits], options)
        if any(fit.was_cut_short for fit in fits) and not fits_own_rows(study, model):
            raise self._too_short(fold=None)
        return model

    def _deadline(self, share: float) -> float | None:
        return self._limit.deadline(share, self._context.deadline)

    def _run_here(self, trials: Sequence[Trial]) -> list[TrialResult | None]:
        context = replace(self._context, threads=self._count_threads())
        return [run_trial(self._study, trial, context) for trial in trials]

    def _forecast(self, options: LearnerOptions, fold: int | None = 0) -> float:
        """For the first fit of a lane with these options."""
        study, learner = self._study, LEARNERS[options.kind]
        proposal = next(learner.propose(options, study.problem(options, fold)))
        first = study.portfolio.lanes(study.classes)[0]
        return learner.forecast(proposal, study.problem(first, fold))

    def _too_short(self, fold: int | None) -> OutOfTime:
        first = self._study.portfolio.lanes(self._study.classes)[0]
        return self._limit.too_short(fit_seconds=self._forecast(first, fold))

    def _fit_every_row(
        self,
        options: LearnerOptions,
        start: Fit | None,
        progress: float,
        brief: Brief,
        with_costs: bool = True,
    ) -> Fit:
        def relay(step: Step) -> None:
            self._final_steps += 1
            done = progress + (0.98 - progress) * self._final_steps / (self._final_steps + 10)
            self._context.report(step | {"progress": done})

        context = replace(self.until(FITTING_ENDS), report=relay, save=self._offer_checkpoint)
        if self._paused is not None and self._paused.structure.kind == options.kind:
            start, self._paused = self._paused, None
        problem = self._study.problem(options, None, brief)
        if problem.costs is not None and not with_costs:
            problem = replace(problem, costs=None)
        fit = LEARNERS[options.kind].fit(problem, options, context, start)
        self.ran_out_of_time |= fit.was_cut_short
        return fit

    def _offer_checkpoint(self, make_fit: Callable[[], Fit | None] = lambda: None) -> None:
        seconds, fitted = time.monotonic() - self._limit.started, tuple(self.search.fitted)
        self._save(lambda: Checkpoint(fitted, make_fit(), seconds).dump())
