"""Fits a search's winner again: on every row, and on the folds that the search did without."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from annealed_engine.selection.assembly import WeightedFit, assemble
from annealed_engine.selection.candidates import Candidate, choose
from annealed_engine.selection.progress import divide
from annealed_engine.selection.race import budget_of
from annealed_engine.selection.rounding import round_fit, rounded_scores
from annealed_engine.selection.study import UNCOMPRESSED, Compression
from annealed_engine.selection.time_limit import FOLDS_END
from annealed_engine.training import report
from annealed_engine.training.finalists import Finalist, add_up_folds, validate_winner
from annealed_engine.training.trainer import Trainer


def deliver(
    trainer: Trainer,
    candidates: Sequence[Candidate],
    compression: Compression,
    folds_end: float = FOLDS_END,
    rivals: Sequence[Candidate] = (),
) -> Iterator[Finalist]:
    """Each candidate, best first: as fitted on every row, and then as it was validated.

    Its metrics allow for having chosen it among `rivals`, by default the candidates that remain.
    """
    study, searched, remaining = trainer.study, trainer.study.folds, list(candidates)
    while remaining:
        winner = choose(remaining, by_size=study.portfolio.prefers_small)
        judged = list(rivals or remaining)
        remaining.remove(winner)
        if winner.options.is_committee:
            if any(map(study.adds_up, winner.options.models())):
                folds = _affordable_folds(trainer, winner)
                winner = trainer.complete(winner, folds, folds_end)
            judged = [winner]
        validated = replace(validate_winner(study, winner, judged), compression=compression)
        if study.second is None:
            yield _on_every_row(trainer, validated, winner)
        yield validated
        # Only a committee's members were fitted on further folds.
        study.use_folds(searched)


def validate_on_spare_folds(trainer: Trainer, model: Finalist) -> Finalist:
    """The latest finalist, with predictions for the rows that its search never held out.

    The fits are made for that alone, so the model stays as it is.
    """
    study, winner, postprocessing = trainer.study, model.candidate, model.postprocessing
    if not (winner and postprocessing and model.validation) or winner.was_cut_short:
        return model
    compression, folds = model.compression, study.spare_folds
    if winner.is_taught and model.teacher:
        compression = _with_spare_teachers(trainer, model.teacher, compression)
        folds = [fold for fold in folds if fold in compression.teachers]
    if not (fitted := trainer.fit_again(winner, folds, compression, FOLDS_END)):
        return model
    weights = winner.members.items()
    scores = [
        sum(w * rounded_scores(study, results[each], fold, winner.bits) for each, w in weights)
        for fold, results in fitted.items()
    ]
    decisions, probabilities = postprocessing.apply(np.concatenate(scores))
    known = model.validation.predictions
    validation = report.on_held_out(
        study,
        [*study.folds, *fitted],
        np.concatenate([known.decisions, decisions]),
        np.concatenate([known.probabilities, probabilities]),
    )
    return replace(model, validation=validation)


def _with_spare_teachers(trainer: Trainer, teacher: Candidate, known: Compression) -> Compression:
    """The compression with a teacher for each spare fold on which one can be fitted in time."""
    study, teachers = trainer.study, dict(known.teachers)
    lacking = [fold for fold in study.spare_folds if fold not in teachers]
    for fold, results in trainer.fit_again(teacher, lacking, UNCOMPRESSED, FOLDS_END).items():
        members = [(results[each].fit, weight) for each, weight in teacher.members.items()]
        teachers[fold] = assemble(study, members, teacher.options, teacher.postprocessing)
    return replace(known, teachers=teachers)


def _on_every_row(trainer: Trainer, validated: Finalist, winner: Candidate) -> Finalist:
    """Each member with its folds added up, or fitted again, or else as it was validated."""
    study, is_committee = trainer.study, winner.options.is_committee
    refitted = [x for x in winner.members if not (is_committee and study.adds_up(x.options))]
    spans = divide(trainer.progress.for_final_fits(), [each.seconds for each in refitted])
    members: list[WeightedFit] = []
    has_every_row = True
    for member, weight in winner.members.items():
        if member in refitted:
            fit = trainer.refit(member, spans[refitted.index(member)], validated.compression)
            members.append((round_fit(fit, member.bits) if fit else member.fits[0], weight))
            has_every_row &= fit is not None
        else:
            members.append(add_up_folds(study, member, weight))
            has_every_row &= len(study.folds) > 1 or list(study.folds) == list(study.plan.final)
    return replace(validated, members=members, has_every_row=has_every_row)


def _affordable_folds(trainer: Trainer, committee: Candidate) -> Sequence[int]:
    """The final folds; fewer on a table so wide that all would take the budget twice over."""
    study = trainer.study
    if study.settings.time_limit_s is not None:
        return study.plan.final
    seconds = sum(map(trainer.forecast, committee.options.models()))
    return study.plan.final[: max(int(2 * budget_of(study) / seconds), len(study.folds))]
