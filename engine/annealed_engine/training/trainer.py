"""A job's fits on every row, which follow its search on the same clock and checkpoints."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from annealed_engine.errors import OutOfTime
from annealed_engine.learners.base import Context, Fit
from annealed_engine.learners.kinds import fit_model, learner_for
from annealed_engine.selection.candidates import Candidate
from annealed_engine.selection.progress import Span, paced
from annealed_engine.selection.search import Search
from annealed_engine.selection.study import Compression
from annealed_engine.selection.time_limit import FITTING_ENDS
from annealed_engine.settings import LearnerOptions


class Trainer(Search):
    """One attempt at a study: its search over folds, and its fits on every row."""

    def until(self, share: float) -> Context:
        """A silent context that ends at this share of the time limit."""
        seed, check_cancelled = self.study.settings.seed, self._context.check_cancelled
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
        key = options, compression.max_bytes, compression.teaches(options)
        save = partial(self._offer_checkpoint, key)
        context = replace(self.until(FITTING_ENDS), report=report, save=save)
        if self._resumed.final_key == key:
            start, self._resumed = self._resumed.final, replace(self._resumed, final_key=None)
        problem = self.study.problem(options, None, compression)
        if problem.costs is not None and not with_costs:
            problem = replace(problem, costs=None)
        fit = fit_model(problem, options, context, start)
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
