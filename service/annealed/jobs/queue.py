"""The job queue, as one HTTP process sees it."""

import asyncio
from collections.abc import Collection
from functools import partial
from typing import Annotated

from annealed.jobs.service import collect_metrics
from annealed.jobs.watcher import Alarm, Watcher
from annealed.web.dependencies import from_app
from annealed.web.runtime import Runtime


class JobQueue:
    def __init__(self, runtime: Runtime, job_types: Collection[str]) -> None:
        self.runtime = runtime
        self.job_types = job_types
        self.watcher = Watcher(runtime)
        self.submitting = asyncio.Lock()
        """A burst of jobs queues here. As threads, they would starve the one that is writing."""
        self.submitted = Alarm()
        """Rung for each new job, so that it reaches a worker before the next poll."""
        runtime.collectors.append(partial(collect_metrics, runtime))


QueueDep = Annotated[JobQueue, from_app("queue")]
