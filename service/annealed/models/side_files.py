"""Files beside a model's own, such as its held-out predictions.

Nothing opens one to list or show a model, and none is part of its size.
The versions of one fit share them, and the last to be deleted takes them along.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import orjson
from sqlalchemy import select
from sqlalchemy.orm import Session

from annealed.errors import NotFound
from annealed.models.tables import ModelRow, SideFileRow
from annealed.store import storage
from annealed.store.backend import Backend
from annealed_engine.classifier.fitted import Classifier
from annealed_engine.export import native

PROFILE = "profile"
"""The training profile, which the model's own file holds too if `max_bytes` leaves room."""
EFFECTS, MEDIANS = "effects", "medians"
"""JSON: each column's effect across its range, and the median row of each prototype."""


def keys_of(session: Session, model_id: str) -> dict[str, str]:
    """The keys of a model's side files, by name."""
    rows = session.scalars(select(SideFileRow).where(SideFileRow.model_id == model_id))
    return {row.name: row.file_key for row in rows}


def read(backend: Backend, model_id: str, name: str) -> bytes | None:
    """A side file's content, or `None` if the model has none, as an imported one has not."""
    with backend.database.read() as session:
        row = session.get(SideFileRow, (model_id, name))
    return None if row is None else backend.storage.read(row.file_key)


def read_json(backend: Backend, model_id: str, name: str) -> Any:
    return orjson.loads(read(backend, model_id, name) or b"null")


def with_profile(backend: Backend, classifier: Classifier, key: str | None) -> Classifier:
    """The classifier with its stored profile, or as it is if that file has been lost."""
    if classifier.profile is None and key is not None:
        with suppress(NotFound):
            return replace(classifier, profile=native.PROFILES.load(backend.storage.read(key)))
    return classifier


def release(session: Session, model: ModelRow) -> None:
    """Discard the side files and the trace of a model, less those that another version has."""
    keys = {*keys_of(session, model.id).values(), model.trace_key}
    sides = select(SideFileRow.file_key).where(
        SideFileRow.file_key.in_(keys), SideFileRow.model_id != model.id
    )
    traces = select(ModelRow.trace_key).where(ModelRow.name == model.name, ModelRow.id != model.id)
    shared = {*session.scalars(sides), *session.scalars(traces)}
    storage.discard(session, *filter(None, keys - shared))
