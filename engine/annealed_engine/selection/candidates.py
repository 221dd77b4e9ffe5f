"""Candidates, each fitted on every fold and judged on held-out rows, and the choice among them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.errors import CannotExport
from annealed_engine.export import native
from annealed_engine.learners.base import Fit, Learner
from annealed_engine.learners.kinds import learner_for
from annealed_engine.numerics.arrays import Doubles, Flags, Floats, Indices
from annealed_engine.numerics.precision import Bits
from annealed_engine.selection.assembly import WeightedFit, assemble, with_importance
from annealed_engine.selection.comparison import Losses, standard_error_of
from annealed_engine.selection.criterion import Postprocessing
from annealed_engine.selection.rounding import WIDTHS, harmless_bits, round_validated
from annealed_engine.selection.study import Study
from annealed_engine.selection.trials import Trial, TrialResult, score_fold
from annealed_engine.settings import ModelOptions

_ADDED_UP = 0.985
"""A committee's loss with its folds added up is about this share of theirs."""
_FLAWLESS = 0.002
"""With no error and this Brier score, there is nothing left for a committee to add."""
_SAME_SIZE = 1.05
"""Files within a few percent differ only in how their settings happen to be spelt."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """One set of options, with its fit on each fold and its losses on the held-out rows."""

    number: int
    lane: int
    options: ModelOptions
    fits: tuple[Fit, ...]
    """One for each of the study's folds."""
    postprocessing: Postprocessing
    losses: Losses
    units: int
    bytes: int
    seconds: float
    is_taught: bool = False
    bits: Bits | None = None
    """What its weights were rounded to, under a limit on size."""
    shares: tuple[float, ...] = ()
    """Of a committee, the weights of its members' calibrated scores."""

    @property
    def members(self) -> dict["Candidate", float]:
        """Its single models, each with the weight of its own scores; the weightiest first."""
        return {self: 1.0}

    @property
    def is_favoured(self) -> bool:
        """Whether it should do better on new rows, against its rivals, than it seems to."""
        # A student that `distil` adds has one try, and its rival is the luckiest of many.
        return self.options.is_committee or bool(self.options.distils())

    def refit_seconds(self, study: Study) -> float:
        """About what a fit on every row would take, going by those on folds."""
        trained = sum(len(study.plan.splits[fold].training) for fold in study.folds)
        return self.seconds * len(study.examples) / trained

    def with_length(self) -> ModelOptions:
        """Its options, with the number of trees or passes at which its fits stopped."""
        learner: Learner[ModelOptions] = learner_for(self.options)
        return learner.with_length(self.options, self.fits)

    def on_fold(self, place: int) -> list[WeightedFit]:
        """What was fitted on one of the study's folds."""
        return [(each.fits[place], weight) for each, weight in self.members.items()]

    def assemble(self, study: Study, place: int) -> Classifier:
        return assemble(study, self.on_fold(place), self.options, self.postprocessing)

    def by_fold(self, study: Study) -> dict[int | None, Classifier]:
        return {fold: self.assemble(study, place) for place, fold in enumerate(study.folds)}

    def held_out_scores(self, study: Study) -> Floats:
        """(held-out rows of every fold, classes)."""
        pairs = zip(self.fits, study.folds, strict=True)
        return np.concatenate([score_fold(study, fit, fold) for fit, fold in pairs])

    @property
    def was_cut_short(self) -> bool:
        return any(fit.was_cut_short for fit in self.fits)

    def describe(self) -> dict[str, Any]:
        """Its entry in the trace."""
        return {
            "number": self.number,
            "kind": self.options.kind,
            "options": self.options.model_dump(mode="json", exclude_none=True),
            "loss": self.losses.criterion.value,
            "standard_error": self.losses.criterion.standard_error,
            "error": self.losses.error,
            "log_loss": self.losses.log_loss,
            "units": self.units,
            "bytes": self.bytes,
            "seconds": round(self.seconds, 3),
            "distilled": self.is_taught,
        }


def assess(study: Study, trial: Trial, results: Sequence[TrialResult]) -> Candidate:
    """The candidate that a trial stands for, given its results on all of the study's folds."""
    options, scores = trial.options, np.concatenate([each.scores for each in results])
    postprocessing, losses = postprocess(study, options, scores)
    candidate = Candidate(
        number=trial.candidate,
        lane=trial.lane,
        options=options,
        fits=tuple(each.fit for each in results),
        postprocessing=postprocessing,
        losses=losses,
        units=results[0].fit.structure.units,
        bytes=0,
        seconds=sum(each.seconds for each in results),
        is_taught=trial.compression.teaches(options),
    )
    if trial.compression.max_bytes is None:
        classifier = candidate.assemble(study, 0)
        size = len(native.dump(classifier)) + study.encoders.bytes_of(classifier.encoding)
        return replace(candidate, bytes=size)
    # Rounding that loses something may still lose less than a smaller model would.
    harmless = harmless_bits(study, candidate.by_fold(study).values())
    for bits in (harmless, *(each for each in WIDTHS[::-1] if not harmless or each < harmless)):
        if (rounded := _rounded(study, candidate, bits)).bytes <= trial.compression.max_bytes:
            break
    return rounded


