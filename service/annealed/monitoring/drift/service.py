"""A model's drift over a window of time."""

import math
import time
from datetime import UTC, datetime
from functools import lru_cache

import numpy as np
from pydantic import Field

from annealed.errors import Conflict
from annealed.models import service as models
from annealed.models import side_files
from annealed.monitoring.drift import periods
from annealed.monitoring.drift.periods import DAY, Tally
from annealed.store.backend import Backend
from annealed.web.window import Window
from annealed_engine.classifier.profile import TrainingProfile
from annealed_engine.export import native
from annealed_engine.metrics.drift import NO_PROFILE, Drift, measure_drift


class ServedDrift(Drift):
    """The rows that a model served in a window of time, beside those that it was trained on."""

    model_id: str
    first_at: datetime | None = Field(description="When the first of these rows was served.")
    last_at: datetime | None
    dropped_rows: int = Field(description="Served, but not counted, as in a long outage.")


def show(backend: Backend, ref: str, window: Window) -> ServedDrift:
    # Another replica's clock may be ahead of this one's.
    until = window.until.timestamp() if window.until else math.inf
    end = until if window.until else time.time()
    since = window.since.timestamp() if window.since else end - 7 * DAY
    with backend.database.read() as session:
        model = models.find(session, ref)
        profile_key = side_files.keys_of(session, model.id).get(side_files.PROFILE)
        tallies = periods.read(session, model.id, since, until)
    if profile_key is None:
        raise Conflict("no_profile", f"{model.ref} {NO_PROFILE}")
    tally = periods.add_up(tallies)
    first_at, last_at = (
        datetime.fromtimestamp(at, UTC) if tally.rows else None
        for at in (tally.first_at, tally.last_at)
    )
    return ServedDrift(
        **dict(measure(backend, profile_key, tally)),
        model_id=model.id,
        first_at=first_at,
        last_at=last_at,
        dropped_rows=tally.dropped_rows,
    )


def measure(backend: Backend, profile_key: str, tally: Tally) -> Drift:
    profile = _read_profile(backend, profile_key)
    return measure_drift(profile, tally.counts + np.zeros(len(profile.counts)))


@lru_cache(maxsize=128)
def _read_profile(backend: Backend, key: str) -> TrainingProfile:
    return native.PROFILES.load(backend.storage.read(key))
