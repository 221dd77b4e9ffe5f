"""Runs lanes in rounds. A round fits one proposal of every lane on every fold, side by side."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias, TypeGuard

from annealed_engine.learners.base import Context, Proposal
from annealed_engine.options import settled
from annealed_engine.selection.candidates import Candidate, assess
from annealed_engine.selection.committee import form_committee
from annealed_engine.selection.lanes import Lane
from annealed_engine.selection.race import Race
from annealed_engine.selection.study import UNCOMPRESSED, Compression, Study
from annealed_engine.selection.trials import Trial, TrialResult, score_fold
from annealed_engine.settings import LearnerOptions

MapTrials: TypeAlias = Callable[[Sequence[Trial]], Sequence[TrialResult | None]]
"""Runs `run_trial` on each trial, anywhere, and gives the results in order."""

SEARCH_SHARE = 0.85
"""Of the progress reported."""
_TYPICAL_ROUNDS = 7
"""It only paces the progress reported, since the number of rounds is not known beforehand."""


class Search:
    """Tries the lanes' proposals until they, the budget or the time run out."""

    def __init__(
        self,
        study: Study,
        context: Context,
        map_trials: MapTrials,
        known: Sequence[Candidate],
        save: Callable[[], None],
    ) -> None:
        """`known` are the `fitted` of an interrupted search, which are replayed, not refitted."""
        self._study, self._context, self._map_trials = study, context, map_trials
        self._known, self._save = known, save
        self._rounds = 0
        self.candidates: list[Candidate] = []
        """All that competed, each at the place of its number."""
        self.fitted: list[Candidate] = []
        """All that took trials, in order."""
        self.ran_out_of_time = False

    def race(
        self,
        compressions: Mapping[int, Compression],
        deadline: float | None,
        first_fold_deadline: float | None,
        last_deadline: float | None,
    ) -> list[Candidate]:
        """The candidates of every lane, under a compression for each of the study's folds.

        The first round's first fold may run past `deadline`. Since there must be a model, the
        first lane's may run until `last_deadline`.
        """
        study, first, compression = (
            self._study,
            len(self.candidates),
            compressions[self._study.folds[0]],
        )
        starts = study.portfolio.lanes(study.classes, is_small=compression.max_bytes is not None)
        everyone = [
            Lane(study, number, options, compression) for number, options in enumerate(starts)
        ]
        admit = (
            Race(study, everyone[0].problem).admit if study.portfolio.spans_kinds else _admit_all
        )
        budgeted = [lane for lane in everyone if not lane.is_unbudgeted]
        others = [lane for lane in everyone if lane.is_unbudgeted]
        while lanes := admit(budgeted) + _admit_all(others):
            proposals = [(lane.number, settled(lane.proposal), lane.forecast) for lane in lanes]
            trials = self._trials(proposals, compressions, deadline)
            is_first = len(self.candidates) == first
            folds = len(study.folds)
            if (found := self._replay([each.options for each in trials[::folds]])) is None:
                if is_first:
                    later = _on_shared_clock(first_fold_deadline)
                    trials[::folds] = [replace(each, deadline=later) for each in trials[::folds]]
                    trials[0] = replace(trials[0], deadline=_on_shared_clock(last_deadline))
                found = self._run_round(trials, is_first, deadline)
            self.candidates += found
            is_whole = len(found) == len(lanes) and len(study.folds) == folds
            if not is_whole or any(each.was_cut_short for each in found):
                self.ran_out_of_time = True
                break
            self._keep(found)
            for lane, candidate in zip(lanes, found, strict=True):
                lane.advance(candidate)
        return self.candidates[first:]

    def try_out(
        self,
        tried: Sequence[LearnerOptions],
        compressions: Mapping[int, Compression],
        deadline: float | None,
    ) -> list[Candidate]:
        """One more round, with a candidate for each of these settled options; none if time ends."""
        proposals = [(lane, Proposal(options), 0.0) for lane, options in enumerate(tried)]
        trials = self._trials(proposals, compressions, deadline)
        found = self._replay(list(tried)) or self._run_round(trials, False, deadline)
        self.candidates += found
        if len(found) < len(tried) or any(each.was_cut_short for each in found):
            self.ran_out_of_time = True
            return []
        self._keep(found)
        return found

    def pool(self, candidates: Sequence[Candidate]) -> Candidate:
        committee = form_committee(self._study, candidates, len(self.candidates))
        self.candidates.append(committee)
        self._announce(committee)
        return committee

    def complete(
        self, committee: Candidate, folds: Sequence[int], deadline: float | None
    ) -> Candidate:
        """The committee with its members fitted on these folds, or as many as time allows."""
        study, members = self._study, list(committee.members)
        if any(each.was_cut_short for each in members) or list(folds) == list(study.folds):
            return committee
        searched = study.folds
        study.use_folds(folds)
        if (completed := self._replay([each.options for each in members])) is None:
            study.use_folds(searched)
            completed = self._fit_more_folds(members, folds, deadline)
        if not completed:
            return committee
        if list(study.folds) == list(folds):
            self._keep(completed)
        return form_committee(study, completed, committee.number)

    def fit_again(
        self, candidate: Candidate, compressions: Mapping[int, Compression], deadline: float | None
    ) -> dict[int, list[tuple[TrialResult, float]]]:
        """Each member's result and weight, on those of these further folds that end in time."""
        weights = candidate.members.values()
        found = self._fit_whole_folds(list(candidate.members), compressions, deadline)
        return {fold: list(zip(results, weights, strict=True)) for fold, results in found.items()}

    def _fit_more_folds(
        self, members: Sequence[Candidate], folds: Sequence[int], deadline: float | None
    ) -> list[Candidate]:
        study = self._study
        missing = {fold: UNCOMPRESSED for fold in folds if fold not in study.folds}
        results = self._fit_whole_folds(members, missing, deadline)
        self.ran_out_of_time |= len(results) < len(missing)
        if not results:
            return []
        for place, fold in enumerate(study.folds):
            known = [(each.fits[place], each.seconds / len(each.fits)) for each in members]
            results[fold] = [
                TrialResult(fit, score_fold(study, fit, fold), seconds) for fit, seconds in known
            ]
        study.use_folds([fold for fold in folds if fold in results])
        return [
            assess(study, trial, [results[fold][place] for fold in study.folds])
            for place, trial in enumerate(self._trials_like(members, deadline))
        ]

    def _fit_whole_folds(
        self,
        members: Sequence[Candidate],
        compressions: Mapping[int, Compression],
        deadline: float | None,
    ) -> dict[int, list[TrialResult]]:
        """The members' results on each of these folds that all of them finish in time."""
        # Fold by fold, so that those which finish in time are whole.
        trials = [
            replace(each, fold=fold, compression=compression, is_watched=False)
            for fold, compression in compressions.items()
            for each in self._trials_like(members, deadline)
        ]
        found: dict[int, list[TrialResult]] = {fold: [] for fold in compressions}
        for trial, result in zip(trials, self._map_trials(trials) if trials else (), strict=True):
            if _is_whole(result):
                found[trial.fold].append(result)
        return {fold: results for fold, results in found.items() if len(results) == len(members)}

    def _trials_like(self, members: Sequence[Candidate], deadline: float | None) -> list[Trial]:
        shared = self._progress, _on_shared_clock(deadline)
        return [
            Trial(x.number, x.lane, 0, x.options, UNCOMPRESSED, None, *shared, forecast=x.seconds)
            for x in members
        ]

    def _trials(
        self,
        proposals: list[tuple[int, Proposal[Any], float]],
        compressions: Mapping[int, Compression],
        deadline: float | None,
    ) -> list[Trial]:
        """A trial on each fold for each proposal, which comes with its lane and its forecast."""
        trials, shared = [], (self._progress, _on_shared_clock(deadline))
        for number, (lane, proposal, forecast) in enumerate(proposals, start=len(self.candidates)):
            before = proposal.after and self.candidates[proposal.after.number]
            for place, fold in enumerate(self._study.folds):
                start = before.fits[place] if before else None
                trial = Trial(
                    number, lane, fold, proposal.options, compressions[fold], start, *shared
                )
                trials.append(replace(trial, is_watched=not place, forecast=forecast))
        return trials

    def _run_round(
        self, trials: list[Trial], is_first: bool, deadline: float | None
    ) -> list[Candidate]:
        self._context.check_cancelled()
        if not is_first and deadline is not None and time.monotonic() >= deadline:
            return []
        if is_first and deadline is not None:
            found = self._run_fold_by_fold(trials)
        else:
            found = self._assess_round(trials, self._map_trials(trials))
        for candidate in found:
            self._announce(candidate)
        return found

    def _run_fold_by_fold(self, trials: list[Trial]) -> list[Candidate]:
        """A first round, whose cheap lanes go first. If time ends, later folds are given up."""
        study, first = self._study, trials[0].lane
        order = sorted(trials, key=lambda x: (x.fold, x.lane != first, x.forecast))
        # Without forecasts, other workers take them in this order too.
        results = self._map_trials([replace(each, forecast=0.0) for each in order])
        result_of = dict(zip(order, results, strict=True))
        if unfinished := [x.fold for x, got in result_of.items() if not _is_whole(got)]:
            study.use_folds(study.folds[: max(study.folds.index(unfinished[0]), 1)])
        kept = [each for each in trials if each.fold in study.folds]
        return self._assess_round(kept, [result_of[each] for each in kept])

    def _assess_round(
        self, trials: list[Trial], results: Sequence[TrialResult | None]
    ) -> list[Candidate]:
        """The round's candidates, less those that time left unfit to be judged."""
        study, folds = self._study, len(self._study.folds)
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

    def _replay(self, proposed: list[LearnerOptions]) -> list[Candidate] | None:
        found = list(self._known[len(self.fitted) :][: len(proposed)])
        folds = len(self._study.folds)
        if [(each.options, len(each.fits)) for each in found] == [(x, folds) for x in proposed]:
            return found
        self._known = ()
        return None

    def _keep(self, found: list[Candidate]) -> None:
        self._rounds += 1
        self.fitted += found
        self._save()

    def _announce(self, candidate: Candidate) -> None:
        step = {"phase": "candidate", "progress": self._progress}
        self._context.report(step | {"optimize": self._study.criterion.name} | candidate.describe())

    @property
    def _progress(self) -> float:
        return SEARCH_SHARE * self._rounds / (self._rounds + _TYPICAL_ROUNDS / 2)


def _is_whole(result: TrialResult | None) -> TypeGuard[TrialResult]:
    return result is not None and not result.fit.was_cut_short


def _admit_all(lanes: list[Lane]) -> list[Lane]:
    return [lane for lane in lanes if lane.proposal is not None]


def _on_shared_clock(deadline: float | None) -> float | None:
    return deadline and deadline - time.monotonic() + time.time()
