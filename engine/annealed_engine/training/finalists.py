"""The fits that may be delivered, and the checks that each has learned something."""

from dataclasses import dataclass

import numpy as np

from annealed_engine.errors import Notice
from annealed_engine.learners.base import Fit
from annealed_engine.selection.assembly import assemble
from annealed_engine.selection.baseline import anchor_to_shares, has_learned, judge_shares
from annealed_engine.selection.candidates import Candidate, conclude_folds, predict_unchosen
from annealed_engine.selection.comparison import PARTS, Judge
from annealed_engine.selection.criterion import Tuning
from annealed_engine.selection.study import Study
from annealed_engine.selection.trials import score_fold
from annealed_engine.settings import LearnerOptions
from annealed_engine.training import report

_NOTHING_LEARNED = Notice(
    "nothing_learned",
    "No model predicted held-out rows better than the class shares do, so this one gives every "
    "row nearly those shares. The columns say too little of the target, or there are too few rows.",
)


@dataclass(frozen=True, eq=False)
class Finalist:
    """A fit, with the tuning and the metrics that validation gave it, if there was any."""

    fit: Fit
    options: LearnerOptions
    tuning: Tuning | None = None
    candidate: Candidate | None = None
    validation: report.Metrics | None = None
    notices: tuple[Notice, ...] = ()


def validate_winner(study: Study, winner: Candidate, field: list[Candidate]) -> Finalist:
    """The winner's first fit, tuned to be no worse than the class shares, with its metrics."""
    tuning, counts = winner.tuning, True
    predictions = predict_unchosen(study, field)
    worst = max(study.judge(*predictions).log_loss, winner.losses.log_loss)
    if worst > judge_shares(study.judge).log_loss:
        tuning, counts = anchor_to_shares(study, winner, len(field))
        scored = [score_fold(study, fit, fold) for fold, fit in enumerate(winner.fits)]
        predictions = conclude_folds(study, winner.options, winner.fits, tuning, scored)
    metrics = report.measure_validation(study, *predictions)
    notices = () if counts else (_NOTHING_LEARNED,)
    return Finalist(winner.fits[0], winner.options, tuning, winner, metrics, notices)


def fits_own_rows(study: Study, fit: Fit, options: LearnerOptions) -> bool:
    """Whether a fit beats the class shares on its training rows, weighed as in the fit."""
    rows, criterion = study.examples, study.criterion
    weights = rows.row_weights
    if criterion.class_weights is not None:
        weights = weights * criterion.class_weights[rows.labels]
    parts = np.arange(len(rows)) % PARTS
    judge = Judge("log_loss", rows.labels, weights, parts, criterion.weighted_costs)
    return has_learned(judge, judge(*assemble(study, fit, options).predict(rows.values)[:2]))
