"""Runs lanes in rounds. A round fits one proposal of every lane on every fold, side by side."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias, TypeGuard

from annealed_engine.learners.base import Context, Fit, Proposal
from annealed_engine.options import settled
from annealed_engine.selection.candidates import Candidate, assess
from annealed_engine.selection.checkpoint import Checkpoint, FitKey
from annealed_engine.selection.committee import form_committee
from annealed_engine.selection.lanes import Lane, start_lanes
from annealed_engine.selection.progress import Progress, Span, divide
from annealed_engine.selection.race import Race
from annealed_engine.selection.study import UNCOMPRESSED, Compression, Study
from annealed_engine.selection.time_limit import FITTING_ENDS, SEARCH_ENDS
from annealed_engine.selection.trials import Trial, TrialResult, run_trial, score_fold
from annealed_engine.settings import LearnerOptions

MapTrials: TypeAlias = Callable[[Sequence[Trial]], Sequence[TrialResult | None]]
"""Runs `run_trial` on each trial, anywhere, and gives the results in order."""
SaveCheckpoint: TypeAlias = Callable[[Callable[[], bytes]], None]
_Entry: TypeAlias = tuple[int, Proposal[Any], float]
"""A lane's number, its proposal, and the proposal's forecast seconds."""


class Search:
    """Tries the lanes' proposals until they, the budget or the time run out.

    Its stages take `ends`, the share of the time limit by which they must end.
    """

    def __init__(
        self,
        study: Study,
        context: Context,
        checkpoint: bytes | None,
        map_trials: MapTrials | None,
        save: SaveCheckpoint | None,
        count_threads: Callable[[], int] | None,
    ) -> None:
        """The rounds that `checkpoint` holds are replayed, not fitted again."""
        self.study, self._context, self._save = study, context, save
        self._map_trials = map_trials or self._run_here
        self._count_threads = count_threads or (lambda: context.threads)
        self._resumed = resumed = Checkpoint.load(checkpoint)
        self._limit = replace(study.time_limit, started=study.time_limit.started - resumed.seconds)
        self.progress = Progress(study.max_bytes)
        self.candidates: list[Candidate] = []
        """All that competed, each at the place of its number."""
        self._fitted: list[Candidate] = []
        """All that took trials, in order."""
        self.ran_out_of_time = False

    def race(self, compression: Compression, ends: float) -> list[Candidate]:
        """The candidates of every lane of the portfolio."""
        study, first = self.study, len(self.candidates)
        every = start_lanes(study, compression)
        admit = Race(study, every[0].problem).admit if study.portfolio.spans_kinds else _admit_all
        budgeted = [lane for lane in every if not lane.is_unbudgeted]
        others = [lane for lane in every if lane.is_unbudgeted]
        while lanes := admit(budgeted) + _admit_all(others):
            proposals = [(x.number, settled(x.proposal), x.forecast(x.problem)) for x in lanes]
            trials = self._trials(proposals, compression, ends)
            if not (found := self._round(trials, ends, is_first=len(self.candidates) == first)):
                break
            for lane, candidate in zip(lanes, found, strict=True):
                lane.advance(candidate)
        return self.candidates[first:]

    def try_out(
        self, tried: Sequence[LearnerOptions], compression: Compression, ends: float
    ) -> list[Candidate]:
        """One more round, with a candidate for each of these settled options; none if time ends."""
        proposals = [(lane, Proposal(options), 0.0) for lane, options in enumerate(tried)]
        return self._round(self._trials(proposals, compression, ends), ends, is_first=False)

    def add_committee(self, candidates: Sequence[Candidate]) -> Candidate:
        committee = form_committee(self.study, candidates, len(self.candidates))
        self.candidates.append(committee)
        self._announce(committee)
        return committee

    def complete(self, committee: Candidate, folds: Sequence[int], ends: float) -> Candidate:
        """The committee with its members fitted on these folds, or as many as time allows."""
        study, members = self.study, committee.members
        if any(each.was_cut_short for each in members) or list(folds) == list(study.folds):
            return committee
        if completed := self._replay([each.options for each in members], len(folds)):
            study.use_folds(folds)
            self.progress.for_final_fits()
        elif not (completed := self._fit_more_folds(committee, folds, ends)):
            return committee
        if list(study.folds) == list(folds):
            self._keep(completed)
        return form_committee(study, completed, committee.number)

    def fit_again(
        self, candidate: Candidate, folds: Sequence[int], compression: Compression, ends: float
    ) -> dict[int, dict[Candidate, TrialResult]]:
        """Each member's result on further folds: on those that all of them finish in time."""
        members, deadline = candidate.members, self._shared_deadline(ends)
        # Fold by fold, so that those which finish in time are whole.
        trials = [
            Trial(x.number, x.lane, fold, x.options, compression, deadline, forecast=x.seconds)
            for fold in folds
            for x in members
        ]
        results = iter(self._run(trials, self.progress.for_final_fits()) if trials else ())
        found = {
            fold: {member: result for member in members if _is_whole(result := next(results))}
            for fold in folds
        }
        return {fold: each for fold, each in found.items() if len(each) == len(members)}

    def _fit_more_folds(
        self, committee: Candidate, folds: Sequence[int], ends: float
    ) -> list[Candidate]:
        """The members as candidates on those of `folds` that end in time, which the study takes."""
        study, searched = self.study, self.study.folds
        missing = [fold for fold in folds if fold not in searched]
        fitted = self.fit_again(committee, missing, UNCOMPRESSED, ends)
        self.ran_out_of_time |= len(fitted) < len(missing)
        if not fitted:
            return []
        study.use_folds([fold for fold in folds if fold in fitted or fold in searched])

        def result(member: Candidate, fold: int) -> TrialResult:
            if fold in fitted:
                return fitted[fold][member]
            fit = member.fits[searched.index(fold)]
            return TrialResult(fit, score_fold(study, fit, fold), member.seconds / len(searched))

        trials = {x: Trial(x.number, x.lane, 0, x.options) for x in committee.members}
        return [assess(study, trials[x], [result(x, f) for f in study.folds]) for x in trials]

    def _round(self, trials: list[Trial], ends: float, is_first: bool) -> list[Candidate]:
        """The trials' candidates; none if time ends, though `candidates` keeps any that are fit."""
        self._context.check_cancelled()
        folds, deadline = len(self.study.folds), self._deadline(ends)
        span = self.progress.for_round()
        if not (found := self._replay([each.options for each in trials[::folds]], folds)):
            if deadline is not None and is_first:
                found = self._run_fold_by_fold(trials, span, ends)
            elif deadline is None or time.monotonic() < deadline:
                found = self._assess_round(trials, self._run(trials, span))
            for candidate in found:
                self._announce(candidate)
        self.candidates += found
        is_whole = len(found) * folds == len(trials) and len(self.study.folds) == folds
        if not is_whole or any(each.was_cut_short for each in found):
            self.ran_out_of_time = True
            return []
        self._keep(found)
        return found

    def _trials(
        self, proposals: Sequence[_Entry], compression: Compression, ends: float
    ) -> list[Trial]:
        """A trial on each fold for each proposal, in that order."""
        trials, deadline = [], self._shared_deadline(ends)
        for number, (lane, proposal, forecast) in enumerate(proposals, start=len(self.candidates)):
            before = proposal.after and self.candidates[proposal.after.number]
            for place, fold in enumerate(self.study.folds):
                trial = Trial(number, lane, fold, proposal.options, compression, deadline)
                start = before.fits[place] if before else None
                trials.append(replace(trial, start=start, forecast=forecast))
        return trials

    def _run_fold_by_fold(self, trials: list[Trial], span: Span, ends: float) -> list[Candidate]:
        """A first round under a time limit: cheap lanes go first, and late folds are given up."""
        study, first, folds = self.study, trials[0].lane, len(self.study.folds)
        # A first fold may take a refit's time too, but a teacher's must leave its students some.
        later = self._shared_deadline(ends + FITTING_ENDS - SEARCH_ENDS)
        trials[::folds] = [replace(each, deadline=later) for each in trials[::folds]]
        # There must be a model, so the first lane's may take all the time that there is.
        trials[0] = replace(trials[0], deadline=self._shared_deadline(FITTING_ENDS))
        order = sorted(trials, key=lambda x: (x.fold, x.lane != first, x.forecast))
        # Without forecasts, other workers take them in this order too.
        results = self._run([replace(each, forecast=0.0) for each in order], span)
        result_of = dict(zip(order, results, strict=True))
        if unfinished := [x.fold for x, got in result_of.items() if not _is_whole(got)]:
            study.use_folds(study.folds[: max(study.folds.index(unfinished[0]), 1)])
        kept = [each for each in trials if each.fold in study.folds]
        return self._assess_round(kept, [result_of[each] for each in kept])

    def _assess_round(
        self, trials: list[Trial], results: Sequence[TrialResult | None]
    ) -> list[Candidate]:
        """The round's candidates, less those that time left unfit to be judged."""
        study, folds = self.study, len(self.study.folds)
        found: list[Candidate] = []
        for first in range(0, len(trials), folds):
            finished = [each for each in results[first : first + folds] if each is not None]
            is_cut_short = any(each.fit.was_cut_short for each in finished)
            # Folds that stopped at different points describe no one model.
            if len(finished) == folds and (folds == 1 or not is_cut_short):
                self._context.check_cancelled()
                trial = replace(trials[first], candidate=trials[0].candidate + len(found))
                candidate = assess(study, trial, finished)
                if not is_cut_short or study.evaluator.beats_baseline(candidate.losses):
                    found.append(candidate)
        return found

    def _run(self, trials: list[Trial], span: Span) -> Sequence[TrialResult | None]:
        spans = zip(trials, divide(span, [each.forecast or 1 for each in trials]), strict=True)
        return self._map_trials(
            [replace(x, span=own, compression=x.compression.on_fold(x.fold)) for x, own in spans]
        )

    def _run_here(self, trials: Sequence[Trial]) -> list[TrialResult | None]:
        context = replace(self._context, threads=self._count_threads())
        return [run_trial(self.study, trial, context) for trial in trials]

    def _deadline(self, ends: float) -> float | None:
        return self._limit.deadline(ends, self._context.deadline)

    def _shared_deadline(self, ends: float) -> float | None:
        """On the clock of `time.time`, as a trial has it."""
        deadline = self._deadline(ends)
        return deadline and deadline - time.monotonic() + time.time()

    def _replay(self, proposed: list[LearnerOptions], folds: int) -> list[Candidate]:
        """The interrupted search's next candidates, if they are these on so many folds."""
        found = list(self._resumed.candidates[len(self._fitted) :][: len(proposed)])
        if [(each.options, len(each.fits)) for each in found] == [(x, folds) for x in proposed]:
            return found
        self._resumed = replace(self._resumed, candidates=())
        return []

    def _keep(self, found: list[Candidate]) -> None:
        self._fitted += found
        self._offer_checkpoint(None, lambda: None)

    def _offer_checkpoint(self, key: FitKey | None, make: Callable[[], Fit | None]) -> None:
        """`make` gives the fit on every row that is under way, if one is, and `key` names it."""
        seconds, fitted = time.monotonic() - self._limit.started, tuple(self._fitted)
        if self._save is not None:
            self._save(lambda: Checkpoint(fitted, make(), seconds, key).dump())

    def _announce(self, candidate: Candidate) -> None:
        step = {"phase": "candidate", "progress": self.progress.done}
        self._context.report(step | {"optimize": self.study.criterion.name} | candidate.describe())


def _is_whole(result: TrialResult | None) -> TypeGuard[TrialResult]:
    return result is not None and not result.fit.was_cut_short


def _admit_all(lanes: list[Lane]) -> list[Lane]:
    return [lane for lane in lanes if lane.proposal is not None]
