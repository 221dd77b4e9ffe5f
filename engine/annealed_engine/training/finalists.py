"""The fits that may be delivered, and the checks that each has learned something."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.errors import Notice
from annealed_engine.learners.kinds import learner_for
from annealed_engine.metrics.headline import GUESSING
from annealed_engine.numerics.precision import Bits
from annealed_engine.selection.assembly import WeightedFit, assemble
from annealed_engine.selection.baseline import anchor_to_shares, baseline_losses, has_learned
from annealed_engine.selection.candidates import Candidate, conclude, predict_unchosen
from annealed_engine.selection.comparison import PARTS, Evaluator
from annealed_engine.selection.criterion import Postprocessing
from annealed_engine.selection.rounding import round_fit
from annealed_engine.selection.study import UNCOMPRESSED, Compression, Study
from annealed_engine.settings import ModelOptions
from annealed_engine.training import report

_NOTHING_LEARNED = Notice(
    GUESSING,
    "No model predicted held-out rows better than the class shares do, so this one gives every "
    "row nearly those shares. The columns say too little of the target, or there are too few rows.",
)


@dataclass(frozen=True, eq=False)
class Teacher:
    """A candidate that students learn from, and the folds that it was fitted on."""

    candidate: Candidate
    folds: Sequence[int]

    def compressions(self, study: Study) -> dict[int, Compression]:
        """A fold's student learns from that fold's teacher, who never saw its held-out rows."""
        return {
            fold: Compression(study.max_bytes, self.candidate.assemble(study, place))
            for place, fold in enumerate(self.folds)
        }


@dataclass(frozen=True, eq=False)
class Finalist:
    """A model that may be delivered: weighted fits, with whatever validation found of them."""

    parts: Sequence[WeightedFit]
    options: ModelOptions
    postprocessing: Postprocessing | None = None
    candidate: Candidate | None = None
    validation: report.Split | None = None
    notices: tuple[Notice, ...] = ()
    has_every_row: bool = True
    """Whether no row was held out of the model as a whole."""
    compression: Compression = UNCOMPRESSED
    """What its last fit was asked."""
    weight_bits: Bits | None = None
    teacher: Teacher | None = None

    def rounded(self, bits: Bits) -> "Finalist":
        return replace(self, parts=[(round_fit(fit, bits), weight) for fit, weight in self.parts])

    def assemble(self, study: Study) -> Classifier:
        shares = self.candidate.shares if self.candidate and self.options.is_committee else ()
        classifier = assemble(study, self.parts, self.options, self.postprocessing)
        return replace(classifier, shares=shares, weight_bits=self.weight_bits)


def validate_winner(study: Study, winner: Candidate, field: list[Candidate]) -> Finalist:
    """The winner's first fit, made no worse than the class shares, with its predictions."""
    postprocessing, counts = winner.postprocessing, True
    predictions = predict_unchosen(study, field)
    worst = max(study.evaluator(*predictions).log_loss, winner.losses.log_loss)
    if worst > baseline_losses(study.evaluator).log_loss:
        postprocessing, counts = anchor_to_shares(study, winner, len(field))
        predictions = conclude(
            study, winner.options.kind, postprocessing, winner.held_out_scores(study)
        )
    validation = report.on_held_out(study, study.folds, *predictions)
    notices = () if counts else (_NOTHING_LEARNED,)
    parts, options = winner.on_fold(0), winner.with_length()
    # No device takes free text, and under a limit the weights are rounded already.
    is_open = winner.bits is None and all(column.type != "text" for column in study.schema.columns)
    bits = winner.harmless_bits(study) if is_open else None
    is_whole = study.second is not None
    return Finalist(
        parts, options, postprocessing, winner, validation, notices, is_whole, weight_bits=bits
    )


def add_up_folds(study: Study, member: Candidate, weight: float) -> WeightedFit:
    """A bagged member's fits on every fold as one, over the encoding of every row."""
    total = learner_for(member.options).add_up([fit.structure for fit in member.fits])
    fit = replace(member.fits[0], encoding=study.layout(member.options), structure=total)
    return fit, weight / len(member.fits)


def fits_own_rows(study: Study, model: Finalist) -> bool:
    """Whether a model beats the class shares on its training rows, weighed as in the fit."""
    rows, criterion = study.examples, study.criterion
    weights, parts = criterion.fit_weights(rows), np.arange(len(rows)) % PARTS
    evaluator = Evaluator("log_loss", rows.labels, weights, parts, criterion.weighted_costs)
    return has_learned(evaluator, evaluator(*model.assemble(study).predict(rows.values)[:2]))
