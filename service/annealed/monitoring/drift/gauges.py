"""The Prometheus gauges of drift. They come from the database, so every replica gives the same.

One row moves a distance, and two scrapes would then show which bin it fell in. A caller who
brought every column to the brink with rows of its own could read as much from their alarms. So a
key that may not see rows gets one alarm for the whole model.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress

from prometheus_client.core import GaugeMetricFamily, Metric
from sqlalchemy import select

from annealed.errors import NotFound
from annealed.models.side_files import PROFILE
from annealed.models.tables import ModelRow, SideFileRow
from annealed.monitoring.drift import periods, service
from annealed.monitoring.drift.periods import DAY, HOUR
from annealed.monitoring.drift.tables import CountsRow
from annealed.web.runtime import Runtime
from annealed_engine.metrics.drift import Drift

WINDOWS = {"1h": HOUR, "24h": DAY}
FEWEST_ROWS = 200
"""A window with fewer has no gauges: too few to judge by, and to hide one row among."""
_MOST_COLUMNS = 50
"""Each column is one more series for Prometheus to store."""
_CACHED_S = 3
"""How long figures are reused, since any key may scrape as often as it likes."""
_LABELS = ["model", "version", "window"]


class DriftGauges:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._lock = threading.Lock()
        self._windows: list[tuple[list[str], Drift]] = []
        """The values of `_LABELS`, and the drift that they label."""
        self._stale_at = 0.0

    def alarms(self) -> Iterator[Metric]:
        model = GaugeMetricFamily("annealed_drifted", "1 if the model has drifted.", labels=_LABELS)
        for labels, drift in self._read():
            model.add_metric(labels, drift.drifted)
        yield model

    def figures(self) -> Iterator[Metric]:
        moved = GaugeMetricFamily(
            "annealed_drifted_column", "1 for a column that has.", labels=[*_LABELS, "column"]
        )
        columns = GaugeMetricFamily(
            "annealed_drift_distance", "How far a column has moved.", labels=[*_LABELS, "column"]
        )
        predictions = GaugeMetricFamily(
            "annealed_drift_prediction_distance", "How far the answers have.", labels=_LABELS
        )
        errors = GaugeMetricFamily(
            "annealed_expected_error", "The error, estimated without labels.", labels=_LABELS
        )
        for labels, drift in self._read():
            for each in drift.columns[:_MOST_COLUMNS]:
                columns.add_metric([*labels, each.name], each.distance)
                if each.drifted:
                    moved.add_metric([*labels, each.name], 1)
            predictions.add_metric(labels, drift.predictions.distance)
            if drift.expected_error is not None:
                errors.add_metric(labels, drift.expected_error)
        yield from (moved, columns, predictions, errors)

    def _read(self) -> list[tuple[list[str], Drift]]:
        # A scrape that meets another, perhaps held up by an outage, takes the last figures.
        if time.monotonic() >= self._stale_at and self._lock.acquire(blocking=False):
            try:
                self._windows = list(self._measure(time.time()))
                self._stale_at = time.monotonic() + _CACHED_S
            finally:
                self._lock.release()
        return self._windows

    def _measure(self, now: float) -> Iterator[tuple[list[str], Drift]]:
        database, since = self._runtime.database, now - max(WINDOWS.values())
        is_recent = CountsRow.seconds <= HOUR, CountsRow.start >= int(since) - HOUR
        query = (
            select(ModelRow.id, ModelRow.name, ModelRow.version, SideFileRow.file_key)
            .join(SideFileRow)
            .where(SideFileRow.name == PROFILE)
            .where(ModelRow.id.in_(select(CountsRow.model_id).where(*is_recent)))
        )
        with database.read() as session:
            models = session.execute(query).all()
        for model_id, name, version, profile_key in models:
            sums = dict.fromkeys(WINDOWS, periods.add_up([]))
            with database.read() as session:
                tallies = periods.read(session, model_id, since)
            for tally in tallies:
                for window, seconds in WINDOWS.items():
                    if tally.last_at >= now - seconds:
                        sums[window] += tally
            for window, tally in sums.items():
                if tally.rows >= FEWEST_ROWS:
                    with suppress(NotFound):  # The model was deleted meanwhile.
                        drift = service.measure(self._runtime, profile_key, tally)
                        yield [name, str(version), window], drift
