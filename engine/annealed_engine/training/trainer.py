"""Runs a job's fits within its time limit, and offers checkpoints as they go."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from annealed_engine.errors import OutOfTime
from annealed_engine.learners.base import Context, Fit
from annealed_engine.learners.kinds import learner_for
from annealed_engine.selection.candidates import Candidate
from annealed_engine.selection.checkpoint import Checkpoint
from annealed_engine.selection.progress import Span, paced
from annealed_engine.selection.search import MapTrials, Search
from annealed_engine.selection.study import Compression, Study
from annealed_engine.selection.time_limit import FITTING_ENDS
from annealed_engine.selection.trials import Trial, TrialResult, run_trial
from annealed_engine.settings import LearnerOptions

SaveCheckpoint: TypeAlias = Callable[[Callable[[], bytes]], None]


class Trainer:
    """One attempt at a study: its clock, its search over folds, and its fits on every row."""

    def __init__(
        self,
        study: Study,
        context: Context,
        resumed: Checkpoint,
        map_trials: MapTrials | None,
        save: SaveCheckpoint | None,
        count_threads: Callable[[], int] | None,
    ) -> None:
        self.study = study
        self._context = replace(context, seed=study.settings.seed)
        self._resumed = resumed
        self._save = save or (lambda _: None)
        self._count_threads = count_threads or (lambda: context.threads)
        self._limit = replace(study.time_limit, started=study.time_limit.started - resumed.seconds)
        run, known = map_trials or self._run_here, resumed.candidates
        self.search = Search(study, context, run, self._deadline, known, self._offer_checkpoint)
        self.ran_out_of_time = False

    def _deadline(self, share: float) -> float | None:
        return self._limit.deadline(share, self._context.deadline)

    def until(self, share: float) -> Context:
        """A silent context that ends at this share of the time limit."""
        seed, check_cancelled = self._context.seed, self._context.check_cancelled
        return Context(seed, self._count_threads(), self._deadline(share), check_cancelled)

    def forecast(self, options: LearnerOptions, fold: int | None = 0) -> float:
        """The nominal seconds of the first fit of a lane with these options."""
        study, learner = self.study, learner_for(options)
        proposal = next(learner.propose(options, study.problem(options, fold)))
        first = study.portfolio.lanes()[0]
        return learner.forecast(proposal, study.problem(first, fold))

    def too_short(self, fold: int | None = 0) -> OutOfTime:
        """The error for a time limit that left no model."""
        first = self.study.portfolio.lanes()[0]
        return self._limit.too_short(fit_seconds=self.forecast(first, fold))

    def fit_every_row(
        self,
        options: LearnerOptions,
        start: Fit | None,
        span: Span,
        compression: Compression,
        with_costs: bool = True,
    ) -> Fit:
        """A fit with no row held out."""
        report = paced(self._context.report, span)
        save = partial(self._offer_checkpoint, options)
        context = replace(self.until(FITTING_ENDS), report=report, save=save)
        if self._resumed.final_options == options:
            start, self._resumed = self._resumed.final, Checkpoint()
        problem = self.study.problem(options, None, compression)
        if problem.costs is not None and not with_costs:
            problem = replace(problem, costs=None)
        fit = learner_for(options).fit(problem, options, context, start)
        self.ran_out_of_time |= fit.was_cut_short
        return fit

    def refit(self, member: Candidate, span: Span, compression: Compression) -> Fit | None:
        """A candidate's fit on every row; `None` if time allows no whole one.

        Only a whole fit shares the calibration and the metrics of another whole fit.
        """
        if member.was_cut_short:
            return None
        if self.until(FITTING_ENDS).has_time(member.refit_seconds(self.study)):
            with suppress(OutOfTime):
                fit = self.fit_every_row(member.with_length(), member.fits[0], span, compression)
                return None if fit.was_cut_short else fit
        self.ran_out_of_time = True
        return None

    def _run_here(self, trials: Sequence[Trial]) -> list[TrialResult | None]:
        context = replace(self._context, threads=self._count_threads())
        return [run_trial(self.study, trial, context) for trial in trials]

    def _offer_checkpoint(
        self,
        options: LearnerOptions | None = None,
        make_fit: Callable[[], Fit | None] = lambda: None,
    ) -> None:
        seconds, fitted = time.monotonic() - self._limit.started, tuple(self.search.fitted)
        self._save(lambda: Checkpoint(fitted, make_fit(), seconds, options).dump())
