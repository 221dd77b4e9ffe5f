"""A trial: one candidate fitted on one fold. It is what workers are sent."""

import time
from dataclasses import dataclass

from annealed_engine.errors import OutOfTime
from annealed_engine.learners.base import Context, Fit, Step
from annealed_engine.learners.kinds import fit_model
from annealed_engine.numerics.arrays import Floats
from annealed_engine.selection.progress import Span, paced
from annealed_engine.selection.study import UNCOMPRESSED, Compression, Study
from annealed_engine.settings import LearnerOptions
from annealed_engine.structures.pooling import Pooling


@dataclass(frozen=True, eq=False)
class Trial:
    """One candidate's options, to be fitted on one fold."""

    candidate: int
    lane: int
    fold: int
    options: LearnerOptions
    compression: Compression = UNCOMPRESSED
    deadline: float | None = None
    """On the clock of `time.time`, which is the one that machines share."""
    start: Fit | None = None
    """A warm start."""
    span: Span = (0.0, 0.0)
    forecast: float = 0.0
    """About how many seconds it will take, so that the long ones can be started first."""


@dataclass(frozen=True, eq=False)
class TrialResult:
    """A trial's fit, and its scores for the fold's held-out rows."""

    fit: Fit
    scores: Floats
    """(held-out rows, classes)."""
    seconds: float


def run_trial(study: Study, trial: Trial, context: Context) -> TrialResult | None:
    """Fit a candidate on a fold and score its held-out rows; `None` if time was up."""
    began = time.monotonic()
    deadline = None if trial.deadline is None else began + trial.deadline - time.time()
    if deadline is not None and deadline <= began:
        return None

    def report(step: Step) -> None:
        # The first fold's steps stand for all, and the rest give only progress.
        bare = {"phase": "fold", "progress": step["progress"]}
        context.report(step | {"candidate": trial.candidate} if trial.fold == 0 else bare)

    # Fits that will be added up gain by differing.
    seed = study.settings.seed + trial.fold * study.portfolio.is_bagged(trial.options)
    inner = Context(
        seed, context.threads, deadline, context.check_cancelled, paced(report, trial.span)
    )
    try:
        problem = study.problem(trial.options, trial.fold, trial.compression)
        fit = fit_model(problem, trial.options, inner, trial.start)
    except OutOfTime:
        return None
    return TrialResult(fit, score_fold(study, fit, trial.fold), time.monotonic() - began)


def score_fold(study: Study, fit: Fit, fold: int) -> Floats:
    """A fit's class scores for the rows that a fold holds out."""
    if (scores := fit.held_out_scores) is None:
        matrix = fit.encoding.transform(study.held_out(fold).values, study.allocate)
        scores = fit.structure.scores(matrix)
    pooling = Pooling(fit.structure.output_classes, len(study.classes))
    return pooling(scores)
