from typing import Annotated

from fastapi import APIRouter, Path, Request, Response

from annealed.datasets.uploads import describe_form, receive_upload
from annealed.encoders import service
from annealed.encoders.schemas import Encoder, EncoderFields
from annealed.errors import Busy, Conflict, UnsupportedMediaType
from annealed.store.backend import with_backend
from annealed.store.pagination import Page
from annealed.web.dependencies import PagingDep, RuntimeDep
from annealed.web.json_route import JsonRoute
from annealed.web.problems import responses
from annealed.web.validation import validated

router = APIRouter(prefix="/v1/encoders", tags=["encoders"], route_class=JsonRoute)

Ref = Annotated[str, Path(description="A name or an id.")]
_TEXT = {"type": "string"}


@router.post(
    "",
    status_code=201,
    responses=responses(Busy, Conflict, UnsupportedMediaType),
    openapi_extra=describe_form(dict.fromkeys(EncoderFields.model_fields, _TEXT), ["name"]),
)
async def add_encoder(request: Request, response: Response, runtime: RuntimeDep) -> Encoder:
    """Add an encoder.

    `file` is a zip of an encoder's folder: an ONNX file, `tokenizer.json`, and any settings.

    `options` is JSON with any of `pooling`, `prefix` and `max_tokens`, which replace its own.
    """
    async with receive_upload(request, runtime, EncoderFields.model_fields) as upload:
        fields = validated(EncoderFields, upload.fields)
        encoder = await runtime.upload_pool.run(with_backend, service.add, upload.path, fields)
    response.headers["Location"] = f"/v1/encoders/{encoder.name}"
    return encoder


@router.get("")
def list_encoders(runtime: RuntimeDep, paging: PagingDep) -> Page[Encoder]:
    return service.list_page(runtime, paging)


@router.get("/{ref}")
def get_encoder(ref: Ref, runtime: RuntimeDep) -> Encoder:
    return service.show(runtime, ref)


@router.delete("/{ref}", status_code=204, responses=responses(Conflict))
def delete_encoder(ref: Ref, runtime: RuntimeDep) -> None:
    """Delete an encoder, unless a model or a job uses it."""
    service.delete(runtime, ref)