def _rounded(study: Study, candidate: Candidate, bits: Bits | None) -> Candidate:
    """The candidate with rounded weights, measured whole so that it can be delivered as it is."""
    pairs = zip(candidate.fits, study.folds, strict=True)
    fits = tuple(round_validated(study, fit, fold, bits) for fit, fold in pairs)
    candidate = replace(candidate, fits=fits, units=fits[0].structure.units, bits=bits)
    postprocessing, losses = postprocess(study, candidate.options, candidate.held_out_scores(study))
    candidate = replace(candidate, postprocessing=postprocessing, losses=losses)
    classifier = with_importance(study, candidate.assemble(study, 0))
    try:
        size = study.sizing.measure(classifier)
    except CannotExport:
        # Its lane may go on, and it will be passed over when a model is delivered.
        size = len(native.dump(classifier))
    return replace(candidate, bytes=size)


def postprocess(
    study: Study, options: ModelOptions, scores: Floats
) -> tuple[Postprocessing, Losses]:
    """The best postprocessing of these scores for the held-out rows, and their losses under it."""
    calibration = study.evaluator.calibrate(scores, study.criterion.bias_directions(options))
    choices = [Postprocessing(calibration, x) for x in study.criterion.decision_costs(options)]
    judged = [(each, study.evaluator(*each.apply(scores))) for each in choices]
    return min(judged, key=lambda each: each[1].criterion.value)


def choose(
    candidates: Sequence[Candidate], parts: Flags | slice = slice(None), *, by_size: bool = True
) -> Candidate:
    """The best or, `by_size`, the smallest of those that tie with it; judged on `parts` alone.

    An error rate on few rows ties almost anything. So ties by the criterion are compared by the
    Brier score, which is far steadier, before size decides.
    """
    tied = list(candidates)
    is_favouring = all(each.losses.error or each.losses.brier.value > _FLAWLESS for each in tied)
    for name in ("criterion", "brier"):
        by_part = {
            each: getattr(each.losses, name).by_part[parts]
            * (_ADDED_UP if is_favouring and each.is_favoured else 1)
            for each in tied
        }
        tied = _ties(by_part)
    if is_favouring:
        tied = [each for each in tied if each.is_favoured] or tied
    small_enough = _SAME_SIZE * min(each.bytes for each in tied) if by_size else np.inf
    smallest = [each for each in tied if each.bytes <= small_enough]
    return min(smallest, key=lambda each: each.losses.brier.by_part[parts].mean())


def _ties(losses: dict[Candidate, Doubles]) -> list[Candidate]:
    """The candidates within one paired standard error of the best."""
    best = min(losses.values(), key=np.mean)
    gaps = {each: by_part - best for each, by_part in losses.items()}
    return [each for each, gap in gaps.items() if gap.mean() <= standard_error_of(gap) + 1e-12]


def predict_nested(study: Study, candidates: Sequence[Candidate]) -> tuple[Indices, Floats]:
    """Predictions for the held-out rows, each by a candidate that was chosen without that row.

    The winner's own score is too good by the luck that made it win, and the more so the more
    candidates there were. These predictions measure the whole procedure, choice included.
    """
    evaluator = study.evaluator
    served: dict[Candidate, Flags] = {}
    for inside, outside in evaluator.inner_folds():
        winner = choose(candidates, outside, by_size=study.portfolio.prefers_small)
        served[winner] = served.get(winner, inside) | inside
    decisions = np.zeros(len(evaluator.labels), dtype=np.intp)
    probabilities = np.zeros((len(evaluator.labels), len(study.classes)), dtype=np.float32)
    for winner, parts in served.items():
        rows = parts[evaluator.parts]
        scores = winner.held_out_scores(study)[rows]
        decisions[rows], probabilities[rows] = winner.postprocessing.apply(scores)
    return decisions, probabilities


def size_frontier(candidates: Sequence[Candidate]) -> list[dict[str, Any]]:
    """Error against size: the candidates that no smaller one beats, and any committee."""
    frontier: list[Candidate] = []
    for each in sorted(candidates, key=lambda each: (each.bytes, each.losses.error)):
        if not frontier or each.is_favoured or each.losses.error < frontier[-1].losses.error:
            frontier.append(each)
    shown = ("number", "kind", "units", "bytes", "error")
    return [{key: entry[key] for key in shown} for entry in map(Candidate.describe, frontier)]
