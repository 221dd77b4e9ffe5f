"""Registering a native file. The pool runs this, since a large one takes a while to check."""

from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import numpy as np

from annealed.encoders import service as encoders
from annealed.errors import Forbidden
from annealed.models import contents, service
from annealed.models.history import Cause
from annealed.models.schemas import Model
from annealed.models.targets import choose_name
from annealed.store.backend import Backend, current_backend
from annealed.store.idempotency import Idempotency
from annealed.store.pagination import MAX_LIMIT
from annealed_engine.classifier.fitted import Classifier
from annealed_engine.errors import InvalidData, InvalidSettings
from annealed_engine.explanations import explain, find_reasons
from annealed_engine.explanations.listings import list_weights
from annealed_engine.export import native
from annealed_engine.sentences.encoder import SentenceEncoder


def import_model(
    path: Path,
    name: str | None,
    default_name: str,
    cause: Cause,
    call: Idempotency,
    *,
    may_add_encoders: bool,
) -> Model:
    backend = current_backend()
    read_encoder = partial(encoders.read_files, backend)
    classifier = native.load(path.read_bytes(), is_foreign=True, read_encoder=read_encoder)
    new = _find_new_encoders(backend, classifier, may_add_encoders)
    try_out(classifier)
    with ExitStack() as stack:
        saved = stack.enter_context(service.saving(backend, classifier))
        carried = [stack.enter_context(encoders.saving(backend, each)) for each in new]
        session = stack.enter_context(backend.database.write())
        if made := call.recall(session):
            return service.present(service.find(session, made))
        for each in carried:
            each.register_carried(session)
        name = choose_name(session, classifier.settings.target, name, default_name)
        row = saved.register(session, name, "imported", cause)
        call.remember(session, row.id)
        return service.present(row)


def _find_new_encoders(
    backend: Backend, classifier: Classifier, may_add: bool
) -> list[SentenceEncoder]:
    """The encoders that the file carries and the service lacks. None is run unless allowed."""
    used = classifier.encoding.sentence_encoders.values()
    with backend.database.read() as session:
        new = {x.card.digest: x for x in used if encoders.find_files(session, x.card) is None}
    for each in new.values():
        each.read()
        if not may_add:
            raise Forbidden(
                "forbidden",
                f"The model brings the sentence encoder {each.card.name}, and adding one needs "
                "the role admin.",
            )
    for each in used:
        each.check()
    return list(new.values())


def try_out(classifier: Classifier) -> None:
    """Put a file's model to each use that its routes will make of it."""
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
