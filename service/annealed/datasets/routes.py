import re
from typing import Any

import orjson
from fastapi import APIRouter, Request, Response

from annealed.datasets import service, tasks
from annealed.datasets.schemas import (
    MAX_NAME_LENGTH,
    Dataset,
    DatasetOptions,
    DatasetRequest,
    UploadFields,
)
from annealed.datasets.uploads import Upload, receive_upload
from annealed.errors import Busy, Conflict, Invalid, TooLarge, UnsupportedMediaType
from annealed.store.pagination import Page
from annealed.web.dependencies import IdempotencyKey, PagingDep, RuntimeDep
from annealed.web.problems import responses
from annealed.web.validation import validated

router = APIRouter(prefix="/v1/datasets", tags=["datasets"])

_SUFFIXES = re.compile(r"(?<=.)(\.[A-Za-z]\w{0,7})?(\.gz)?$")


def _inline_schema(model: type[DatasetOptions | DatasetRequest]) -> dict[str, Any]:
    schema = model.model_json_schema()
    if definitions := schema.pop("$defs", None):
        schema["properties"]["options"] = definitions["ReadingOptions"]
    return schema


# The route reads its own body, so that a file goes to the data folder and JSON to the pool.
_REQUEST_BODY = {
    "required": True,
    "content": {
        "multipart/form-data": {
            "schema": {
                "type": "object",
                "required": ["file"],
                "additionalProperties": False,
                "properties": {
                    "file": {"type": "string", "format": "binary"},
                    "name": {"type": "string", "maxLength": MAX_NAME_LENGTH},
                    "options": _inline_schema(DatasetOptions),
                },
            },
            "encoding": {"options": {"contentType": "application/json"}},
        },
        "application/json": {
            "schema": _inline_schema(DatasetRequest),
            "example": {"rows": [{"spots": 12, "label": "ripe"}, {"spots": 1, "label": "unripe"}]},
        },
    },
}


@router.post(
    "",
    status_code=201,
    responses=responses(UnsupportedMediaType, Busy),
    openapi_extra={"requestBody": _REQUEST_BODY},
)
async def create_dataset(
    request: Request, runtime: RuntimeDep, key: IdempotencyKey = None
) -> Dataset:
    """Upload a file, send rows as JSON, or join datasets. A file's format is told by content."""
    if request.headers.get("content-type", "").lower().startswith("application/json"):
        body = await _read_json(request, runtime.settings.max_body_bytes)
        return await runtime.pool.run(tasks.create_from_json, body, key)
    async with receive_upload(request, runtime, UploadFields.model_fields) as upload:
        fields = _fields(upload)
        return await runtime.pool.run(
            tasks.create_from_file, upload.path, upload.digest, fields, key
        )


@router.get("")
def list_datasets(runtime: RuntimeDep, paging: PagingDep) -> Page[Dataset]:
    """Newest first."""
    return service.list_page(runtime, paging)


@router.get("/{dataset_id}")
def get_dataset(dataset_id: str, runtime: RuntimeDep) -> Dataset:
    return service.show(runtime, dataset_id)


@router.get("/{dataset_id}/rows", response_model=Page[dict[str, Any]], responses=responses(Busy))
async def list_dataset_rows(dataset_id: str, runtime: RuntimeDep, paging: PagingDep) -> Response:
    """Objects by column name, with numbers as numbers, dates in UTC and `null` where missing."""
    page = await runtime.pool.run(tasks.list_rows, dataset_id, paging)
    return Response(page, media_type="application/json")


@router.delete("/{dataset_id}", status_code=204, responses=responses(Conflict))
def delete_dataset(dataset_id: str, runtime: RuntimeDep) -> None:
    """Refused while a job needs the dataset. The models trained on it keep working."""
    service.delete(runtime, dataset_id)


async def _read_json(request: Request, limit: int) -> bytes:
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > limit:
            raise TooLarge(
                "body_too_large",
                f"A JSON body may have {limit:,} bytes (ANNEALED_MAX_BODY_BYTES). "
                "Upload more rows than that as a file.",
            )
    return bytes(body)


def _fields(upload: Upload) -> UploadFields:
    basename = re.split(r"[/\\]", upload.filename)[-1][:MAX_NAME_LENGTH]
    stem = "".join(filter(str.isprintable, _SUFFIXES.sub("", basename, count=1)))
    try:
        options = orjson.loads(upload.fields.get("options", "{}"))
    except orjson.JSONDecodeError as error:
        detail = f"options: not JSON at character {error.pos}: {error.msg}."
        raise Invalid("invalid_request", detail) from None
    return validated(
        UploadFields, {"name": upload.fields.get("name", stem or None), "options": options}
    )
