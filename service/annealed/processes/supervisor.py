"""Starts child processes, replaces those that die or freeze, and stops them on a signal."""

import ctypes
import multiprocessing
import multiprocessing.connection
import pkgutil
import signal
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from multiprocessing.sharedctypes import RawValue
from typing import Any

import psutil
import structlog

from annealed.logs import configure_logging
from annealed.processes.children import (
    STOP_SIGNALS,
    begin_child,
    ensure_fork_server,
    start_fork_server,
)
from annealed.settings import Settings

log = structlog.get_logger()
FAILURES = (1, 3)
"""The exit statuses of an uncaught exception, and of uvicorn when it cannot start."""
STARTED_AFTER_S = 20
"""A child that fails sooner than this has failed to start."""
MAX_FAILED_STARTS = 3
"""In a row. The service then stops, since a fault that persists is better seen than retried."""
RESTART_PAUSE_S = 0.05
"""Keeps a child that is killed again and again from taking a whole core."""
FAILED_START_PAUSE_S = 1
"""Gives a passing cause time to clear before the few starts are used up."""
STOP_MARGIN_S = 5
"""Beyond the shutdown timeout, so that a child that keeps to it can exit before it is killed."""
SUSPECT_AFTER_S = 2
"""A child that is silent for this long while the write lock is stuck is taken to hold it."""
LEASES_UNTIL_REPLACED = 4
"""Any other silent child gets longer: one long call into C also silences it."""


@dataclass(frozen=True)
class Child:
    """A process to keep alive."""

    name: str
    entry: str
    """The function to run, as `module:name`. The supervisor itself imports none of them."""
    arguments: tuple[Any, ...]
    is_auxiliary: bool = False
    """It only serves the others: it ignores SIGTERM, and is killed once they have stopped."""


class Supervisor:
    """The parent of every process of a command."""

    def __init__(
        self, settings: Settings, preload: Sequence[str], is_blocked: Callable[[], bool]
    ) -> None:
        """`is_blocked` says whether a lock that every process needs is not being given up."""
        start_fork_server([__name__, *preload])
        self._settings = settings
        self._is_blocked = is_blocked
        self._processes: dict[str, psutil.Process] = {}
        self._signals = 0
        self._has_failed = False

    @property
    def _is_stopping(self) -> bool:
        return self._signals > 0 or self._has_failed

    def run(self, children: Sequence[Child], on_stop: Callable[[], None] = lambda: None) -> bool:
        """Supervise until a signal or a child that cannot start; say whether it was a signal."""
        for number in STOP_SIGNALS:
            signal.signal(number, self._count_signal)
        for child in children:
            threading.Thread(target=self._keep_alive, args=(child,), daemon=True).start()
        while not self._is_stopping:
            time.sleep(0.1)
        log.info("stopping")
        on_stop()
        timeout_s = self._settings.shutdown_timeout_s + STOP_MARGIN_S
        self._stop([child for child in children if not child.is_auxiliary], timeout_s)
        self._stop(children, timeout_s=0)
        return not self._has_failed

    def _count_signal(self, number: int, _frame: object) -> None:
        # Only a second Ctrl-C means haste. A wrapper such as make may repeat SIGTERM by itself.
        self._signals = self._signals + 1 if number == signal.SIGINT else max(self._signals, 1)

    def _keep_alive(self, child: Child) -> None:
        # A fork server that has to be started again inherits this mask.
        signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        failed_starts = 0
        while not self._is_stopping:
            started_at = time.monotonic()
            status = self._run_once(child)
            if self._is_stopping:
                return
            log.warning("process ended", process=child.name, status=status)
            is_failed_start = status in FAILURES and time.monotonic() - started_at < STARTED_AFTER_S
            failed_starts = failed_starts + 1 if is_failed_start else 0
            if failed_starts >= MAX_FAILED_STARTS:
                log.error("process cannot start", process=child.name)
                self._has_failed = True
            time.sleep(FAILED_START_PAUSE_S if is_failed_start else RESTART_PAUSE_S)

    def _run_once(self, child: Child) -> int | None:
        heartbeats = RawValue(ctypes.c_uint64)
        process = multiprocessing.get_context("forkserver").Process(
            target=_run_child, args=(child, heartbeats, self._settings.log_level), name=child.name
        )
        try:
            ensure_fork_server()
            process.start()
        except (OSError, EOFError):
            # The fork server was killed, or died of an import.
            log.exception("process not started", process=child.name)
            return FAILURES[0]
        with suppress(psutil.NoSuchProcess):
            running = self._processes[child.name] = psutil.Process(process.pid)
            log.info("process started", process=child.name, pid=process.pid)
            is_too_late = self._is_stopping
            has_ended = not is_too_late and self._await_end(process, heartbeats)
            # A child also seems to have ended when the process that forked it is killed.
            if not has_ended or not self._is_stopping:
                running.kill()
        process.join()
        return process.exitcode

    def _await_end(self, process: BaseProcess, heartbeats: ctypes.c_uint64) -> bool:
        """Wait until the process ends, or return false once it has been silent for too long."""
        # Seconds are counted, not read off a clock, so that suspending the service is harmless.
        heard, silent_s = 0, 0
        while not multiprocessing.connection.wait([process.sentinel], timeout=1):
            silent_s = silent_s + 1 if 0 < heartbeats.value == heard else 0
            heard = heartbeats.value
            is_overdue = silent_s > LEASES_UNTIL_REPLACED * self._settings.lease_s
            is_suspect = silent_s >= SUSPECT_AFTER_S
            if (is_overdue or (is_suspect and self._is_blocked())) and heartbeats.value == heard:
                log.warning("process frozen", process=process.name)
                return False
        return True

    def _stop(self, children: Sequence[Child], timeout_s: float) -> None:
        processes = [found for child in children if (found := self._processes.get(child.name))]
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.terminate()
        deadline = time.monotonic() + timeout_s
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                    if self._signals > 1 or time.monotonic() > deadline:
                        process.kill()
                    time.sleep(0.02)


def _run_child(child: Child, heartbeats: ctypes.c_uint64, log_level: str) -> None:
    def beat() -> None:
        heartbeats.value += 1

    if not child.is_auxiliary:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})
    begin_child(beat)
    configure_logging(log_level)
    try:
        pkgutil.resolve_name(child.entry)(*child.arguments)
    except Exception:
        log.exception("process failed")
        raise SystemExit(FAILURES[0]) from None
