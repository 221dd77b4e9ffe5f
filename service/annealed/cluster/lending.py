"""The subtasks of a job, shared between its own worker and those that are free.

The job's worker takes subtasks from the front of the list, and lends one of the next few. It waits
only for a subtask that another worker has started, and takes back any other. So a job cannot
deadlock, however few workers there are and whatever becomes of them.
"""

import pickle
import threading
from bisect import insort
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from operator import neg
from typing import Any, Generic, TypeVar
from uuid import uuid4

from distributed import Client, Future

from annealed.cluster import connection, internals, tasks
from annealed.jobs.attempt import Attempt
from annealed.store.backend import current_backend
from annealed_engine.learners.base import Context

T = TypeVar("T")
SubtaskT = TypeVar("SubtaskT")
LEND_AFTER_S = 0.03
"""A round that is over by then would have spent longer on the way to another worker."""
RECRUIT_INTERVAL_S = 0.25
"""The longest that a worker stands free unasked. Each look is a call to the scheduler."""
LOOKAHEAD = 4
"""Few, since under a time limit a fold is of use only with all of its trials."""
CHECK_INTERVAL_S = 0.1
"""How late a waiting worker notices a cancellation, or a lent subtask that has not started."""


@cache
def _client() -> Client:
    settings = current_backend().settings
    return Client(
        settings.scheduler, security=connection.credentials(settings), set_as_default=False
    )


def _ask(question: Callable[..., T], *arguments: object) -> T | None:
    """The scheduler's answer, or `None` if it is gone: that must not fail the job."""
    with suppress(Exception):
        answer: T = _client().run_on_scheduler(question, *arguments)
        return answer
    return None


def _count_free_workers() -> int:
    return _ask(internals.count_free_workers) or 0


@contextmanager
def preparing_a_helper(attempt: Attempt) -> Iterator[None]:
    """Have a free worker call the job's `open_subtasks` while its own worker is getting ready."""
    with ExitStack() as stack:
        if _count_free_workers():
            with suppress(Exception):
                stack.callback(_submit(attempt, None, 1).release)
        yield


class Round(Generic[SubtaskT, T]):
    """One list of subtasks, from when it is handed in until each has a result."""

    def __init__(
        self,
        attempt: Attempt,
        run: Callable[[SubtaskT, Context], T],
        subtasks: Sequence[SubtaskT],
        *,
        preference: Callable[[int], Any] = neg,
        max_held: int | None = None,
    ) -> None:
        """`run` does here what the runner from the job's `open_subtasks` does elsewhere.

        Of the next few positions, that of the highest `preference` is lent. Once `max_held` results
        wait for an earlier one, no later subtask is started.
        """
        self._attempt, self._run, self._subtasks = attempt, run, subtasks
        self._preference, self._max_held = preference, max_held or len(subtasks)
        self._changed = threading.Condition()
        self._is_over = threading.Event()
        self._waiting = list(range(len(subtasks)))
        self._lent: dict[int, Future[bytes | None]] = {}
        self._results: dict[int, T] = {}
        self._errors: dict[int, Exception] = {}

    def results(self) -> Generator[T, None, None]:
        """The results, or the first error, in order whoever ran them. Close it to stop early."""
        threading.Thread(target=self._recruit, name="recruiter", daemon=True).start()
        try:
            for due in range(len(self._subtasks)):
                while due not in self._results:
                    if due in self._errors:
                        raise self._errors.pop(due)
                    self._work_towards(due)
                yield self._results.pop(due)
        finally:
            self._is_over.set()
            with self._changed:
                self._waiting.clear()
                while self._lent:
                    self._lent.popitem()[1].release()

    def _work_towards(self, due: int) -> None:
        """Run one subtask here, or wait a little for those that are lent."""
        self._attempt.check_cancelled()
        with self._changed:
            is_free = due in self._waiting[:1] or self._may_start()
            index = self._waiting.pop(0) if is_free else None
            if index is None and (due in self._results or self._changed.wait(CHECK_INTERVAL_S)):
                return
        if index is None:
            self._take_back_unstarted()
        else:
            self._run_here(index)

    def _may_start(self) -> bool:
        return bool(self._waiting) and len(self._results) < self._max_held and not self._errors

    def _run_here(self, index: int) -> None:
        context = Context(
            threads=self._attempt.count_threads(side_by_side=1 + len(self._waiting)),
            check_cancelled=self._attempt.check_cancelled,
            report=self._attempt.report,
        )
        try:
            self._results[index] = self._run(self._subtasks[index], context)
        except Exception as error:
            self._errors[index] = error

    def _take_back_unstarted(self) -> None:
        with self._changed:
            lent = dict(self._lent)
        started = _ask(internals.list_started, [future.key for future in lent.values()]) or []
        with self._changed:
            for index, future in lent.items():
                if future.key not in started and self._lent.get(index) is future:
                    self._lent.pop(index).release()
                    insort(self._waiting, index)

    def _recruit(self) -> None:
        """Start a lender for each worker that is free, or comes free."""
        pause = LEND_AFTER_S
        while not self._is_over.wait(pause):
            if self._may_start():
                for _ in range(min(_count_free_workers(), len(self._waiting))):
                    threading.Thread(target=self._lend, name="lender", daemon=True).start()
            pause = min(1.5 * pause, RECRUIT_INTERVAL_S)  # short rounds need early looks

    def _lend(self) -> None:
        """Keep one subtask with the cluster, until none may start or one comes back undone."""
        while True:
            with self._changed:
                if not self._may_start():
                    return
                index = max(self._waiting[:LOOKAHEAD], key=self._preference)
                future = _submit(self._attempt, self._subtasks[index], len(self._waiting) + 1)
                self._lent[index] = future
                self._waiting.remove(index)
            answer = None
            # Whatever went wrong there, the subtask runs again here, where an error fails the job.
            with suppress(Exception):
                answer = future.result()
            with self._changed:
                if self._lent.get(index) is not future:
                    return
                if answer is None:
                    insort(self._waiting, index)
                else:
                    self._results[index] = pickle.loads(answer)
                del self._lent[index]
                self._changed.notify()
            if answer is None:
                return


def _submit(attempt: Attempt, subtask: object, side_by_side: int) -> "Future[bytes | None]":
    future: Future[bytes | None] = _client().submit(
        tasks.run_subtask,
        attempt.job_id,
        attempt.number,
        pickle.dumps((subtask, side_by_side)),
        key=f"subtask-{uuid4().hex}",
        priority=tasks.SUBTASK_PRIORITY,
    )
    return future
