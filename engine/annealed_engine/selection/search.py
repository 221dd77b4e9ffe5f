"""Runs lanes in rounds. A round fits one proposal of every lane on every fold, side by side."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from annealed_engine.learners.base import Context
from annealed_engine.selection.baseline import has_learned
from annealed_engine.selection.candidates import Candidate, assess
from annealed_engine.selection.lanes import Lane, starting_options
from annealed_engine.selection.race import Race
from annealed_engine.selection.study import Study
from annealed_engine.selection.trials import Trial, TrialResult

MapTrials: TypeAlias = Callable[[Sequence[Trial]], Sequence[TrialResult | None]]
"""Runs `run_trial` on each trial, anywhere, and gives the results in order."""

SEARCH_SHARE = 0.85
"""Of the progress reported."""
_TYPICAL_ROUNDS = 7


@dataclass(frozen=True)
class Findings:
    """A search's candidates, and whether the clock ended it."""

    candidates: list[Candidate]
    ran_out_of_time: bool


def search(
    study: Study,
    context: Context,
    map_trials: MapTrials,
    known: Sequence[Candidate],
    save: Callable[[list[Candidate]], None],
    last_deadline: float | None,
) -> Findings:
    """Try the lanes' proposals until they, the budget or the time run out.

    `known` are the candidates of an interrupted search, which are replayed, not refitted.
    """
    everyone = [Lane(study, options) for options in starting_options(study)]
    admit = Race(study, everyone[0].problem).admit if study.is_auto else _admit_all
    candidates: list[Candidate] = []
    rounds = 0
    while lanes := admit(everyone):
        progress = SEARCH_SHARE * rounds / (rounds + _TYPICAL_ROUNDS / 2)
        first = len(candidates)
        found = _replay(lanes, known[first:])
        if found is None:
            known = ()
            if candidates and not context.has_time():
                return Findings(candidates, ran_out_of_time=True)
            trials = _trials(lanes, candidates, len(study.held_out), progress, context.deadline)
            if not candidates:
                # There must be a model, so the first trial may use the time of the refit too.
                trials[0] = replace(trials[0], deadline=_on_shared_clock(last_deadline))
            results = map_trials(trials)
            found = _assess_round(study, context, trials, results)
            if not candidates and not found:
                study.keep_first_fold()
                found = _assess_round(study, context, trials[:1], results[:1])
                return Findings(found, ran_out_of_time=True)
            for candidate in found:
                context.report({"phase": "candidate", "progress": progress} | candidate.describe())
        candidates += found
        if len(found) < len(lanes) or any(each.was_cut_short for each in found):
            return Findings(candidates, ran_out_of_time=True)
        save(candidates)
        for lane, candidate in zip(lanes, found, strict=True):
            lane.advance(candidate)
        rounds += 1
    return Findings(candidates, ran_out_of_time=False)


def _admit_all(lanes: list[Lane]) -> list[Lane]:
    return [lane for lane in lanes if lane.proposal is not None]


def _replay(lanes: list[Lane], known: Sequence[Candidate]) -> list[Candidate] | None:
    found = list(known[: len(lanes)])
    proposed = [lane.proposal and lane.proposal.options for lane in lanes]
    return found if [each.options for each in found] == proposed else None


def _trials(
    lanes: list[Lane], earlier: list[Candidate], folds: int, progress: float, until: float | None
) -> list[Trial]:
    proposals = [lane.proposal for lane in lanes if lane.proposal is not None]
    return [
        Trial(
            candidate=number,
            fold=fold,
            options=proposal.options,
            start=earlier[proposal.after.number].fits[fold] if proposal.after else None,
            progress=progress,
            deadline=_on_shared_clock(until),
        )
        for number, proposal in enumerate(proposals, start=len(earlier))
        for fold in range(folds)
    ]


def _on_shared_clock(deadline: float | None) -> float | None:
    return deadline and deadline - time.monotonic() + time.time()


def _assess_round(
    study: Study, context: Context, trials: list[Trial], results: Sequence[TrialResult | None]
) -> list[Candidate]:
    """The round's candidates, less those that time left unfit to be judged."""
    folds = len(study.held_out)
    found: list[Candidate] = []
    for first in range(0, len(trials), folds):
        finished = [each for each in results[first : first + folds] if each is not None]
        is_cut_short = any(each.fit.was_cut_short for each in finished)
        # Folds that stopped at different points describe no one model.
        if len(finished) == folds and (folds == 1 or not is_cut_short):
            context.check_cancelled()
            number = trials[0].candidate + len(found)
            candidate = assess(study, number, trials[first].options, finished)
            if not is_cut_short or has_learned(study.judge, candidate.losses):
                found.append(candidate)
    return found
