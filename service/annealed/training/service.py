"""What is checked when a training job is submitted, and how its worker opens it."""

from collections.abc import Sequence
from functools import partial

from pydantic import ValidationError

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
from annealed.training import promotion, unlogged
from annealed.training.schemas import StoredTraining, TrainingRequest
from annealed_engine.classifier.fitted import Classifier
from annealed_engine.columns.table import TableSource
from annealed_engine.numerics.arrays import Allocate
from annealed_engine.selection.encoders import Offer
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
    seen = list_seen(dataset.id, settings)
    if like_row is not None and "validation" not in request.changes:
        _require_inherited_dataset(backend, like_row, settings.validation.dataset_id)

    source, *second = _open_sources(backend, seen)
    datasets.check_class_count(source, settings.target, backend.settings)
    offer = Offer({row.name: encoders.open_encoder(backend, row) for row in added})
    study = check(
        source, settings, validation_source=next(iter(second), None), like=like, offer=offer
    )
    encoder_ids = [row.id for row in added if row.name in study.encoders.names]
    pins: list[Pin] = [(DatasetRow, dataset_id) for dataset_id in seen]
    pins += [(EncoderRow, encoder_id) for encoder_id in encoder_ids]
    if like_row is not None:
        pins.append((ModelRow, like_row.id))
    if request.promote is not None:
        with backend.database.read() as session:
            name = request.model_name or choose_name(session, settings.target, None, default_name)
        promotion.check(backend, name, request.promote, seen, settings.target, study.schema)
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
    return NewJob("train", stored, pins, reserve)


def open_study(backend: Backend, request: StoredTraining, allocate: Allocate) -> Study:
    settings = TrainingSettings.model_validate(request.changes)
    like = None
    if request.like is not None:
        with backend.database.read() as session:
            like_row = models.find(session, request.like)
        like = models.load_classifier(backend, like_row)
    seen = list_seen(request.dataset_id, settings)
    source, *second = _open_sources(backend, seen)
    return Study(
        source,
        settings,
        validation_source=next(iter(second), None),
        like=like,
        allocate=allocate,
        offer=_open_offer(backend, request.encoder_ids, seen),
    )


def _open_offer(backend: Backend, encoder_ids: Sequence[str], dataset_ids: list[str]) -> Offer:
    with backend.database.read() as session:
        rows = [encoders.find(session, encoder_id) for encoder_id in encoder_ids]
        store = StoredEmbeddings(backend, [datasets.find(session, each) for each in dataset_ids])
    return Offer({row.name: encoders.open_encoder(backend, row) for row in rows}, store)


def list_seen(dataset_id: str, settings: TrainingSettings) -> list[str]:
    """The dataset to train on, then any to validate on."""
    second = settings.validation.dataset_id
    return [dataset_id] if second is None else [dataset_id, second]


def _choose_settings(
    request: TrainingRequest, like: Classifier | None, dataset: DatasetRow
) -> tuple[TrainingSettings, list[str]]:
    """The job's settings, and which of those of `like` were left out."""
    if like is None:
        return TrainingSettings.model_validate(request.changes), []
    changes, left_out = unlogged.leave_out(like.settings, request.changes, dataset)
    try:
        return like.settings.overruled_by(changes), left_out
    except ValidationError as error:
        reason = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise Invalid("invalid_request", f"like: with that model's settings, {reason}.") from None


def _require_inherited_dataset(
    backend: Backend, like_row: ModelRow, dataset_id: str | None
) -> None:
    with backend.database.read() as session:
        if dataset_id is not None and session.get(DatasetRow, dataset_id) is None:
            raise Invalid(
                "invalid_request",
                f"like: {like_row.ref} was validated on the dataset {dataset_id}, which is not "
                "here. Give validation anew.",
            )


def _open_sources(backend: Backend, dataset_ids: list[str]) -> list[TableSource]:
    with backend.database.read() as session:
        rows = [datasets.find(session, dataset_id) for dataset_id in dataset_ids]
    return [datasets.open_source(backend, row) for row in rows]
