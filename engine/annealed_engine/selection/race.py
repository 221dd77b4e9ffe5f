"""How `auto` spends its budget: by successive halving (Jamieson and Talwalkar, 2016).

Every lane that can be afforded starts. As the budget goes, the field narrows to the lanes whose
best loss, carried on at the rate at which it last fell, is lowest.
"""

import math

from annealed_engine.learners.base import Problem
from annealed_engine.selection.candidates import Candidate
from annealed_engine.selection.lanes import Lane
from annealed_engine.selection.study import Study
from annealed_engine.selection.validation import SEARCH_ROWS

_FIELD_SIZES = ((0.75, 1), (0.5, 2), (0.3, 3))
"""Once this share of the budget is spent, this many lanes go on."""
_SHARE_OF_TIME_LIMIT = 0.65
"""A little less than the search is allowed, since forecasts are rough."""
_NEGLIGIBLE_SHARE = 0.015
"""A trial that takes less than this share of the budget is run whatever its lane's place."""
_HOPELESS = math.log(2)
"""A lane that is heading for twice the leader's loss is dropped."""
_NOISY_SHARE, _CLEAN_LOSS = 0.04, 0.13
"""Beside bagged lanes, the others get from this share of the budget to all of it: all, if the best
log loss is at most this share of that of a guess. Noise leaves little for a search to find."""
_LEAST_BUDGET = 1.0
"""In nominal seconds. However noisy the table, the cheap lanes get a try."""
_MOST_MISSES = 4
"""A bagged lane that is too large has so many tries outside the budget, each a smaller one."""
_BUDGET, _BUDGET_ROWS, _BUDGET_POWER = 7.0, 1_000, 0.65
"""Nominal seconds up to so many rows. Past them it grows more slowly than the rows, so a large
table gets fewer trials and its job stays short."""


class Race:
    """Decides, round by round, which lanes the budget can still afford."""

    def __init__(self, study: Study, problem: Problem) -> None:
        """Forecasts go by `problem`, one fold with its columns encoded."""
        self._whole_budget = self._budget = budget_of(study)
        self._problem = problem
        self._folds = len(study.folds)
        self._spent = 0.0
        self._baseline = study.evaluator.baseline.log_loss
        self._is_timed = study.settings.time_limit_s is not None

    def admit(self, lanes: list[Lane]) -> list[Lane]:
        """The lanes that run in the next round, each with a proposal that can be afforded."""
        bagged = [lane for lane in lanes if lane.is_bagged]
        if not any(lane.candidates for lane in lanes):
            return self._admit_starters(lanes, bagged)
        if any(lane.candidates and not lane.is_oversized for lane in bagged):
            best = min(each.losses.log_loss for lane in lanes for each in lane.candidates)
            # Cubed, so that a loss of three times the clean one already gets the least share.
            share = min((_CLEAN_LOSS * self._baseline / max(best, 1e-9)) ** 3, 1)
            least = min(_LEAST_BUDGET, self._whole_budget)
            self._budget = max(max(share, _NOISY_SHARE) * self._whole_budget, least)
        missed = [
            lane for lane in bagged if lane.is_oversized and len(lane.candidates) < _MOST_MISSES
        ]
        if retries := [lane for lane in missed if lane.proposal is not None]:
            return retries
        if newcomers := self._admit_newcomers(lanes):
            return newcomers
        field = self._field(lanes)
        self._skip_costly(field, sum(lane.proposal is not None for lane in field))
        admitted = [
            lane
            for lane in lanes
            if lane.proposal is not None
            and (lane in field or self._cost(lane) < _NEGLIGIBLE_SHARE * self._budget)
        ]
        self._spent += sum(map(self._cost, admitted))
        return admitted

    def _admit_starters(self, lanes: list[Lane], bagged: list[Lane]) -> list[Lane]:
        """The first round. Bagged lanes run outside the budget, to show what is left to find."""
        # A student sees many rows, so a kind's second one waits its turn like any other lane.
        kinds = [each.proposal and each.proposal.options.kind for each in bagged]
        bagged = [x for at, x in enumerate(bagged) if not (x.is_taught and kinds[at] in kinds[:at])]
        field = list(dict.fromkeys([lanes[0], *bagged])) if bagged else lanes
        sharing = 1.0 if bagged else len(field)
        if self._is_timed:
            # The clock will drop folds and stop a fit, and half a network may beat a line.
            self._skip_costly(field[2:], sharing / self._folds)
        else:
            # The first lane starts whatever it costs, since there must be a model.
            self._skip_costly(field[1:], sharing)
        admitted = [lane for lane in field if lane.proposal is not None]
        self._spent += 0 if bagged else sum(map(self._cost, admitted))
        return admitted

    def _admit_newcomers(self, lanes: list[Lane]) -> list[Lane]:
        """The lanes that have waited for the bagged ones, cheapest first while the budget lasts."""
        waiting = [lane for lane in lanes if not lane.candidates]
        for lane in sorted(waiting, key=self._cost):
            self._skip_costly([lane], 1)
            self._spent += self._cost(lane)
        return [lane for lane in waiting if lane.proposal is not None]

    def _skip_costly(self, lanes: list[Lane], sharing: float) -> None:
        """Pass over proposals until each costs no more than its share of what is left."""
        most = (self._budget - self._spent) / (sharing or 1)
        for lane in lanes:
            while lane.proposal is not None and self._cost(lane) > most:
                lane.skip()

    def _field(self, lanes: list[Lane]) -> list[Lane]:
        """The lanes still in the race. A finished one stays, so that a clear winner ends it."""
        started = [lane for lane in lanes if lane.candidates]
        share = self._spent / self._budget
        size = next((size for start, size in _FIELD_SIZES if share >= start), len(started))
        leading = min(_merit(each) for lane in started for each in lane.candidates)
        hopeful = [
            lane
            for lane in started
            if len(lane.candidates) < 2 or _projected_merit(lane) < leading + _HOPELESS
        ]
        return sorted(hopeful, key=_projected_merit)[:size]

    def _cost(self, lane: Lane) -> float:
        return self._folds * lane.forecast(self._problem)


def budget_of(study: Study) -> float:
    """The nominal seconds that a search over kinds may spend."""
    if (limit := study.settings.time_limit_s) is not None:
        return _SHARE_OF_TIME_LIMIT * limit
    rows = min(max(len(study.examples), _BUDGET_ROWS), SEARCH_ROWS)
    return float(_BUDGET * (rows / _BUDGET_ROWS) ** _BUDGET_POWER)


def _merit(candidate: Candidate) -> float:
    """The mean of the logs of the criterion and of the steadier Brier score; lower is better."""
    estimates = candidate.losses.criterion, candidate.losses.brier
    # The last term keeps the logarithm of a flawless candidate finite.
    return sum(math.log(each.value + each.standard_error + 1e-4) for each in estimates) / 2


def _projected_merit(lane: Lane) -> float:
    """A lane's best merit, less what its last two candidates gained, if it has more to try."""
    merits = [_merit(each) for each in lane.candidates]
    if lane.proposal is None:
        return min(merits)
    recent_gain = min(merits[:-2] or merits[:1]) - min(merits)
    return min(merits) - recent_gain
