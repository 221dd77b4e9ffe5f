"""The stages that a job's request calls for: a search, a teacher and its students, or one fit."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from annealed_engine.errors import OutOfTime
from annealed_engine.learners.kinds import learner_for
from annealed_engine.selection.candidates import Candidate, choose
from annealed_engine.selection.progress import divide
from annealed_engine.selection.rounding import WIDTHS
from annealed_engine.selection.study import SMALLEST, UNCOMPRESSED, Compression, Study
from annealed_engine.selection.time_limit import SEARCH_ENDS, TEACHER_ENDS
from annealed_engine.settings import CommitteeOptions, LearnerOptions
from annealed_engine.training.finalists import Finalist, fits_own_rows
from annealed_engine.training.refitting import deliver
from annealed_engine.training.trainer import Trainer

_FEWEST_COMMITTEE_ROWS = 200
"""With nothing held out, fewer rows are safer with a linear model."""
_ROWS_TO_DISTIL = range(500, 100_001)
"""On fewer rows a committee knows no more than its student, and on more it takes too long."""
_NEARLY_SOLVED = 0.02
"""A model with this share of a guess's error and loss has too little left to learn."""


def finalists(trainer: Trainer) -> Iterator[Finalist]:
    """Models, best first. One may outgrow `max_bytes`, so the caller may ask for more."""
    study, portfolio = trainer.study, trainer.study.portfolio
    if not study.folds:
        return _unvalidated(trainer)
    if portfolio.must_distil or (portfolio.may_distil and len(study.examples) in _ROWS_TO_DISTIL):
        return _distilled(trainer)
    if study.max_bytes is None:
        return deliver(trainer, _search_freely(trainer, SEARCH_ENDS), UNCOMPRESSED)
    return _under_size_limit(trainer, study.max_bytes)


def smallest(trainer: Trainer, folds: Sequence[int]) -> Iterator[Finalist]:
    """The smallest model of each lane, best first. They owe nothing to the job's own limit."""
    study = trainer.study
    study.use_folds(folds)
    lanes = study.portfolio.lanes(is_small=True)
    if not folds:
        models = _settled(study, lanes, None, SMALLEST)
        return (_fit_once(trainer, [each], SMALLEST).rounded(WIDTHS[0]) for each in models)
    firsts = [
        next(learner_for(each).propose(each, study.problem(each, folds[0], SMALLEST))).options
        for each in lanes
    ]
    firsts = list(study.accepted(firsts, folds[0], SMALLEST))
    if not (found := trainer.try_out(firsts, SMALLEST, math.inf)):
        raise trainer.too_short()
    return deliver(trainer, found, SMALLEST)


def _under_size_limit(trainer: Trainer, limit: int) -> Iterator[Finalist]:
    """The best model of any size, in case it fits; and then its students."""
    study, teacher, compression = trainer.study, None, Compression(limit)
    if study.portfolio.has_bagged_lanes and _has_time_for_a_teacher(trainer):
        found = _search_freely(trainer, TEACHER_ENDS)
        searched, best = study.folds, choose(found, by_size=False)
        yield (whole := next(deliver(trainer, [best], UNCOMPRESSED, TEACHER_ENDS, rivals=found)))
        teacher = whole.candidate or best
        teachers = teacher.by_fold(study) | {None: whole.assemble(study)}
        study.use_folds(searched)
        compression = Compression(limit, teachers | best.by_fold(study))
    found = [each for each in _race(trainer, compression, SEARCH_ENDS) if each.bytes <= limit]
    yield from (replace(each, teacher=teacher) for each in deliver(trainer, found, compression))


def _distilled(trainer: Trainer) -> Iterator[Finalist]:
    """Search as usual; then a committee teaches a model like the best, to compete with the rest."""
    study, is_required = trainer.study, trainer.study.portfolio.must_distil
    found = _search_freely(trainer, TEACHER_ENDS if is_required else SEARCH_ENDS)
    best, teacher, compression = choose(found, by_size=False), None, UNCOMPRESSED
    students: list[Candidate] = []
    try:
        if is_required or _may_gain(trainer, best):
            teacher = _fit_teacher(trainer)
        if teacher:
            compression = Compression(teachers=teacher.by_fold(study))
            student = _as_student(study, best.options, study.folds[0])
            students = trainer.try_out([student], compression, SEARCH_ENDS)
    except OutOfTime:
        trainer.ran_out_of_time = True
    found = students if students and is_required else found + students
    if teacher and choose(found, by_size=False) in students:
        whole = next(deliver(trainer, [teacher], UNCOMPRESSED)).assemble(study)
        compression = Compression(teachers={**compression.teachers, None: whole})
    else:
        compression = UNCOMPRESSED
    return (replace(each, teacher=teacher) for each in deliver(trainer, found, compression))


