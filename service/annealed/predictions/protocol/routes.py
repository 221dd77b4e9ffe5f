from importlib import metadata
from typing import Annotated, Any

from fastapi import APIRouter, Header, Response

from annealed.models.catalogue import CatalogueDep
from annealed.predictions.fast_path import answered_by
from annealed.predictions.protocol import inference
from annealed.predictions.protocol.schemas import (
    InferenceRequest,
    InferenceResponse,
    Liveness,
    ModelMetadata,
    ModelReadiness,
    ProtocolError,
    Readiness,
    ServerMetadata,
)
from annealed.web.dependencies import RuntimeDep
from annealed.web.health import check_readiness

_ERROR = {"model": ProtocolError, "description": "The protocol's own error shape."}
router = APIRouter(prefix="/v2", tags=["open inference"], responses={"4XX": _ERROR, "5XX": _ERROR})

JsonLength = Annotated[
    int | None,
    Header(
        alias="Inference-Header-Content-Length",
        description="Where the JSON ends and binary tensors begin.",
    ),
]
_INFERS: dict[str, Any] = {
    "response_model": InferenceResponse,
    "responses": {200: {"content": {"application/octet-stream": {}}}},
}


@router.get("")
async def describe_server() -> ServerMetadata:
    version = metadata.version("annealed")
    return ServerMetadata(name="annealed", version=version, extensions=["binary_tensor_data"])


@router.get("/health/live")
async def check_server_live() -> Liveness:
    return Liveness()


@router.get("/health/ready")
async def check_server_ready(runtime: RuntimeDep) -> Readiness:
    await check_readiness(runtime)
    return Readiness()


@router.get("/models/{name}", response_model=ModelMetadata)
async def describe_model(name: str, catalogue: CatalogueDep) -> Response:
    """`name` is any reference to a model."""
    entry = await catalogue.resolve(name)
    return await catalogue.respond(entry.id, inference.describe, catalogue.versions(entry.name))


@router.get("/models/{name}/versions/{version}", response_model=ModelMetadata)
async def describe_version(name: str, version: str, catalogue: CatalogueDep) -> Response:
    """`version` is a number, an alias or `latest`."""
    return await describe_model(f"{name}@{version}", catalogue)


@router.get("/models/{name}/ready")
async def check_model_ready(name: str, catalogue: CatalogueDep) -> ModelReadiness:
    """Loads the model if it is not yet loaded."""
    return ModelReadiness(name=(await catalogue.get(name)).entry.name)


@router.get("/models/{name}/versions/{version}/ready")
async def check_version_ready(name: str, version: str, catalogue: CatalogueDep) -> ModelReadiness:
    return await check_model_ready(f"{name}@{version}", catalogue)


@answered_by(inference.infer, router, "/models/{name}/infer", **_INFERS)
async def infer(name: str, request: InferenceRequest, json_length: JsonLength = None) -> None:
    """One tensor per feature or, if all are numeric, one of [rows, features] under any name."""


@answered_by(inference.infer, router, "/models/{name}/versions/{version}/infer", **_INFERS)
async def infer_with_version(
    name: str, version: str, request: InferenceRequest, json_length: JsonLength = None
) -> None:
    """As `infer`, with this version."""
