"""Every table, for whatever needs the whole schema."""

import importlib

from annealed.store.database import Base

for module in (
    "store.storage",
    "store.idempotency",
    "datasets.tables",
    "encoders.tables",
    "jobs.tables",
    "keys.tables",
    "models.tables",
    "monitoring.drift.tables",
    "monitoring.log.tables",
    "predictions.tables",
):
    importlib.import_module(f"annealed.{module}")

metadata = Base.metadata
