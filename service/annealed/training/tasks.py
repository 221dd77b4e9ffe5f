"""What a worker does with a training job."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial

from annealed.cluster.lending import Round, preparing_a_helper
from annealed.jobs.attempt import Attempt
from annealed.jobs.kind import JobKind, SubtaskRunner
from annealed.store.backend import Backend
from annealed.training.publishing import publish
from annealed.training.schemas import StoredTraining, TrainingResult
from annealed.training.service import open_study
from annealed_engine import training
from annealed_engine.learners.base import Context
from annealed_engine.numerics.arrays import Allocate
from annealed_engine.selection.study import Study
from annealed_engine.selection.trials import Trial, TrialResult, run_trial
from annealed_engine.training.warm_up import warm_up

READ_AHEAD_VALUES = 200_000
"""From this size up, a second worker reads the table early. A smaller one is read in less time
than it takes to ask another worker to."""


def train(attempt: Attempt, request: StoredTraining) -> None:
    study = open_study(attempt.backend, request, attempt.allocate)
    with preparing_a_helper(attempt) if _is_worth_reading_ahead(study) else nullcontext():
        outcome = training.train(
            study,
            Context(check_cancelled=attempt.check_cancelled, report=attempt.report),
            map_trials=partial(_share_trials, attempt, study),
            checkpoint=attempt.read_checkpoint(),
            save_checkpoint=attempt.offer_checkpoint,
            count_threads=attempt.count_threads,
        )
    publish(attempt, request, study, outcome)


def _is_worth_reading_ahead(study: Study) -> bool:
    is_large = study.labelled.source.row_count * len(study.schema.columns) >= READ_AHEAD_VALUES
    is_searched = study.portfolio.spans_kinds and study.settings.validation.implied_method != "none"
    return is_large and is_searched


def _share_trials(
    attempt: Attempt, study: Study, trials: Sequence[Trial]
) -> list[TrialResult | None]:
    """Run trials here and on free workers. Lending costs the same for any, so the longest go."""
    run = partial(run_trial, study)
    shared = Round(attempt, run, trials, preference=lambda at: (trials[at].forecast, at))
    return list(shared.results())


def open_trials(backend: Backend, request: StoredTraining, allocate: Allocate) -> SubtaskRunner:
    study = open_study(backend, request, allocate)
    study.read()
    return partial(run_trial, study)


TRAIN = JobKind(
    "train",
    StoredTraining,
    train,
    result=TrainingResult,
    open_subtasks=open_trials,
    warm_up=warm_up,
)
