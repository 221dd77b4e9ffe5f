"""How few bits a candidate's weights can do with, as judged on its held-out rows."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.learners.base import Fit
from annealed_engine.numerics.arrays import Floats, Matrix
from annealed_engine.numerics.precision import Bits
from annealed_engine.selection.study import Study
from annealed_engine.selection.trials import TrialResult, score_fold

WIDTHS: tuple[Bits, ...] = (8, 16)
"""The bits of a weight that files and exports can store narrow, fewest first."""
_JUDGED_ROWS = 2_000
"""The same rows are scored before and after, so these show a far smaller loss than a test would."""
_CHANGED_LABELS, _ADDED_LOG_LOSS, _MOVED_PROBABILITY = 0.005, 0.005, 0.05
"""What counts as no loss: a share of the rows, a share of the log loss, and the furthest move."""


def harmless_bits(study: Study, by_fold: Iterable[Classifier]) -> Bits | None:
    """The fewest bits that lose nothing, given a model for each of the study's folds."""
    judged: list[tuple[Classifier, list[Matrix]]] = []
    labels: list[int] = []
    for model, fold in zip(by_fold, study.folds, strict=True):
        if len(labels) < _JUDGED_ROWS:
            rows = study.held_out(fold)
            rows = rows.take(slice(None, None, len(rows) // _JUDGED_ROWS + 1))
            judged.append((model, model.ensemble.encode(rows.values)))
            labels += rows.labels.tolist()

    def answers(bits: Bits | None) -> tuple[Floats, Floats, float]:
        pairs = [(model.rounded(bits) if bits else model, matrices) for model, matrices in judged]
        found = [x.conclude(x.ensemble.scores(matrices), x.decision_costs) for x, matrices in pairs]
        decisions, probabilities = map(np.concatenate, zip(*found, strict=True))
        of_truth = probabilities[np.arange(len(labels)), labels]
        return decisions, probabilities, float(-np.log(of_truth.clip(1e-15)).mean())

    decisions, probabilities, log_loss = answers(None)
    for bits in WIDTHS:
        new_decisions, new_probabilities, new_log_loss = answers(bits)
        if (
            np.mean(new_decisions != decisions) <= _CHANGED_LABELS
            and new_log_loss <= log_loss * (1 + _ADDED_LOG_LOSS)
            and np.abs(new_probabilities - probabilities).max() <= _MOVED_PROBABILITY
        ):
            return bits
    return None


def round_fit(fit: Fit, bits: Bits | None) -> Fit:
    return fit if bits is None else replace(fit, structure=fit.structure.rounded(bits))


def round_validated(study: Study, fit: Fit, fold: int, bits: Bits | None) -> Fit:
    """A fold's fit, rounded. Any scores that it holds move as far as rounding moves its own."""
    rounded = round_fit(fit, bits)
    if bits is None or fit.held_out_scores is None:
        return rounded
    matrix = fit.encoding.transform(study.held_out(fold).values, study.allocate)
    change = rounded.structure.scores(matrix) - fit.structure.scores(matrix)
    return replace(rounded, held_out_scores=fit.held_out_scores + change)


def rounded_scores(study: Study, result: TrialResult, fold: int, bits: Bits | None) -> Floats:
    if bits is None:
        return result.scores
    return score_fold(study, round_validated(study, result.fit, fold, bits), fold)
