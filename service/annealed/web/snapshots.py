"""What an HTTP process keeps of the database, so that predictions touch no SQL.

Writers raise the revision row (`database.mark_changed`). Each process polls it, reloads when it
has moved, and keeps what it has while the database is away.
"""

import asyncio
import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from sqlalchemy import select
from sqlalchemy.orm import Session

from annealed.errors import DiskFull, Unavailable
from annealed.store.database import Database, Revision

T = TypeVar("T")
POLL_INTERVAL_S = 0.25
"""Well within the second in which every process is promised to follow an alias."""
MISS_INTERVAL_S = 0.02
"""However many unknown keys and names arrive, they cost 50 queries a second."""


class Snapshot(Generic[T]):
    value: T
    """Loaded before the first request, and replaced whole on the event loop."""

    def __init__(self, load: Callable[[Session], T]) -> None:
        self.load = load


class Snapshots:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._snapshots: list[Snapshot[Any]] = []
        self._revision: int | None = None
        self._lock = asyncio.Lock()
        self._checked_at = -MISS_INTERVAL_S
        self.is_current = False
        """Whether the last look at the database succeeded."""

    def register(self, load: Callable[[Session], T]) -> Snapshot[T]:
        """A new snapshot, which `load` fills in a thread. Call this while the app is built."""
        snapshot = Snapshot(load)
        self._snapshots.append(snapshot)
        return snapshot

    async def refresh_on_miss(self) -> None:
        """As `refresh`, for an unknown key or name: a flood of them shares a few queries."""
        if self.is_current:
            await self.refresh(spacing=MISS_INTERVAL_S)

    async def refresh(self, spacing: float = 0) -> None:
        """See every change that was committed before this call, unless the database is away."""
        asked_at = time.monotonic()
        if (pause := self._checked_at + spacing - asked_at) > 0:
            await asyncio.sleep(pause)
        async with self._lock:
            if self._checked_at > asked_at:
                return
            started_at = time.monotonic()
            try:
                changed = await asyncio.to_thread(self._load_if_changed)
            except (Unavailable, DiskFull):
                self.is_current = False
                self._checked_at = time.monotonic()
                return
            if changed is not None:
                self._revision, values = changed
                for snapshot, value in zip(self._snapshots, values, strict=True):
                    snapshot.value = value
            self.is_current = True
            self._checked_at = started_at

    def _load_if_changed(self) -> tuple[int, list[Any]] | None:
        with self._database.read() as session:
            revision = session.scalars(select(Revision.number)).one()
            if revision == self._revision:
                return None
            return revision, [snapshot.load(session) for snapshot in self._snapshots]
