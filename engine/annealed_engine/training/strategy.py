"""The stages that a job's request calls for: a search, a teacher and its students, or one fit."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from annealed_engine.errors import OutOfTime
from annealed_engine.learners.kinds import LEARNERS
from annealed_engine.selection.candidates import Candidate
from annealed_engine.selection.comparison import choose
from annealed_engine.selection.rounding import WIDTHS
from annealed_engine.selection.study import OPEN, SMALLEST, Brief, Study
from annealed_engine.selection.time_limit import FITTING_ENDS, SEARCH_ENDS, TEACHER_ENDS
from annealed_engine.settings import CommitteeOptions, LearnerOptions
from annealed_engine.training.finalists import Finalist, Teacher, fits_own_rows
from annealed_engine.training.fitter import Fitter
from annealed_engine.training.refitting import deliver

_FEWEST_ROWS_TO_POOL = 200
"""With nothing held out, fewer rows are safer with a linear model."""
_ROWS_TO_DISTIL = range(500, 100_001)
"""On fewer rows a committee knows no more than its student, and on more it takes too long."""


def finalists(fitter: Fitter) -> Iterator[Finalist]:
    """Models, best first. One may outgrow `max_bytes`, so the caller may ask for more."""
    study, portfolio = fitter.study, fitter.study.portfolio
    if not study.folds:
        return _unvalidated(fitter)
    if portfolio.must_distil or (portfolio.may_distil and len(study.examples) in _ROWS_TO_DISTIL):
        return _distilled(fitter)
    if study.max_bytes is None:
        return deliver(fitter, _open_field(fitter, SEARCH_ENDS), OPEN)
    return _within(fitter, study.max_bytes)


def smallest(fitter: Fitter, folds: Sequence[int]) -> Iterator[Finalist]:
    """The smallest model of each lane, best first. They owe nothing to the job's own limit."""
    study = fitter.study
    study.use_folds(folds)
    lanes = study.portfolio.lanes(study.classes, is_small=True)
    if not folds:
        return (_fit_once(fitter, [each], SMALLEST).rounded(WIDTHS[0]) for each in lanes)
    firsts = [
        next(LEARNERS[each.kind].propose(each, study.problem(each, folds[0], SMALLEST))).options
        for each in lanes
    ]
    if not (field := fitter.search.try_out(firsts, dict.fromkeys(folds, SMALLEST), None)):
        raise fitter.too_short()
    return deliver(fitter, field, SMALLEST)


def _within(fitter: Fitter, limit: int) -> Iterator[Finalist]:
    """The best model of any size, in case it fits; and then its students."""
    study, teacher, final = fitter.study, None, Brief(limit)
    briefs = dict.fromkeys(study.folds, final)
    if study.portfolio.has_core and _has_time_for_a_teacher(fitter):
        field = _open_field(fitter, TEACHER_ENDS)
        searched, best = study.folds, choose(field, by_size=False)
        yield (whole := next(deliver(fitter, [best], OPEN, TEACHER_ENDS, rivals=field)))
        final = Brief(limit, whole.assemble(study))
        teacher = Teacher(whole.candidate or best, study.folds)
        briefs = Teacher(best, searched).briefs(study)
        study.use_folds(searched)
    field = [each for each in _race(fitter, briefs, SEARCH_ENDS) if each.bytes <= limit]
    yield from (replace(each, teacher=teacher) for each in deliver(fitter, field, final))


def _distilled(fitter: Fitter) -> Iterator[Finalist]:
    """Search as usual; then a committee teaches a model like the best, to join the field."""
    study, is_required = fitter.study, fitter.study.portfolio.must_distil
    field = _open_field(fitter, TEACHER_ENDS if is_required else SEARCH_ENDS)
    teacher, student, brief = None, None, OPEN
    try:
        if is_required or (not fitter.search.ran_out_of_time and _has_time_for_a_teacher(fitter)):
            teacher, student = _teach(fitter, choose(field, by_size=False).options)
    except OutOfTime:
        fitter.ran_out_of_time = True
    if teacher and student:
        field = [student] if is_required else [*field, student]
        if choose(field, by_size=False) is student:
            brief = Brief(teacher=next(deliver(fitter, [teacher.candidate], OPEN)).assemble(study))
    return (replace(each, teacher=teacher) for each in deliver(fitter, field, brief))


