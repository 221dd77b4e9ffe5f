"""Registering a native file. The pool runs this, since a large one takes a while to check."""

from pathlib import Path

from annealed.models import service
from annealed.models.schemas import Model
from annealed.store.backend import current_backend
from annealed.store.idempotency import Idempotency
from annealed_engine.export import native


def import_model(path: Path, name: str, call: Idempotency) -> Model:
    backend = current_backend()
    classifier = native.load(path.read_bytes())
    with service.saving(backend, classifier) as saved, backend.database.write() as session:
        if made := call.recall(session):
            return service.present(service.find(session, made))
        row = saved.register(session, name)
        call.remember(session, row.id)
        return service.present(row)
