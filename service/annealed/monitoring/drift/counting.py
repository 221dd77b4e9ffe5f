"""The recorder's consumer that counts served rows."""

import asyncio
import time
from collections.abc import Mapping

from sqlalchemy import select

from annealed.models.cache import LoadedModel
from annealed.models.names import Entry
from annealed.models.tables import ModelRow
from annealed.monitoring.drift import periods
from annealed.monitoring.drift.periods import MINUTE, Tally
from annealed.monitoring.recorder import Consumer, Digester, Unwritten
from annealed.monitoring.served import ServedRows
from annealed.web.runtime import Runtime

ROLL_UP_INTERVAL_S = 30
"""Well within the two minutes after which the first periods are merged."""
_MOST_SECONDS = 30
"""More tallies than this wait only in an outage, and are then merged by the minute to last it."""


class DriftCounting(Consumer[Tally]):
    name = "drift"
    takes_samples = True

    def __init__(self, runtime: Runtime) -> None:
        self._database = database = runtime.database
        runtime.every(
            ROLL_UP_INTERVAL_S, lambda: asyncio.to_thread(periods.roll_up, database, time.time())
        )

    def digester(self, entry: Entry) -> Digester[Tally] | None:
        return count if entry.profile_key else None

    def add(self, digests: list[Tally], digest: Tally) -> None:
        seconds = 1 if len(digests) < _MOST_SECONDS else MINUTE
        if digests and digests[-1].last_at // seconds == digest.last_at // seconds:
            digest += digests.pop()
        digests.append(digest)

    def write(self, unwritten: Mapping[Entry, Unwritten[Tally]]) -> None:
        now = time.time()
        with self._database.write() as session:
            for entry, each in unwritten.items():
                if session.scalar(select(ModelRow.id).filter_by(id=entry.id)) is None:
                    continue
                for tally in each.digests:
                    periods.add(session, entry.id, tally)
                if each.dropped_rows:
                    periods.add(session, entry.id, Tally(now, now, dropped_rows=each.dropped_rows))


def count(model: LoadedModel, served: ServedRows) -> Tally:
    values, decisions, probabilities, times, _, rows = served
    first_at, last_at = float(times[0]), float(times[-1])
    if (profile := model.classifier.profile) is None:  # Its side file is lost.
        return Tally(first_at, last_at, dropped_rows=rows)
    counts = profile.count(values, decisions, probabilities) * (rows / len(values))
    return Tally(first_at, last_at, rows, counts)