def _teach(fitter: Fitter, best: LearnerOptions) -> tuple[Teacher | None, Candidate | None]:
    """A committee and its student, both fitted on every fold, unless time ends first."""
    study, search, deadline = fitter.study, fitter.search, fitter.deadline(SEARCH_ENDS)
    asked = [
        LEARNERS[each.kind].settle(each, study.problem(each, study.folds[0]))
        for each in study.portfolio.default_members(study.classes)
    ]
    if not (members := search.try_out(asked, dict.fromkeys(study.folds, OPEN), deadline)):
        return None, None
    teacher = Teacher(search.pool(members), study.folds)
    student = _as_student(study, best, study.folds[0])
    return teacher, next(iter(search.try_out([student], teacher.briefs(study), deadline)), None)


def _as_student(study: Study, best: LearnerOptions, fold: int | None) -> LearnerOptions:
    asked, problem = study.settings.algorithm, study.problem(best, fold)
    student: LearnerOptions = LEARNERS[best.kind].as_student(asked, best, problem)
    return student


def _has_time_for_a_teacher(fitter: Fitter) -> bool:
    study, limit = fitter.study, fitter.study.settings.time_limit_s
    core = filter(study.portfolio.is_core, study.portfolio.default_members(study.classes))
    return (
        limit is None or len(study.folds) * sum(map(fitter.forecast, core)) < TEACHER_ENDS * limit
    )


def _race(fitter: Fitter, briefs: dict[int, Brief], ends: float) -> list[Candidate]:
    # A first fold may take the time of a refit too, but a teacher's must leave its students some.
    first_fold_ends = ends + FITTING_ENDS - SEARCH_ENDS
    deadlines = map(fitter.deadline, (ends, first_fold_ends, FITTING_ENDS))
    if not (field := fitter.search.race(briefs, *deadlines)):
        raise fitter.too_short()
    return field


def _open_field(fitter: Fitter, ends: float) -> list[Candidate]:
    """The candidates of a search with no limit on size, and any committee of them."""
    study = fitter.study
    field = _race(fitter, dict.fromkeys(study.folds, OPEN), ends)
    if not study.portfolio.may_pool:
        return field
    committee = fitter.search.pool(field)
    if study.portfolio.must_pool:
        return [committee]
    if len(committee.members) > 1 or any(map(study.adds_up, committee.options.models())):
        return [*field, committee]
    fitter.search.candidates.pop()
    return field


def _unvalidated(fitter: Fitter) -> Iterator[Finalist]:
    """With no rows held out: a committee of fixed members if one is due, and then each lane."""
    study, portfolio, limit = fitter.study, fitter.study.portfolio, fitter.study.max_bytes
    brief, lanes = Brief(limit), portfolio.lanes(study.classes, is_small=limit is not None)
    has_enough = len(study.examples) >= _FEWEST_ROWS_TO_POOL
    if portfolio.must_pool or (portfolio.has_core and has_enough and not limit):
        asked = study.settings.algorithm.models() or portfolio.default_members(study.classes)
        yield _fit_once(fitter, asked, brief, is_pool=True)
    if portfolio.must_distil:
        teacher = _fit_once(fitter, portfolio.default_members(study.classes), OPEN, is_pool=True)
        usual = LEARNERS[lanes[0].kind].settle(lanes[0], study.problem(lanes[0]))
        lanes, brief = [_as_student(study, usual, None)], Brief(teacher=teacher.assemble(study))
    for options in lanes:
        model = _fit_once(fitter, [options], brief)
        # With no rows to show what rounding loses, it goes only as far as the limit needs.
        yield from [model, *map(model.rounded, WIDTHS[::-1] if limit else ())]


def _fit_once(
    fitter: Fitter, asked: Sequence[LearnerOptions], brief: Brief, *, is_pool: bool = False
) -> Finalist:
    """A model with fixed defaults, fitted on every row."""
    study = fitter.study
    members = [LEARNERS[x.kind].settle(x, study.problem(x, None, brief)) for x in asked]
    # With no calibration to align its members, a committee leaves costs to its decision.
    fits = [fitter.fit_every_row(x, None, 0.0, brief, not is_pool) for x in members]
    options = CommitteeOptions(members=tuple(members)) if is_pool else members[0]
    model = Finalist([(fit, 1 / len(fits)) for fit in fits], options)
    if any(fit.was_cut_short for fit in fits) and not fits_own_rows(study, model):
        raise fitter.too_short(fold=None)
    return model
