"""Evaluations and batches in SQL, and what is checked before their jobs are accepted."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from annealed.datasets import service as datasets
from annealed.datasets.tables import DatasetRow
from annealed.errors import NotFound
from annealed.jobs.service import NewJob
from annealed.models import service as models
from annealed.models.cache import LoadedModel
from annealed.models.tables import EVALUATION, MetricsRow, ModelRow
from annealed.predictions.schemas import (
    Batch,
    BatchRequest,
    Evaluation,
    EvaluationRequest,
    ScoringRequest,
)
from annealed.predictions.tables import BatchRow
from annealed.store import storage
from annealed.store.backend import Backend, current_backend
from annealed.store.pagination import Page, Paging, paginate
from annealed_engine.columns.labels import find_column
from annealed_engine.columns.names import match_names, quote
from annealed_engine.columns.segments import find_segment_columns


def plan_evaluation(model: LoadedModel, request: EvaluationRequest) -> NewJob:
    """In the pool: refuse what can be seen to be wrong without reading a row."""
    source = datasets.open_by_id(current_backend(), request.dataset_id)
    classifier = model.classifier
    classifier.decision_rule(request.decision)
    classifier.schema.check_fits(source, "The dataset")
    find_column(source, classifier.settings.target, "The model's target")
    segment_by = request.segment_by
    if segment_by is None:
        offered = [column.name for column in source.columns]
        segment_by = tuple(match_names(classifier.settings.segment_by, offered).values())
    found = [column.name for column in find_segment_columns(source, segment_by)]
    return _new_job(model, request, segment_by=found)


def plan_batch(model: LoadedModel, request: BatchRequest) -> NewJob:
    """As `plan_evaluation`, for a batch."""
    source = datasets.open_by_id(current_backend(), request.dataset_id)
    model.classifier.decision_rule(request.decision)
    if request.absent == "error":
        model.classifier.schema.check_fits(source, "The dataset")
    kept = [find_column(source, name, "keep_columns").name for name in request.keep_columns]
    return _new_job(model, request, keep_columns=list(dict.fromkeys(kept)))


def _new_job(model: LoadedModel, request: ScoringRequest, **resolved: object) -> NewJob:
    stored = {"model_id": model.entry.id, **request.model_dump(mode="json"), **resolved}
    return NewJob(stored, [(DatasetRow, request.dataset_id), (ModelRow, model.entry.id)])


def list_evaluations(backend: Backend, ref: str, paging: Paging) -> Page[Evaluation]:
    with backend.database.read() as session:
        model_id = models.find(session, ref).id
        query = select(MetricsRow).filter_by(model_id=model_id, split=EVALUATION)
        return paginate(session, query, MetricsRow.id, paging, _present_evaluation)


def _present_evaluation(row: MetricsRow) -> Evaluation:
    shared = {name: getattr(row, name) for name in Evaluation.model_fields if name != "metrics"}
    return Evaluation(metrics=row.whole(), **shared)


def list_batches(backend: Backend, paging: Paging, model_id: str | None) -> Page[Batch]:
    query = select(BatchRow) if model_id is None else select(BatchRow).filter_by(model_id=model_id)
    with backend.database.read() as session:
        return paginate(session, query, BatchRow.id, paging, Batch.model_validate)


def find_batch(session: Session, batch_id: str) -> BatchRow:
    row = session.get(BatchRow, batch_id) if batch_id.isalnum() else None
    if row is None:
        raise NotFound("batch_not_found", f"There is no batch {quote(batch_id)}.")
    return row


def delete_batch(backend: Backend, batch_id: str) -> None:
    with backend.database.write() as session:
        row = find_batch(session, batch_id)
        storage.discard(session, row.file_key)
        session.delete(row)
