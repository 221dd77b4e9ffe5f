"""A search's trials, shared between the job's own worker and those that are free.

The job's worker takes trials from the front of the list, and lends the longest of the next few. It
waits only for a trial that another worker has started, and takes back any other. So a search
cannot deadlock, however few workers there are and whatever becomes of them.
"""

import pickle
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from itertools import islice
from typing import TypeVar
from uuid import uuid4

from distributed import Client, Future

from annealed.cluster import connection, internals, tasks
from annealed.jobs.attempt import Attempt
from annealed.store.backend import current_backend
from annealed_engine.learners.base import Context
from annealed_engine.selection.study import Study
from annealed_engine.selection.trials import Trial, TrialResult, run_trial

T = TypeVar("T")
LEND_AFTER_S = 0.03
"""A round that is over by then would have spent longer on the way to another worker."""
RECRUIT_INTERVAL_S = 0.25
LOOKAHEAD = 4
"""Few, since under a time limit a fold is of use only with all of its trials."""
CHECK_INTERVAL_S = 0.1
READ_AHEAD_VALUES = 200_000
"""A smaller table is read in less time than it takes to ask."""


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


def map_trials(attempt: Attempt, study: Study, trials: Sequence[Trial]) -> list[TrialResult | None]:
    return _Round(attempt, study, trials).complete()


@contextmanager
def reading_ahead(attempt: Attempt, study: Study) -> Iterator[None]:
    """Have a free worker read the job's rows while its own worker does."""
    is_large = study.labelled.source.row_count * len(study.schema.columns) >= READ_AHEAD_VALUES
    is_searched = study.portfolio.spans_kinds and study.settings.validation.implied_method != "none"
    with ExitStack() as stack:
        if is_large and is_searched and _count_free_workers():
            with suppress(Exception):
                stack.callback(_submit(attempt, None, 1).release)
        yield


class _Round:
    """One list of trials, from when it is handed in until each has a result."""

    def __init__(self, attempt: Attempt, study: Study, trials: Sequence[Trial]) -> None:
        self._attempt = attempt
        self._study = study
        self._trials = trials
        self._changed = threading.Condition()
        self._is_over = threading.Event()
        self._waiting = deque(range(len(trials)))
        self._lent: dict[int, Future[bytes | None]] = {}
        self._results: dict[int, TrialResult | None] = {}

    def complete(self) -> list[TrialResult | None]:
        threading.Thread(target=self._recruit, name="recruiter", daemon=True).start()
        try:
            while len(self._results) < len(self._trials):
                self._attempt.check_cancelled()
                if (index := self._take()) is not None:
                    self._run_here(index)
                elif not self._await_change():
                    self._take_back_unstarted()
        finally:
            self._is_over.set()
            with self._changed:
                self._waiting.clear()
                while self._lent:
                    self._lent.popitem()[1].release()
        return [self._results[index] for index in range(len(self._trials))]

    def _take(self) -> int | None:
        with self._changed:
            return self._waiting.popleft() if self._waiting else None

    def _run_here(self, index: int) -> None:
        threads = self._attempt.count_threads(side_by_side=1 + len(self._waiting))
        context = Context(
            threads=threads,
            check_cancelled=self._attempt.check_cancelled,
            report=self._attempt.report,
        )
        self._results[index] = run_trial(self._study, self._trials[index], context)

    def _await_change(self) -> bool:
        with self._changed:
            return self._changed.wait_for(
                lambda: bool(self._waiting) or not self._lent, CHECK_INTERVAL_S
            )

    def _take_back_unstarted(self) -> None:
        with self._changed:
            lent = dict(self._lent)
        started = _ask(internals.list_started, [future.key for future in lent.values()]) or []
        with self._changed:
            for index, future in lent.items():
                if future.key not in started and self._lent.get(index) is future:
                    self._lent.pop(index).release()
                    self._waiting.append(index)

    def _recruit(self) -> None:
        """Start a lender for each worker that is free, or comes free."""
        pause = LEND_AFTER_S
        while not self._is_over.wait(pause):
            if self._waiting:
                for _ in range(min(_count_free_workers(), len(self._waiting))):
                    threading.Thread(target=self._lend, name="lender", daemon=True).start()
            pause = min(1.5 * pause, RECRUIT_INTERVAL_S)

    def _lend(self) -> None:
        """Keep one trial with the cluster, until none is left or one comes back undone."""
        while True:
            with self._changed:
                if not self._waiting:
                    return
                ahead = islice(self._waiting, LOOKAHEAD)
                index = max(ahead, key=lambda each: (self._trials[each].forecast, each))
                future = _submit(self._attempt, self._trials[index], len(self._waiting) + 1)
                self._lent[index] = future
                self._waiting.remove(index)
            answer = None
            # Whatever went wrong there, the trial runs again here, where an error fails the job.
            with suppress(Exception):
                answer = future.result()
            with self._changed:
                if self._lent.get(index) is not future:
                    return
                if answer is None:
                    self._waiting.append(index)
                else:
                    self._results[index] = pickle.loads(answer)
                del self._lent[index]
                self._changed.notify()
            if answer is None:
                return


def _submit(attempt: Attempt, trial: Trial | None, side_by_side: int) -> "Future[bytes | None]":
    future: Future[bytes | None] = _client().submit(
        tasks.run_trial,
        attempt.job_id,
        attempt.number,
        pickle.dumps((trial, side_by_side)),
        key=f"trial-{uuid4().hex}",
        priority=tasks.TRIAL_PRIORITY,
    )
    return future
