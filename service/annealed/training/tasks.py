"""What a worker does with a training job."""

from dataclasses import replace
from functools import partial

from annealed.cluster.trials import map_trials, reading_ahead
from annealed.jobs.attempt import Attempt
from annealed.jobs.kind import JobKind, TrialRunner
from annealed.store.backend import Backend
from annealed.training import unlogged
from annealed.training.publishing import publish
from annealed.training.schemas import StoredTraining, TrainingResult
from annealed.training.service import list_seen, open_study
from annealed_engine import training
from annealed_engine.learners.base import Context
from annealed_engine.numerics.arrays import Allocate
from annealed_engine.selection.trials import run_trial
from annealed_engine.training.warm_up import warm_up


def train(attempt: Attempt, request: StoredTraining) -> None:
    study = open_study(attempt.backend, request, attempt.allocate)
    with reading_ahead(attempt, study):
        outcome = training.train(
            study,
            Context(check_cancelled=attempt.check_cancelled, report=attempt.report),
            map_trials=partial(map_trials, attempt, study),
            checkpoint=attempt.read_checkpoint(),
            save_checkpoint=attempt.offer_checkpoint,
            count_threads=attempt.count_threads,
        )
    assert request.model_name is not None, "settled at submission"
    publish(
        attempt,
        study,
        replace(outcome, notices=unlogged.warn(request.left_out) + outcome.notices),
        name=request.model_name,
        seen=list_seen(request.dataset_id, study.settings),
        promote=request.promote,
        reason=request.reason,
    )


def open_trials(backend: Backend, request: StoredTraining, allocate: Allocate) -> TrialRunner:
    study = open_study(backend, request, allocate)
    study.read()
    return partial(run_trial, study)


TRAIN = JobKind(
    "train", StoredTraining, train, result=TrainingResult, open_trials=open_trials, warm_up=warm_up
)
