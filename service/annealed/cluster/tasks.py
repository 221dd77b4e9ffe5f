"""The functions that Dask is asked to call.

They take ids and opaque bytes and import little, since the scheduler and the API load them too.
"""

from typing import TYPE_CHECKING, cast

from distributed import get_worker

if TYPE_CHECKING:
    from annealed.cluster.worker import JobWorker

SUBTASK_PRIORITY = -(2**62)
"""Below that of any job, so a free worker takes a queued job before another job's subtask."""


def run_job(job_id: str, generation: int) -> None:
    cast("JobWorker", get_worker()).job_executor.run_job(job_id, generation)


def run_subtask(job_id: str, attempt: int, subtask: bytes) -> bytes | None:
    return cast("JobWorker", get_worker()).job_executor.run_subtask(job_id, attempt, subtask)
