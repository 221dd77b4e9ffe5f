"""The fits that may be delivered, and the checks that each has learned something."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from annealed_engine.classifier.calibration import Calibration
from annealed_engine.classifier.fitted import Classifier
from annealed_engine.errors import Notice
from annealed_engine.learners.kinds import learner_for
from annealed_engine.metrics.headline import GUESSING
from annealed_engine.numerics.arrays import Floats
from annealed_engine.numerics.precision import Bits
from annealed_engine.selection.assembly import WeightedFit, assemble
from annealed_engine.selection.candidates import Candidate, predict_nested
from annealed_engine.selection.comparison import PARTS, Evaluator, class_shares
from annealed_engine.selection.criterion import Postprocessing
from annealed_engine.selection.rounding import harmless_bits, round_fit
from annealed_engine.selection.study import UNCOMPRESSED, Compression, Study
from annealed_engine.settings import ModelOptions
from annealed_engine.training import report

_FAINT = 1e-3
"""Scores that are scaled by this still rank the rows, and cost no log loss to speak of."""
_NOTHING_LEARNED = Notice(
    GUESSING,
    "No model predicted held-out rows better than the class shares do, so this one gives every "
    "row nearly those shares. The columns say too little of the target, or there are too few rows.",
)


@dataclass(frozen=True, eq=False)
class Finalist:
    """A model that may be delivered: weighted fits, with whatever validation found of them."""

    members: Sequence[WeightedFit]
    options: ModelOptions
    postprocessing: Postprocessing | None = None
    candidate: Candidate | None = None
    validation: report.SplitPredictions | None = None
    notices: tuple[Notice, ...] = ()
    has_every_row: bool = True
    """Whether no row was held out of the model as a whole."""
    compression: Compression = UNCOMPRESSED
    weight_bits: Bits | None = None
    teacher: Candidate | None = None
    """What the teachers of its `compression` were made from."""

    def rounded(self, bits: Bits) -> "Finalist":
        return replace(self, members=[(round_fit(fit, bits), w) for fit, w in self.members])

    def assemble(self, study: Study) -> Classifier:
        shares = self.candidate.shares if self.candidate else ()
        classifier = assemble(study, self.members, self.options, self.postprocessing)
        return replace(classifier, shares=shares, weight_bits=self.weight_bits)


def validate_winner(study: Study, winner: Candidate, rivals: Sequence[Candidate]) -> Finalist:
    """The winner's first fit, made no worse than the class shares, with its predictions."""
    postprocessing, has_learned = winner.postprocessing, True
    predictions = predict_nested(study, rivals)
    worst = max(study.evaluator(*predictions).log_loss, winner.losses.log_loss)
    if worst > study.evaluator.baseline.log_loss:
        scores = winner.held_out_scores(study)
        postprocessing, has_learned = _anchor_to_shares(study, winner, scores, len(rivals))
        predictions = postprocessing.apply(scores)
    # No device takes free text, and under a limit the weights are rounded already.
    may_round = winner.bits is None and all(each.type != "text" for each in study.schema.columns)
    return Finalist(
        members=winner.on_fold(0),
        options=winner.with_length(),
        postprocessing=postprocessing,
        candidate=winner,
        validation=report.on_held_out(study, study.folds, *predictions),
        notices=() if has_learned else (_NOTHING_LEARNED,),
        has_every_row=study.second is not None,
        weight_bits=harmless_bits(study, winner.by_fold(study).values()) if may_round else None,
    )


def _anchor_to_shares(
    study: Study, winner: Candidate, scores: Floats, rivals: int
) -> tuple[Postprocessing, bool]:
    """Postprocessing for a winner worse than the class shares; and whether its scores still count.

    A bias for each class may be all that it lacked. It must then gain more than the best of so
    many rivals would by luck, which is about the log of their number, in nats.
    """
    evaluator, costs = study.evaluator, winner.postprocessing.decision_costs
    # The scores say too little for the highest to be the decision.
    costs = study.criterion.weighted_costs if costs is None else costs
    biased = Postprocessing(evaluator.calibrate(scores, np.eye(len(study.classes))), costs)
    gain = evaluator.baseline.log_loss - evaluator(*biased.apply(scores)).log_loss
    if gain * len(scores) > 2 + math.log(rivals):
        return biased, True
    shares = class_shares(study.labelled.labels, study.labelled.weights, len(study.classes))
    faint = Calibration(_FAINT * biased.calibration.sharpness, np.log(shares))
    return Postprocessing(faint, costs), False


def add_up_folds(study: Study, member: Candidate, weight: float) -> WeightedFit:
    """A bagged member's fits on every fold as one, over the encoding of every row."""
    total = learner_for(member.options).add_up([fit.structure for fit in member.fits])
    fit = replace(member.fits[0], encoding=study.shared_encoding(member.options), structure=total)
    return fit, weight / len(member.fits)


def fits_own_rows(study: Study, model: Finalist) -> bool:
    """Whether a model beats the class shares on its training rows, weighed as in the fit."""
    rows, criterion = study.examples, study.criterion
    weights, parts = criterion.fit_weights(rows), np.arange(len(rows)) % PARTS
    evaluator = Evaluator("log_loss", rows.labels, weights, parts, criterion.weighted_costs)
    return evaluator.beats_baseline(evaluator(*model.assemble(study).predict(rows.values)[:2]))