def _may_gain(trainer: Trainer, best: Candidate) -> bool:
    """Whether a teacher is worth its time, which is several times that of the search."""
    own, guess = best.losses, trainer.study.evaluator.baseline
    has_room = (
        own.error > _NEARLY_SOLVED * guess.error
        or own.criterion.value > _NEARLY_SOLVED * guess.criterion.value
    )
    return has_room and not trainer.ran_out_of_time and _has_time_for_a_teacher(trainer)


def _fit_teacher(trainer: Trainer) -> Candidate | None:
    """A committee of fixed members, fitted on every fold, unless time ends first."""
    study = trainer.study
    asked = list(_settled(study, study.portfolio.default_members(), study.folds[0]))
    members = trainer.try_out(asked, UNCOMPRESSED, SEARCH_ENDS)
    return trainer.add_committee(members) if members else None


def _settled(
    study: Study,
    lanes: Iterable[LearnerOptions],
    fold: int | None,
    compression: Compression = UNCOMPRESSED,
) -> Iterator[LearnerOptions]:
    """The lanes with each open option at its default, less those that their learners decline."""
    defaults = (learner_for(x).settle(x, study.problem(x, fold, compression)) for x in lanes)
    return study.accepted(defaults, fold, compression)


def _as_student(study: Study, best: LearnerOptions, fold: int | None) -> LearnerOptions:
    asked, problem = study.settings.algorithm, study.problem(best, fold)
    student: LearnerOptions = learner_for(best).as_student(asked, best, problem)
    return student


def _has_time_for_a_teacher(trainer: Trainer) -> bool:
    study, limit = trainer.study, trainer.study.settings.time_limit_s
    bagged = filter(study.portfolio.is_bagged, study.portfolio.default_members())
    return not limit or len(study.folds) * sum(map(trainer.forecast, bagged)) < TEACHER_ENDS * limit


def _race(trainer: Trainer, compression: Compression, ends: float) -> list[Candidate]:
    if not (found := trainer.race(compression, ends)):
        raise trainer.too_short()
    return found


def _search_freely(trainer: Trainer, ends: float) -> list[Candidate]:
    """The candidates of a search with no limit on size, and any committee of them."""
    study = trainer.study
    found = _race(trainer, UNCOMPRESSED, ends)
    if not study.portfolio.allows_committee:
        return found
    committee = trainer.add_committee(found)
    if study.portfolio.requires_committee:
        return [committee]
    if len(committee.members) > 1 or any(map(study.adds_up, committee.options.models())):
        return [*found, committee]
    trainer.candidates.pop()
    return found


def _unvalidated(trainer: Trainer) -> Iterator[Finalist]:
    """With no rows held out: a committee of fixed members if one is due, and then each lane."""
    study, portfolio, limit = trainer.study, trainer.study.portfolio, trainer.study.max_bytes
    lanes = portfolio.lanes(is_small=limit is not None)
    compression = Compression(limit)
    has_enough = len(study.examples) >= _FEWEST_COMMITTEE_ROWS
    if portfolio.requires_committee or (portfolio.has_bagged_lanes and has_enough and not limit):
        asked = study.settings.algorithm.models() or portfolio.default_members()
        members = list(_settled(study, asked, None, compression))
        yield _fit_once(trainer, members, compression, is_committee=True)
    if portfolio.must_distil:
        members = list(_settled(study, portfolio.default_members(), None))
        teacher = _fit_once(trainer, members, UNCOMPRESSED, is_committee=True)
        lanes = [_as_student(study, next(_settled(study, lanes, None)), None)]
        compression = Compression(teachers={None: teacher.assemble(study)})
    for options in _settled(study, lanes, None, compression):
        model = _fit_once(trainer, [options], compression)
        # With no rows to show what rounding loses, it goes only as far as the limit needs.
        yield from [model, *map(model.rounded, WIDTHS[::-1] if limit else ())]


def _fit_once(
    trainer: Trainer,
    members: Sequence[LearnerOptions],
    compression: Compression,
    *,
    is_committee: bool = False,
) -> Finalist:
    """A model with these settled options, fitted on every row."""
    study = trainer.study
    spans = divide(trainer.progress.for_final_fits(), [1] * len(members))
    # With no calibration to align its members, a committee leaves costs to its decision.
    fits = [
        trainer.fit_every_row(x, None, span, compression, not is_committee)
        for x, span in zip(members, spans, strict=True)
    ]
    options = CommitteeOptions(members=tuple(members)) if is_committee else members[0]
    model = Finalist([(fit, 1 / len(fits)) for fit in fits], options)
    if any(fit.was_cut_short for fit in fits) and not fits_own_rows(study, model):
        raise trainer.too_short(fold=None)
    return model
