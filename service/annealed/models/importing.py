"""Registering a native file. The pool runs this, since a large one takes a while to check."""

from pathlib import Path

from annealed.models import service
from annealed.models.schemas import Model
from annealed.models.targets import choose_name
from annealed.store.backend import current_backend
from annealed.store.idempotency import Idempotency
from annealed_engine.export import native


def import_model(path: Path, name: str | None, default_name: str, call: Idempotency) -> Model:
    backend = current_backend()
    classifier = native.load(path.read_bytes())
    with service.saving(backend, classifier) as saved, backend.database.write() as session:
        if made := call.recall(session):
            return service.present(service.find(session, made))
        row = saved.register(
            session, choose_name(session, classifier.settings.target, name, default_name)
        )
        call.remember(session, row.id)
        return service.present(row)
