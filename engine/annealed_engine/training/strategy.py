"""The stages that a job's request calls for: a search, a teacher and its students, or one fit."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from annealed_engine.errors import OutOfTime
from annealed_engine.learners.kinds import learner_for
from annealed_engine.selection.candidates import Candidate
from annealed_engine.selection.comparison import choose
from annealed_engine.selection.rounding import WIDTHS
from annealed_engine.selection.study import SMALLEST, UNCOMPRESSED, Compression, Study
from annealed_engine.selection.time_limit import FITTING_ENDS, SEARCH_ENDS, TEACHER_ENDS
from annealed_engine.settings import CommitteeOptions, LearnerOptions
from annealed_engine.training.finalists import Finalist, Teacher, fits_own_rows
from annealed_engine.training.refitting import deliver
from annealed_engine.training.trainer import Trainer

_FEWEST_ROWS_TO_POOL = 200
"""With nothing held out, fewer rows are safer with a linear model."""
_ROWS_TO_DISTIL = range(500, 100_001)
"""On fewer rows a committee knows no more than its student, and on more it takes too long."""


def finalists(trainer: Trainer) -> Iterator[Finalist]:
    """Models, best first. One may outgrow `max_bytes`, so the caller may ask for more."""
    study, portfolio = trainer.study, trainer.study.portfolio
    if not study.folds:
        return _unvalidated(trainer)
    if portfolio.must_distil or (portfolio.may_distil and len(study.examples) in _ROWS_TO_DISTIL):
        return _distilled(trainer)
    if study.max_bytes is None:
        return deliver(trainer, _open_field(trainer, SEARCH_ENDS), UNCOMPRESSED)
    return _within(trainer, study.max_bytes)


def smallest(trainer: Trainer, folds: Sequence[int]) -> Iterator[Finalist]:
    """The smallest model of each lane, best first. They owe nothing to the job's own limit."""
    study = trainer.study
    study.use_folds(folds)
    lanes = study.portfolio.lanes(study.classes, is_small=True)
    if not folds:
        return (_fit_once(trainer, [each], SMALLEST).rounded(WIDTHS[0]) for each in lanes)
    firsts = [
        next(learner_for(each).propose(each, study.problem(each, folds[0], SMALLEST))).options
        for each in lanes
    ]
    if not (field := trainer.search.try_out(firsts, dict.fromkeys(folds, SMALLEST), None)):
        raise trainer.too_short()
    return deliver(trainer, field, SMALLEST)


def _within(trainer: Trainer, limit: int) -> Iterator[Finalist]:
    """The best model of any size, in case it fits; and then its students."""
    study, teacher, final = trainer.study, None, Compression(limit)
    compressions = dict.fromkeys(study.folds, final)
    if study.portfolio.has_bagged_lanes and _has_time_for_a_teacher(trainer):
        field = _open_field(trainer, TEACHER_ENDS)
        searched, best = study.folds, choose(field, by_size=False)
        yield (whole := next(deliver(trainer, [best], UNCOMPRESSED, TEACHER_ENDS, rivals=field)))
        final = Compression(limit, whole.assemble(study))
        teacher = Teacher(whole.candidate or best, study.folds)
        compressions = Teacher(best, searched).compressions(study)
        study.use_folds(searched)
    field = [each for each in _race(trainer, compressions, SEARCH_ENDS) if each.bytes <= limit]
    yield from (replace(each, teacher=teacher) for each in deliver(trainer, field, final))


def _distilled(trainer: Trainer) -> Iterator[Finalist]:
    """Search as usual; then a committee teaches a model like the best, to join the field."""
    study, is_required = trainer.study, trainer.study.portfolio.must_distil
    field = _open_field(trainer, TEACHER_ENDS if is_required else SEARCH_ENDS)
    teacher, student, compression = None, None, UNCOMPRESSED
    try:
        if is_required or (not trainer.search.ran_out_of_time and _has_time_for_a_teacher(trainer)):
            teacher, student = _teach(trainer, choose(field, by_size=False).options)
    except OutOfTime:
        trainer.ran_out_of_time = True
    if teacher and student:
        field = [student] if is_required else [*field, student]
        if choose(field, by_size=False) is student:
            compression = Compression(
                teacher=next(deliver(trainer, [teacher.candidate], UNCOMPRESSED)).assemble(study)
            )
    return (replace(each, teacher=teacher) for each in deliver(trainer, field, compression))


