"""Thins a task's steps to as many events as are worth storing."""

import threading
import time
from typing import Any

MIN_INTERVAL_S, INTERVAL_SHARE = 0.05, 0.01
"""The interval grows with the job's age, so a job of any length has at most about 1,000 events."""
RARE_PHASES = ("candidate", "induce")
"""Each step of these says something that the next does not repeat, so all are kept."""


class Progress:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: list[dict[str, Any]] = []
        self._latest: dict[str, Any] | None = None
        self._started_at = self._due_at = time.monotonic()

    @property
    def has_news(self) -> bool:
        return bool(self._kept) or (self._latest is not None and time.monotonic() >= self._due_at)

    def offer(self, step: dict[str, Any]) -> None:
        with self._lock:
            if step.get("phase") in RARE_PHASES:
                self._keep_latest()
                self._kept.append(step)
                return
            if step.get("phase") == "fold" and self._latest is not None:
                # It has only progress to tell, and must not push out a step that has details.
                step = self._latest | {"progress": step["progress"]}
            self._latest = step
            if time.monotonic() >= self._due_at:
                self._keep_latest()

    def take(self) -> list[dict[str, Any]]:
        """The steps kept since the last call, ending with the latest."""
        with self._lock:
            self._keep_latest()
            steps, self._kept = self._kept, []
            return steps

    def _keep_latest(self) -> None:
        if self._latest is not None:
            self._kept.append(self._latest)
            self._latest = None
            now = time.monotonic()
            self._due_at = now + max(MIN_INTERVAL_S, INTERVAL_SHARE * (now - self._started_at))
