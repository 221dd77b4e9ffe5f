from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from annealed.errors import Busy, UnsupportedMediaType
from annealed.jobs.schemas import Job
from annealed.jobs.service import NewJob
from annealed.jobs.submission import STARTS_JOB, Submission, SubmissionDep
from annealed.models.cache import LoadedModel, with_model
from annealed.models.catalogue import Catalogue, CatalogueDep
from annealed.models.routes import Ref
from annealed.predictions import rows, service
from annealed.predictions.downloads import as_csv, as_parquet
from annealed.predictions.fast_path import answered_by
from annealed.predictions.schemas import (
    Batch,
    BatchFormat,
    BatchRequest,
    Evaluation,
    EvaluationRequest,
    Explanations,
    PredictionRequest,
    Predictions,
    QueryOptions,
)
from annealed.predictions.tasks import EVALUATE, PREDICT
from annealed.store.pagination import Page
from annealed.web.dependencies import PagingDep, RuntimeDep
from annealed.web.json_route import JsonRoute
from annealed.web.problems import responses

router = APIRouter(prefix="/v1", tags=["predictions"], route_class=JsonRoute)

_MEDIA_TYPES: dict[BatchFormat, str] = {
    "csv": "text/csv",
    "parquet": "application/vnd.apache.parquet",
}
_TAKES_ROWS: dict[str, Any] = {
    "responses": responses(UnsupportedMediaType, Busy),
    "openapi_extra": {"requestBody": {"content": {"text/csv": {"schema": {"type": "string"}}}}},
}
InQuery = Annotated[QueryOptions, Query()]


@answered_by(
    rows.predict, router, "/models/{ref}/predict", response_model=Predictions, **_TAKES_ROWS
)
async def predict(ref: Ref, request: PredictionRequest, options: InQuery) -> None:
    """Features bind by name, null is a missing value, and a row's other keys are ignored."""


@answered_by(
    rows.explain, router, "/models/{ref}/explain", response_model=Explanations, **_TAKES_ROWS
)
async def explain(ref: Ref, request: PredictionRequest, options: InQuery) -> None:
    """As `predict`, with a full account of each row's label."""


@router.post("/models/{ref}/evaluations", **STARTS_JOB)
async def start_evaluation(
    ref: Ref, request: EvaluationRequest, catalogue: CatalogueDep, submission: SubmissionDep
) -> Job:
    """Measure the model on a labelled dataset. The result is `{evaluation_id, metrics}`."""
    plan = partial(service.plan_evaluation, request=request)
    return await submission.start(EVALUATE, partial(_prepare, submission, catalogue, ref, plan))


@router.get("/models/{ref}/evaluations")
def list_evaluations(ref: Ref, runtime: RuntimeDep, paging: PagingDep) -> Page[Evaluation]:
    return service.list_evaluations(runtime, ref, paging)


@router.post("/models/{ref}/batches", **STARTS_JOB)
async def start_batch(
    ref: Ref, request: BatchRequest, catalogue: CatalogueDep, submission: SubmissionDep
) -> Job:
    """Score every row of a dataset. The result is `{batch_id, url, rows, failed_rows}`."""
    plan = partial(service.plan_batch, request=request)
    return await submission.start(PREDICT, partial(_prepare, submission, catalogue, ref, plan))


async def _prepare(
    submission: Submission, catalogue: Catalogue, ref: str, plan: Callable[[LoadedModel], NewJob]
) -> NewJob:
    pool = submission.queue.runtime.prediction_pool
    return await pool.run(with_model, await catalogue.resolve(ref), plan)


@router.get("/batches")
def list_batches(
    runtime: RuntimeDep, paging: PagingDep, model_id: str | None = None
) -> Page[Batch]:
    return service.list_batches(runtime, paging, model_id)


@router.get(
    "/batches/{batch_id}",
    response_class=StreamingResponse,
    responses={200: {"content": {media_type: {} for media_type in _MEDIA_TYPES.values()}}},
)
def download_batch(
    batch_id: str, runtime: RuntimeDep, format: BatchFormat = "csv"
) -> StreamingResponse:
    """The kept columns, `label`, a probability for each class, any reasons and any `error`."""
    with runtime.database.read() as session:
        batch = service.find_batch(session, batch_id)
    stream = as_csv if format == "csv" else as_parquet
    return StreamingResponse(
        stream(runtime.storage.open(batch.file_key)),
        headers={"Content-Disposition": f'attachment; filename="{batch.id}.{format}"'},
        media_type=_MEDIA_TYPES[format],
    )


@router.delete("/batches/{batch_id}", status_code=204)
def delete_batch(batch_id: str, runtime: RuntimeDep) -> None:
    service.delete_batch(runtime, batch_id)
