"""A candidate: one set of options, fitted on every fold and judged on the held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from annealed_engine.classifier.calibration import ScoredRows, fit_calibration
from annealed_engine.export import native
from annealed_engine.learners.base import Feedback, Fit
from annealed_engine.numerics.arrays import Floats, Indices
from annealed_engine.selection.assembly import assemble, with_importance
from annealed_engine.selection.comparison import Losses, choose
from annealed_engine.selection.criterion import Tuning
from annealed_engine.selection.study import Study
from annealed_engine.selection.trials import TrialResult, score_fold
from annealed_engine.settings import LearnerOptions

_CHOICES = 5
"""Each fifth of the held-out rows is predicted by the choice of the other four."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """One set of options, with its fit on each fold and its losses on the held-out rows."""

    number: int
    options: LearnerOptions
    fits: tuple[Fit, ...]
    tuning: Tuning
    losses: Losses
    bytes: int
    seconds: float

    @property
    def feedback(self) -> Feedback[Any]:
        return Feedback(
            number=self.number,
            options=self.options,
            loss=self.losses.criterion.value,
            standard_error=self.losses.criterion.standard_error,
            log_loss=self.losses.log_loss,
            units=self.fits[0].structure.units,
            summary=self.fits[0].summary,
        )

    @property
    def was_cut_short(self) -> bool:
        return any(fit.was_cut_short for fit in self.fits)

    def describe(self) -> dict[str, Any]:
        return {
            "number": self.number,
            "kind": self.options.kind,
            "options": self.options.model_dump(mode="json", exclude_none=True),
            "loss": self.losses.criterion.value,
            "standard_error": self.losses.criterion.standard_error,
            "error": self.losses.error,
            "log_loss": self.losses.log_loss,
            "units": self.fits[0].structure.units,
            "bytes": self.bytes,
            "seconds": round(self.seconds, 3),
        }


def assess(
    study: Study, number: int, options: LearnerOptions, results: Sequence[TrialResult]
) -> Candidate:
    fits, scored = tuple(each.fit for each in results), [each.scored for each in results]
    is_biased = study.criterion.biases_scores(options.kind)
    calibration = fit_calibration(scored, len(study.classes), fit_bias=is_biased)
    losses = {
        tuning: study.judge(*conclude_folds(study, options, fits, tuning, scored))
        for tuning in (
            Tuning(calibration, exponent) for exponent in study.criterion.rarity_exponents
        )
    }
    tuning = min(losses, key=lambda each: losses[each].criterion.value)
    classifier = assemble(study, fits[0], options, tuning)
    if study.max_bytes is not None:
        # Measured whole, a candidate within the limit can always be the model that is delivered.
        classifier = with_importance(study, classifier)
    return Candidate(
        number=number,
        options=options,
        fits=fits,
        tuning=tuning,
        losses=losses[tuning],
        bytes=len(native.dump(classifier)),
        seconds=sum(each.seconds for each in results),
    )


def predict_unchosen(study: Study, candidates: Sequence[Candidate]) -> tuple[Indices, Floats]:
    """Predictions for the held-out rows, each by a candidate that was chosen without that row.

    The winner's own score is too good by the luck that made it win, and the more so the more
    candidates there were. These predictions measure the whole procedure, choice included.
    """
    judge = study.judge
    parts = np.arange(judge.part_count)
    served: dict[Candidate, list[int]] = {}
    for turn in range(min(_CHOICES, len(parts))):
        mine = parts % _CHOICES == turn
        winner = choose(
            candidates, parts[~mine] if len(parts) > 1 else parts, by_size=study.is_auto
        )
        served.setdefault(winner, []).extend(parts[mine])
    decisions = np.zeros(len(judge.labels), dtype=np.intp)
    probabilities = np.zeros((len(judge.labels), len(study.classes)), dtype=np.float32)
    for winner, own_parts in served.items():
        scored = [score_fold(study, fit, fold) for fold, fit in enumerate(winner.fits)]
        own = conclude_folds(study, winner.options, winner.fits, winner.tuning, scored)
        rows = np.isin(judge.parts, own_parts)
        decisions[rows], probabilities[rows] = own[0][rows], own[1][rows]
    return decisions, probabilities


def size_frontier(candidates: Sequence[Candidate]) -> list[dict[str, Any]]:
    """Error against size: the candidates that no smaller one beats."""
    frontier: list[Candidate] = []
    for each in sorted(candidates, key=lambda each: (each.bytes, each.losses.error)):
        if not frontier or each.losses.error < frontier[-1].losses.error:
            frontier.append(each)
    shown = ("number", "kind", "units", "bytes", "error")
    return [{key: entry[key] for key in shown} for entry in map(Candidate.describe, frontier)]


def conclude_folds(
    study: Study,
    options: LearnerOptions,
    fits: Sequence[Fit],
    tuning: Tuning,
    scored: Sequence[ScoredRows],
) -> tuple[Indices, Floats]:
    """Decisions and probabilities for the held-out rows of every fold, end to end."""
    by_fold = []
    for fit, rows in zip(fits, scored, strict=True):
        classifier = assemble(study, fit, options, tuning)
        by_fold.append(classifier.conclude(rows.scores, classifier.decision_costs))
    decisions, probabilities = zip(*by_fold, strict=True)
    return np.concatenate(decisions), np.concatenate(probabilities)
