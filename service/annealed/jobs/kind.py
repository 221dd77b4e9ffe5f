"""What the queue and its workers need to know of one type of job."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Generic, TypeAlias, TypeVar

from pydantic import BaseModel

from annealed.jobs.attempt import Attempt
from annealed.store.backend import Backend
from annealed_engine.learners.base import Context
from annealed_engine.numerics.arrays import Allocate

RequestT = TypeVar("RequestT", bound=BaseModel)
SubtaskRunner: TypeAlias = Callable[[Any, Context], object]
"""Runs the subtasks that a job lends to free workers: trials of a search, or blocks of rows."""


@dataclass(frozen=True)
class JobKind(Generic[RequestT]):
    name: str
    """The job's `type`."""
    request: type[RequestT]
    """Reads the request that is stored with the job."""
    run: Callable[[Attempt, RequestT], None]
    """Does the work on a worker, and ends by calling `Attempt.succeed`."""
    _: KW_ONLY
    result: type[BaseModel]
    """Describes what the job's `commit` returns."""
    open_subtasks: Callable[[Backend, RequestT, Allocate], SubtaskRunner] | None = None
    """Prepares another worker to help, if the job lends subtasks."""
    warm_up: Callable[[], None] = lambda: None
    """Loads what would slow a worker's first job, before the worker takes any."""
