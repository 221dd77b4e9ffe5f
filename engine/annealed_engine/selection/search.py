"""Runs lanes in rounds. A round fits one proposal of every lane on every fold, side by side."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from annealed_engine.learners.base import Context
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
    candidates: list[Candidate]
    ran_out_of_time: bool


def search(
    study: Study,
    context: Context,
    map_trials: MapTrials,
    known: Sequence[Candidate],
    save: Callable[[list[Candidate]], None],
) -> Findings:
    """`known` are the candidates of an interrupted search, which are replayed, not refitted."""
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
            found = _run_round(study, context, map_trials, lanes, candidates, progress)
            for candidate in found:
                context.report({"phase": "candidate", "progress": progress} | candidate.describe())
        candidates += found
        if len(found) < len(lanes) or any(map(_was_cut_short, found)):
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


def _run_round(
    study: Study,
    context: Context,
    map_trials: MapTrials,
    lanes: list[Lane],
    earlier: list[Candidate],
    progress: float,
) -> list[Candidate]:
    """The lanes' next candidates, less those for which there was no time."""
    folds = len(study.held_out)
    proposals = [lane.proposal for lane in lanes if lane.proposal is not None]
    deadline = context.deadline and context.deadline - time.monotonic() + time.time()
    trials = [
        Trial(
            candidate=number,
            fold=fold,
            options=proposal.options,
            start=earlier[proposal.after.number].fits[fold] if proposal.after else None,
            progress=progress,
            deadline=deadline,
            is_needed=number == 0,
        )
        for number, proposal in enumerate(proposals, start=len(earlier))
        for fold in range(folds)
    ]
    results = map_trials(trials)
    found: list[Candidate] = []
    for position, proposal in enumerate(proposals):
        finished = [each for each in results[position * folds :][:folds] if each is not None]
        if len(finished) == folds:
            context.check_cancelled()
            found.append(assess(study, len(earlier) + len(found), proposal.options, finished))
    return found


def _was_cut_short(candidate: Candidate) -> bool:
    return any(fit.stop_reason == "time_limit" for fit in candidate.fits)