def _teach(trainer: Trainer, best: LearnerOptions) -> tuple[Teacher | None, Candidate | None]:
    """A committee and its student, both fitted on every fold, unless time ends first."""
    study, search, deadline = trainer.study, trainer.search, trainer.deadline(SEARCH_ENDS)
    asked = [
        learner_for(each).settle(each, study.problem(each, study.folds[0]))
        for each in study.portfolio.default_members(study.classes)
    ]
    if not (members := search.try_out(asked, dict.fromkeys(study.folds, UNCOMPRESSED), deadline)):
        return None, None
    teacher = Teacher(search.pool(members), study.folds)
    student = _as_student(study, best, study.folds[0])
    return teacher, next(
        iter(search.try_out([student], teacher.compressions(study), deadline)), None
    )


def _as_student(study: Study, best: LearnerOptions, fold: int | None) -> LearnerOptions:
    asked, problem = study.settings.algorithm, study.problem(best, fold)
    student: LearnerOptions = learner_for(best).as_student(asked, best, problem)
    return student


def _has_time_for_a_teacher(trainer: Trainer) -> bool:
    study, limit = trainer.study, trainer.study.settings.time_limit_s
    bagged = filter(study.portfolio.is_bagged, study.portfolio.default_members(study.classes))
    return (
        limit is None
        or len(study.folds) * sum(map(trainer.forecast, bagged)) < TEACHER_ENDS * limit
    )


def _race(trainer: Trainer, compressions: dict[int, Compression], ends: float) -> list[Candidate]:
    # A first fold may take the time of a refit too, but a teacher's must leave its students some.
    first_fold_ends = ends + FITTING_ENDS - SEARCH_ENDS
    deadlines = map(trainer.deadline, (ends, first_fold_ends, FITTING_ENDS))
    if not (field := trainer.search.race(compressions, *deadlines)):
        raise trainer.too_short()
    return field


def _open_field(trainer: Trainer, ends: float) -> list[Candidate]:
    """The candidates of a search with no limit on size, and any committee of them."""
    study = trainer.study
    field = _race(trainer, dict.fromkeys(study.folds, UNCOMPRESSED), ends)
    if not study.portfolio.allows_committee:
        return field
    committee = trainer.search.pool(field)
    if study.portfolio.requires_committee:
        return [committee]
    if len(committee.members) > 1 or any(map(study.adds_up, committee.options.models())):
        return [*field, committee]
    trainer.search.candidates.pop()
    return field


def _unvalidated(trainer: Trainer) -> Iterator[Finalist]:
    """With no rows held out: a committee of fixed members if one is due, and then each lane."""
    study, portfolio, limit = trainer.study, trainer.study.portfolio, trainer.study.max_bytes
    compression, lanes = (
        Compression(limit),
        portfolio.lanes(study.classes, is_small=limit is not None),
    )
    has_enough = len(study.examples) >= _FEWEST_ROWS_TO_POOL
    if portfolio.requires_committee or (portfolio.has_bagged_lanes and has_enough and not limit):
        asked = study.settings.algorithm.models() or portfolio.default_members(study.classes)
        yield _fit_once(trainer, asked, compression, is_committee=True)
    if portfolio.must_distil:
        teacher = _fit_once(
            trainer, portfolio.default_members(study.classes), UNCOMPRESSED, is_committee=True
        )
        usual = learner_for(lanes[0]).settle(lanes[0], study.problem(lanes[0]))
        lanes, compression = (
            [_as_student(study, usual, None)],
            Compression(teacher=teacher.assemble(study)),
        )
    for options in lanes:
        model = _fit_once(trainer, [options], compression)
        # With no rows to show what rounding loses, it goes only as far as the limit needs.
        yield from [model, *map(model.rounded, WIDTHS[::-1] if limit else ())]


def _fit_once(
    trainer: Trainer,
    asked: Sequence[LearnerOptions],
    compression: Compression,
    *,
    is_committee: bool = False,
) -> Finalist:
    """A model with fixed defaults, fitted on every row."""
    study = trainer.study
    members = [learner_for(x).settle(x, study.problem(x, None, compression)) for x in asked]
    # With no calibration to align its members, a committee leaves costs to its decision.
    fits = [trainer.fit_every_row(x, None, 0.0, compression, not is_committee) for x in members]
    options = CommitteeOptions(members=tuple(members)) if is_committee else members[0]
    model = Finalist([(fit, 1 / len(fits)) for fit in fits], options)
    if any(fit.was_cut_short for fit in fits) and not fits_own_rows(study, model):
        raise trainer.too_short(fold=None)
    return model
