"""A trial: one candidate fitted on one fold. It is what workers are sent."""

import time
from dataclasses import dataclass

from annealed_engine.classifier.calibration import ScoredRows
from annealed_engine.errors import OutOfTime
from annealed_engine.learners.base import Context, Fit, Step
from annealed_engine.learners.kinds import LEARNERS
from annealed_engine.selection.study import Study
from annealed_engine.settings import LearnerOptions
from annealed_engine.structures.pooling import Pooling


@dataclass(frozen=True, eq=False)
class Trial:
    """One candidate's options, to be fitted on one fold."""

    candidate: int
    fold: int
    options: LearnerOptions
    start: Fit | None
    progress: float
    deadline: float | None
    """On the clock of `time.time`, which is the one that machines share."""


@dataclass(frozen=True, eq=False)
class TrialResult:
    """A trial's fit, and its scores for the fold's held-out rows."""

    fit: Fit
    scored: ScoredRows
    seconds: float


def run_trial(study: Study, trial: Trial, context: Context) -> TrialResult | None:
    """Fit a candidate on a fold and score its held-out rows; `None` if time was up."""
    began = time.monotonic()
    deadline = None if trial.deadline is None else began + trial.deadline - time.time()
    if deadline is not None and deadline <= began:
        return None

    def report(step: Step) -> None:
        if trial.fold == 0:
            context.report(step | {"candidate": trial.candidate, "progress": trial.progress})

    inner = Context(study.settings.seed, context.threads, deadline, context.check_cancelled, report)
    try:
        problem = study.problem(trial.options, trial.fold)
        fit = LEARNERS[trial.options.kind].fit(problem, trial.options, inner, trial.start)
    except OutOfTime:
        return None
    return TrialResult(fit, score_fold(study, fit, trial.fold), time.monotonic() - began)


def score_fold(study: Study, fit: Fit, fold: int) -> ScoredRows:
    """A fit's class scores for the rows that a fold holds out."""
    rows = study.held_out[fold]
    scores = fit.structure.scores(fit.encoding.transform(rows.values, study.allocate))
    pooling = Pooling(fit.structure.cell_classes, len(study.classes))
    return ScoredRows(pooling(scores), rows.labels, rows.row_weights)
