"""Registering a native file. The pool runs this, since a large one takes a while to check."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from annealed.models import contents, service
from annealed.models.history import Cause
from annealed.models.schemas import Model
from annealed.models.targets import choose_name
from annealed.store.backend import current_backend
from annealed.store.idempotency import Idempotency
from annealed.store.pagination import MAX_LIMIT
from annealed_engine.classifier.fitted import Classifier
from annealed_engine.errors import InvalidData, InvalidSettings
from annealed_engine.explanations import explain, find_reasons
from annealed_engine.explanations.listings import list_weights
from annealed_engine.export import native


def import_model(
    path: Path, name: str | None, default_name: str, cause: Cause, call: Idempotency
) -> Model:
    backend = current_backend()
    classifier = read_file(path.read_bytes())
    with service.saving(backend, classifier) as saved, backend.database.write() as session:
        if made := call.recall(session):
            return service.present(service.find(session, made))
        name = choose_name(session, classifier.settings.target, name, default_name)
        row = saved.register(session, name, "imported", cause)
        call.remember(session, row.id)
        return service.present(row)


def read_file(data: bytes) -> Classifier:
    """The file's model, tried in each use that its routes will make of it."""
    classifier = native.load(data, is_foreign=True)
    with native.blaming_the_file():
        for member in classifier.members:
            # A row with every column meets the weights that a blank one leaves out.
            full = np.full((1, member.encoding.width), 1e-3, np.float32)
            native.check_finite(member.structure.scores(full))
        for row in ({}, contents.typical_row(classifier)):
            with suppress(InvalidData):  # a made-up row may be refused, as a user's may
                values = classifier.schema.parse_rows([row], absent="missing")
                explain(classifier, values)
                find_reasons(classifier, values, 1, classifier.predict(values))
        with suppress(InvalidSettings):  # only some kinds have weights
            list_weights(classifier, 0, MAX_LIMIT)
    return classifier
