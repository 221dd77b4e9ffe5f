"""Counts in SQL, by periods that grow longer with age, so that their number stays bounded."""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from annealed.monitoring.drift.tables import CountsRow
from annealed.store.database import Database
from annealed_engine.numerics.arrays import Doubles

MINUTE, HOUR, DAY = 60, 3600, 86_400
ROLL_UPS = {400 * DAY: 30 * DAY, 8 * DAY: DAY, 2 * HOUR: HOUR, 15 * MINUTE: MINUTE, 2 * MINUTE: 10}
"""From each age, the length of a period. A week, the default window, then has about 500."""


@dataclass(frozen=True)
class Tally:
    """The counts of the rows that were served between two times."""

    first_at: float
    last_at: float
    rows: int = 0
    counts: Doubles = field(default_factory=lambda: np.zeros(1))
    """A lone zero if there are no rows, which adds to counts of any length."""
    dropped_rows: int = 0

    @classmethod
    def of(cls, row: CountsRow) -> "Tally":
        counts = np.frombuffer(zlib.decompress(row.counts), "<f8")
        return cls(row.first_at, row.last_at, row.rows, counts, row.dropped_rows)

    @property
    def nbytes(self) -> int:
        return self.counts.nbytes

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            min(self.first_at, other.first_at),
            max(self.last_at, other.last_at),
            self.rows + other.rows,
            self.counts + other.counts,
            self.dropped_rows + other.dropped_rows,
        )


def add_up(tallies: Iterable[Tally]) -> Tally:
    return sum(tallies, Tally(np.inf, -np.inf))


def add(session: Session, model_id: str, tally: Tally, seconds: int = 1) -> None:
    """Add to the period of this length in which the tally ends."""
    start = int(tally.last_at // seconds * seconds)
    if row := session.get(CountsRow, (model_id, start)):
        tally, seconds = tally + Tally.of(row), max(seconds, row.seconds)
    else:
        session.add(row := CountsRow(model_id=model_id, start=start))
    row.seconds, row.first_at, row.last_at = seconds, tally.first_at, tally.last_at
    row.rows, row.dropped_rows = tally.rows, tally.dropped_rows
    row.counts = zlib.compress(tally.counts.astype("<f8").tobytes(), 1)


def read(session: Session, model_id: str, since: float, until: float = np.inf) -> Iterator[Tally]:
    """The periods whose last row lies in a window, so windows that meet share and miss none."""
    query = select(CountsRow).where(
        CountsRow.model_id == model_id, CountsRow.last_at >= since, CountsRow.last_at < until
    )
    return map(Tally.of, session.scalars(query).all())


def roll_up(database: Database, now: float) -> None:
    """Merge the periods that have come of age. Any number of processes may do so at once."""
    for age, seconds in ROLL_UPS.items():
        is_due = (CountsRow.seconds < seconds) & (
            CountsRow.start < int(now - age) // seconds * seconds
        )
        with database.read() as session:
            model_ids = session.scalars(select(CountsRow.model_id).where(is_due).distinct()).all()
        for model_id in model_ids:
            with database.write(is_durable=False) as session:
                due = select(CountsRow).where(is_due, CountsRow.model_id == model_id)
                _merge(session, session.scalars(due.order_by(CountsRow.start)).all(), seconds)


def _merge(session: Session, rows: Iterable[CountsRow], seconds: int) -> None:
    for _, group in groupby(rows, lambda row: row.start // seconds):
        merged = list(group)
        for row in merged:
            session.delete(row)
        session.flush()
        add(session, merged[0].model_id, add_up(map(Tally.of, merged)), seconds)
