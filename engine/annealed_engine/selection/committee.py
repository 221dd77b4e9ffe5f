"""A committee as a candidate: the best of several lanes, whose scores are added up."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from annealed_engine.numerics.arrays import Doubles, Flags, Floats
from annealed_engine.selection.candidates import Candidate, postprocess
from annealed_engine.selection.stacking import ModelScores, choose_weights
from annealed_engine.selection.study import Study
from annealed_engine.settings import CommitteeOptions

_MOST_SCORES = 400_000
"""So many of each model's scores are plenty to settle a handful of weights."""
_BEST_OF_LANE = 2
"""A lane's candidates are much alike, so only its best few are offered to the committee."""
_LOWEST_SCORE = -30.0
"""Below a row's highest. Stacking needs finite scores, and this is a probability of 1e-13."""
_LEAST_COST = 0.2
"""However small a member is, it takes time to encode a row for it and to score it."""
_ENCODER_COST = 4
"""A sentence encoder makes a model many times slower, so it must save this many times as much."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Committee(Candidate):
    """A weighted sum of candidates. Each held-out row is scored by weights chosen without it."""

    chosen: dict[Candidate, float]
    scores: Floats
    """(held-out rows, classes)."""

    def held_out_scores(self, study: Study) -> Floats:
        return self.scores

    @property
    def members(self) -> dict[Candidate, float]:
        return self.chosen

    def with_length(self) -> CommitteeOptions:
        return CommitteeOptions(members=tuple(each.with_length() for each in self.members))


def form_committee(study: Study, candidates: Sequence[Candidate], number: int) -> Committee:
    """The best committee of these candidates, which may have only one member."""
    evaluator, entrants = study.evaluator, _best_of_lanes(candidates)
    scores = np.array([each.held_out_scores(study) for each in entrants])
    # A class that a fold's training side lacked is scored by no model.
    is_absent = (scores == -np.inf).any(axis=0)
    scores = np.where(is_absent, 0, scores)
    calibrations = [each.postprocessing.calibration for each in entrants]
    sharpness = np.array([each.sharpness for each in calibrations], np.float32)
    calibrated = scores * sharpness[:, None, None] + np.array([[c.bias] for c in calibrations])
    calibrated = np.where(is_absent, -np.inf, calibrated).transpose(0, 2, 1)
    calibrated = np.maximum(calibrated - calibrated.max(axis=1, keepdims=True), _LOWEST_SCORE)
    model_scores = ModelScores(
        calibrated, evaluator.labels, evaluator.weights / evaluator.weights.mean()
    )
    lanes = [each.lane for each in entrants]
    costs = _costs(study, entrants)

    def weigh(rows: Flags) -> Doubles:
        chosen = np.flatnonzero(rows)[:: scores[0].size // _MOST_SCORES + 1]
        return choose_weights(model_scores.take(chosen), lanes, costs) * sharpness

    summed = np.zeros_like(scores[0])
    for inside, outside in evaluator.inner_folds():
        rows = inside[evaluator.parts]
        summed[rows] = np.tensordot(weigh(outside[evaluator.parts]), scores[:, rows], 1)
    summed[is_absent] = -np.inf
    weights = weigh(np.ones(len(summed), bool))
    kept = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
    members = tuple(entrants[place] for place in kept)
    options = CommitteeOptions(members=tuple(each.options for each in members))
    postprocessing, losses = postprocess(study, options, summed)
    copies = {x: len(study.plan.final) if study.adds_up(x.options) else 1 for x in members}
    return Committee(
        number=number,
        lane=-1,
        options=options,
        fits=members[0].fits,
        postprocessing=postprocessing,
        losses=losses,
        bytes=sum(each.bytes * count for each, count in copies.items()),
        units=sum(each.units * count for each, count in copies.items()),
        seconds=sum(each.seconds for each in members),
        chosen=dict(zip(members, weights[kept].tolist(), strict=True)),
        shares=tuple(float(weights[x]) / float(calibrations[x].sharpness) for x in kept),
        scores=summed,
    )


def _costs(study: Study, entrants: Sequence[Candidate]) -> list[float]:
    """What each would add to the committee's size and time, as a share of its bagged members'."""
    is_bagged = np.array([study.portfolio.is_bagged(each.options) for each in entrants])
    sizes = np.array([each.bytes for each in entrants])
    costs = np.where(is_bagged, 0, np.clip(sizes / (sizes[is_bagged].sum() + 1), _LEAST_COST, 1))
    costs[[study.encoders.bytes_of(each.fits[0].encoding) > 0 for each in entrants]] = _ENCODER_COST
    return list(costs)


def _best_of_lanes(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Each lane's best: more than one, so that the luck of choosing is allowed for."""
    ranked = sorted(candidates, key=lambda each: each.losses.log_loss)
    return [
        each
        for lane in sorted({each.lane for each in ranked})
        for each in [each for each in ranked if each.lane == lane][:_BEST_OF_LANE]
    ]
