"""What a worker does for each type of job."""

from collections.abc import Callable
from functools import partial

from annealed.cluster.trials import map_trials
from annealed.jobs.run import Run
from annealed.jobs.states import JobType
from annealed.jobs.training import list_seen, open_study
from annealed.models.publishing import publish
from annealed.models.schemas import Promote
from annealed.predictions.tasks import evaluate, predict
from annealed_engine import training
from annealed_engine.learners.base import Context


def train(run: Run) -> None:
    study = open_study(run.backend, run.request, run.allocate)
    outcome = training.train(
        study,
        Context(pulse=run.pulse, report=run.report),
        map_trials=partial(map_trials, run, study),
        checkpoint=run.read_checkpoint(),
        save_checkpoint=run.offer_checkpoint,
        count_threads=run.seat.count_threads,
    )
    promote = run.request["promote"]
    publish(
        run,
        study,
        outcome,
        name=run.request["model_name"],
        seen=list_seen(run.request["dataset_id"], study.settings),
        promote=promote and Promote.model_validate(promote),
    )


TASKS: dict[JobType, Callable[[Run], None]] = {
    "train": train,
    "evaluate": evaluate,
    "predict": predict,
}
