"""The routes under `/v1/datasets`."""

from http import HTTPStatus
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from annealed.datasets import service, tasks
from annealed.datasets.schemas import (
    MAX_NAME_LENGTH,
    Dataset,
    DatasetOptions,
    DatasetRequest,
    UploadFields,
)
from annealed.datasets.uploads import describe_form, receive_body, receive_upload
from annealed.errors import Busy, Conflict, UnsupportedMediaType
from annealed.store.backend import with_backend
from annealed.store.pagination import Page
from annealed.web.dependencies import IdempotencyKey, PagingDep, RuntimeDep
from annealed.web.openapi import reference, request_body
from annealed.web.problems import responses

router = APIRouter(prefix="/v1/datasets", tags=["datasets"])

Search = Annotated[
    str | None,
    Query(
        max_length=MAX_NAME_LENGTH,
        pattern=r"^[^\x00]*$",
        description="Only datasets whose name holds this text, in any case.",
    ),
]

BODIES = DatasetOptions, DatasetRequest
"""For the OpenAPI document, since no signature mentions them."""

# The routes read their own bodies, so that a file goes to the data folder and JSON to the pool.
_FILE = describe_form(
    {
        "name": {"type": "string", "maxLength": MAX_NAME_LENGTH},
        "options": reference(DatasetOptions),
    },
    encoding={"options": {"contentType": "application/json"}},
)
# Java's generator makes one method of a route, for its first form, and fails on a second model.
_JSON_OR_FILE = {
    "application/json": {
        "schema": reference(DatasetRequest),
        "example": {"rows": [{"spots": 12, "label": "ripe"}, {"spots": 1, "label": "unripe"}]},
    },
    "multipart/form-data": {
        "schema": {
            "type": "object",
            "required": ["file"],
            "additionalProperties": True,
            "description": "The form of `POST /v1/datasets/upload`.",
        }
    },
}
_CREATES: dict[str, Any] = {
    "status_code": HTTPStatus.CREATED.value,
    "response_model": Dataset,
    "responses": responses(UnsupportedMediaType, Busy),
}


@router.post("", openapi_extra=request_body(_JSON_OR_FILE), **_CREATES)
async def create_dataset(
    request: Request, runtime: RuntimeDep, key: IdempotencyKey = None
) -> Response:
    """Upload a file of any format, send rows as JSON, join datasets, or take a model's log."""
    if not request.headers.get("content-type", "").lower().startswith("application/json"):
        return await upload_dataset(request, runtime, key)
    async with receive_body(request, runtime) as path:
        open_log: tasks.OpenLog = request.app.state.open_log
        response = await runtime.upload_pool.respond(tasks.create_from_json, path, key, open_log)
    response.status_code = HTTPStatus.CREATED
    return response


@router.post("/upload", openapi_extra=_FILE, **_CREATES)
async def upload_dataset(
    request: Request, runtime: RuntimeDep, key: IdempotencyKey = None
) -> Response:
    """As `POST /v1/datasets` with a file, for generated clients, which know one body a route."""
    async with receive_upload(request, runtime, UploadFields.model_fields) as upload:
        response = await runtime.upload_pool.respond(tasks.create_from_file, upload, key)
    response.status_code = HTTPStatus.CREATED
    return response


@router.get("", response_model=Page[Dataset], responses=responses(Busy))
async def list_datasets(runtime: RuntimeDep, paging: PagingDep, search: Search = None) -> Response:
    """Newest first. A page of wide datasets ends before `limit`."""
    return await runtime.quick_pool.respond(with_backend, service.list_page, paging, search)


@router.get("/{dataset_id}", response_model=Dataset, responses=responses(Busy))
async def get_dataset(dataset_id: str, runtime: RuntimeDep) -> Response:
    return await runtime.quick_pool.respond(with_backend, service.show, dataset_id)


@router.get("/{dataset_id}/rows", response_model=Page[dict[str, Any]], responses=responses(Busy))
async def list_dataset_rows(dataset_id: str, runtime: RuntimeDep, paging: PagingDep) -> Response:
    """Objects by column name, with numbers as numbers, dates in UTC and `null` where missing."""
    page = await runtime.quick_pool.run(tasks.list_rows, dataset_id, paging)
    return Response(page, media_type="application/json")


@router.delete("/{dataset_id}", status_code=204, responses=responses(Conflict))
def delete_dataset(dataset_id: str, runtime: RuntimeDep) -> None:
    """Refused while a job needs the dataset. The models trained on it keep working."""
    service.delete(runtime, dataset_id)
