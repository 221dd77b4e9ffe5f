"""The table of job kinds, and a worker that runs them."""

from typing import Any

from annealed.cluster import worker
from annealed.cluster.machine import WorkerSlot
from annealed.jobs.kind import JobKind
from annealed.predictions.tasks import EVALUATE, PREDICT
from annealed.settings import Settings
from annealed.training.tasks import TRAIN

_KINDS: list[JobKind[Any]] = [TRAIN, EVALUATE, PREDICT]
JOB_KINDS = {kind.name: kind for kind in _KINDS}


def run_worker(settings: Settings, slot: WorkerSlot) -> None:
    worker.run_worker(settings, slot, JOB_KINDS)
