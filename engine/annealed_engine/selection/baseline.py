"""The class shares, which a model must not do worse than."""

import math
from dataclasses import replace

import numpy as np

from annealed_engine.classifier.calibration import Calibration, fit_calibration
from annealed_engine.numerics.arrays import Floats, Indices
from annealed_engine.selection.candidates import Candidate, conclude
from annealed_engine.selection.comparison import Estimate, Evaluator, Losses
from annealed_engine.selection.criterion import Postprocessing
from annealed_engine.selection.study import Study

_FAINT = 1e-3
"""Scores that are scaled by this still rank the rows, and cost no log loss to speak of."""


def class_shares(labels: Indices, weights: Floats | None, class_count: int) -> Floats:
    totals = np.bincount(labels, weights, class_count)
    shares: Floats = np.maximum(totals / totals.sum(), 1e-15).astype(np.float32)
    return shares


def baseline_losses(evaluator: Evaluator) -> Losses:
    """The losses of giving every row the class shares."""
    shares = class_shares(evaluator.labels, evaluator.weights, len(evaluator.costs))
    rows = len(evaluator.labels)
    return evaluator(np.full(rows, shares.argmax()), np.broadcast_to(shares, (rows, len(shares))))


def has_learned(evaluator: Evaluator, losses: Losses) -> bool:
    """Whether these losses beat the class shares by more than two standard errors."""
    shares = baseline_losses(evaluator)
    gain = Estimate(
        shares.brier.value - losses.brier.value, shares.brier.by_part - losses.brier.by_part
    )
    return losses.log_loss < shares.log_loss and gain.value > 2 * gain.standard_error + 1e-6


def anchor_to_shares(study: Study, winner: Candidate, rivals: int) -> tuple[Postprocessing, bool]:
    """Postprocessing for a winner worse than the shares; and whether its scores still count.

    A bias for each class may be all that it lacked. It must then gain more than the best of so
    many rivals would by luck, which is about the log of their number, in nats.
    """
    scores = winner.held_out_scores(study)
    biased = fit_calibration(
        scores, study.evaluator.labels, study.evaluator.weights, np.eye(len(study.classes))
    )
    postprocessing = replace(
        winner.postprocessing, calibration=biased, decides_by_probabilities=True
    )
    losses = study.evaluator(*conclude(study, winner.options.kind, postprocessing, scores))
    gain = (baseline_losses(study.evaluator).log_loss - losses.log_loss) * len(
        study.evaluator.labels
    )
    if gain > 2 + math.log(rivals):
        return postprocessing, True
    shares = class_shares(study.labelled.labels, study.labelled.weights, len(study.classes))
    faint = Calibration(_FAINT * biased.sharpness, np.log(shares))
    return replace(postprocessing, calibration=faint), False
