"""What is checked when a training job is submitted, and how its worker opens it."""

from functools import partial

from pydantic import ValidationError
from sqlalchemy.orm import Session

from annealed.datasets import service as datasets
from annealed.datasets.embeddings import StoredEmbeddings
from annealed.datasets.tables import DatasetRow
from annealed.encoders import service as encoders
from annealed.encoders.tables import EncoderRow
from annealed.errors import Invalid
from annealed.jobs.service import NewJob, Pin
from annealed.models import service as models
from annealed.models.names import name_from
from annealed.models.tables import ModelRow
from annealed.models.targets import choose_name, reserve_name
from annealed.store.backend import Backend, current_backend
from annealed.training import promotion
from annealed.training.left_out import drop_unlogged
from annealed.training.schemas import StoredTraining, TrainingRequest
from annealed.training.seen import find_seen
from annealed_engine.classifier.fitted import Classifier
from annealed_engine.numerics.arrays import Allocate
from annealed_engine.selection.encoders import AvailableEncoders
from annealed_engine.settings import TrainingSettings
from annealed_engine.training import Study, check


def plan_job(request: TrainingRequest) -> NewJob:
    """In the pool: refuse what can be seen to be wrong, and settle what is left to defaults."""
    backend = current_backend()
    with backend.database.read() as session:
        dataset = datasets.find(session, request.dataset_id)
        like_row = None if request.like is None else models.find(session, request.like)
        added = encoders.list_all(session)
    like = None if like_row is None else models.load_classifier(backend, like_row)
    settings, left_out = _choose_settings(request, like, dataset)
    default_name = like_row.name if like_row else name_from(dataset.name)
    if like_row is not None and "validation" not in request.changes:
        with backend.database.read() as session:
            _require_inherited_dataset(session, like_row, settings.validation.dataset_id)
    seen = find_seen(backend, dataset.id, settings)

    source, *second = (datasets.open_source(backend, row) for row in seen)
    datasets.check_class_count(source, settings.target, backend.settings)
    available = AvailableEncoders(encoders.open_all(backend, added))
    study = Study(
        source, settings, validation_source=next(iter(second), None), like=like, encoders=available
    )
    check(study)
    encoder_ids = [row.id for row in added if row.name in study.encoders.names]
    pins: list[Pin] = [(DatasetRow, row.id) for row in seen]
    pins += [(EncoderRow, encoder_id) for encoder_id in encoder_ids]
    if like_row is not None:
        pins.append((ModelRow, like_row.id))
    if request.promote is not None:
        with backend.database.read() as session:
            name = request.model_name or choose_name(session, settings.target, None, default_name)
        promotion.check(backend, name, request.promote, seen, study)
        pins.append((DatasetRow, request.promote.dataset_id))

    stored = {
        "dataset_id": dataset.id,
        "like": like_row and like_row.id,
        "promote": request.promote and request.promote.model_dump(mode="json"),
        "reason": request.reason,
        **settings.model_dump(mode="json"),
        **({"encoder_ids": encoder_ids} if encoder_ids else {}),
        **({"left_out": left_out} if left_out else {}),
    }
    reserve = partial(reserve_name, request.model_name, default_name)
    return NewJob(stored, pins, reserve)


def open_study(backend: Backend, request: StoredTraining, allocate: Allocate) -> Study:
    settings = TrainingSettings.model_validate(request.changes)
    with backend.database.read() as session:
        like_row = None if request.like is None else models.find(session, request.like)
        offered = [encoders.find(session, each) for each in request.encoder_ids]
    seen = find_seen(backend, request.dataset_id, settings)
    source, *second = (datasets.open_source(backend, row) for row in seen)
    return Study(
        source,
        settings,
        validation_source=next(iter(second), None),
        like=None if like_row is None else models.load_classifier(backend, like_row),
        allocate=allocate,
        encoders=AvailableEncoders(
            encoders.open_all(backend, offered), StoredEmbeddings(backend, seen)
        ),
    )


def _choose_settings(
    request: TrainingRequest, like: Classifier | None, dataset: DatasetRow
) -> tuple[TrainingSettings, list[str]]:
    """The job's settings, and which of those of `like` were left out."""
    if like is None:
        return TrainingSettings.model_validate(request.changes), []
    changes, left_out = drop_unlogged(like.settings, request.changes, dataset)
    try:
        return like.settings.overruled_by(changes), left_out
    except ValidationError as error:
        reason = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise Invalid("invalid_request", f"like: with that model's settings, {reason}.") from None


def _require_inherited_dataset(session: Session, like: ModelRow, dataset_id: str | None) -> None:
    if dataset_id is not None and session.get(DatasetRow, dataset_id) is None:
        raise Invalid(
            "invalid_request",
            f"like: {like.ref} was validated on the dataset {dataset_id}, which is not here. "
            "Give validation anew.",
        )
