import asyncio
from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response

from annealed.datasets.uploads import describe_form, receive_upload
from annealed.errors import Busy, Conflict, Invalid, UnsupportedMediaType
from annealed.models import aliases, contents, effects, history, listing, service, trace
from annealed.models.cache import with_model
from annealed.models.capabilities import FORMATS, NATIVE, FormatName
from annealed.models.catalogue import CatalogueDep
from annealed.models.history import Cause
from annealed.models.importing import import_model
from annealed.models.names import AliasName, ModelName, name_from
from annealed.models.redaction import redact
from annealed.models.schemas import (
    AliasTarget,
    Change,
    ImportFields,
    Json,
    ListedModel,
    Model,
    Prototype,
    Reason,
    Rollback,
    Sort,
    Weight,
)
from annealed.store.backend import with_backend
from annealed.store.idempotency import Idempotency
from annealed.store.pagination import Page
from annealed.web.dependencies import IdempotencyKey, KeyId, PagingDep, RuntimeDep, VisibleModels
from annealed.web.json_route import JsonRoute
from annealed.web.problems import responses
from annealed.web.roles import may_see_rows
from annealed.web.validation import validated
from annealed_engine.export.base import Precision

router = APIRouter(prefix="/v1/models", tags=["models"], route_class=JsonRoute)

Ref = Annotated[str, Path(description="An id, `name`, `name@3`, `name@latest` or `name@alias`.")]
_IN_POOL = responses(Busy)
_NO_REASON = Rollback()


@router.get("", response_model=Page[ListedModel], responses=_IN_POOL)
async def list_models(
    request: Request,
    runtime: RuntimeDep,
    paging: PagingDep,
    visible: VisibleModels,
    name: str | None = None,
    dataset_id: str | None = None,
    sort: Annotated[
        Sort, Query(description="Newest first, smallest first, or best in validation first.")
    ] = "created",
) -> Response:
    """List every version of every model."""
    return await runtime.quick_pool.respond(
        with_backend,
        listing.list_page,
        paging,
        name=name,
        dataset_id=dataset_id,
        sort=sort,
        is_redacted=not may_see_rows(request.scope),
        visible=visible,
    )


@router.post(
    "",
    status_code=201,
    responses=responses(Busy, UnsupportedMediaType),
    openapi_extra=describe_form(ImportFields.model_json_schema()["properties"]),
)
async def upload_model(
    request: Request,
    response: Response,
    runtime: RuntimeDep,
    key_id: KeyId,
    key: IdempotencyKey = None,
) -> Model:
    """Register a native file as the next version of `name`, by default the file's own."""
    async with receive_upload(request, runtime, ImportFields.model_fields) as upload:
        fields, default = validated(ImportFields, upload.fields), name_from(upload.filename)
        name, cause = fields.name, Cause(key_id, fields.reason)
        call = Idempotency.of("models", key, upload.digest.encode(), (name or default).encode())
        is_admin = request.scope.get("role") == "admin"
        model = await runtime.upload_pool.run(
            import_model, upload.path, name, default, cause, call, may_add_encoders=is_admin
        )
    await runtime.snapshots.refresh()
    response.headers["Location"] = f"/v1/models/{model.id}"
    return model


@router.get("/{ref}")
def get_model(ref: Ref, request: Request, runtime: RuntimeDep) -> Model:
    model = service.show(runtime, ref)
    return model if may_see_rows(request.scope) else Model(**redact(model.model_dump()))


@router.delete("/{ref}", status_code=204, responses=responses(Conflict))
async def delete_model(ref: Ref, runtime: RuntimeDep, key_id: KeyId, reason: Reason = None) -> None:
    """Delete one version, unless an alias points at it or a job needs it."""
    await runtime.change(service.remove, ref, Cause(key_id, reason))


@router.put("/{name}/aliases/{alias}")
async def set_alias(
    name: ModelName, alias: AliasName, target: AliasTarget, runtime: RuntimeDep, key_id: KeyId
) -> Model:
    """Point an alias at a version. Every process follows within a second."""
    cause = Cause(key_id, target.reason)
    return await runtime.change(aliases.set_alias, name, alias, target.version, cause)


@router.delete("/{name}/aliases/{alias}", status_code=204)
async def remove_alias(
    name: ModelName, alias: AliasName, runtime: RuntimeDep, key_id: KeyId, reason: Reason = None
) -> None:
    await runtime.change(aliases.remove, name, alias, Cause(key_id, reason))


@router.post("/{name}/aliases/{alias}/rollback", responses=responses(Conflict))
async def roll_back_alias(
    name: ModelName,
    alias: AliasName,
    runtime: RuntimeDep,
    key_id: KeyId,
    request: Rollback = _NO_REASON,
    key: IdempotencyKey = None,
) -> Model:
    """Point the alias at the version that it last left."""
    cause = Cause(key_id, request.reason)
    call = Idempotency.of("rollbacks", key, name.encode(), alias.encode())
    return await runtime.change(aliases.roll_back, name, alias, cause, call)


@router.get("/{name}/history")
def list_history(name: ModelName, runtime: RuntimeDep, paging: PagingDep) -> Page[Change]:
    """Every change to the name's versions and aliases, newest first."""
    return history.list_page(runtime, name, paging)


@router.get("/{ref}/trace", response_model=trace.Trace)
def get_trace(ref: Ref, runtime: RuntimeDep) -> Response:
    """The steps of annealing or optimisation, and the candidates that were tried."""
    return Response(trace.read(runtime, ref), media_type="application/json")


@router.get("/{ref}/effects", response_model=effects.Effects)
def get_effects(ref: Ref, runtime: RuntimeDep) -> Json:
    """Each column's effect across its range, the most important column first."""
    return effects.show(runtime, ref)


@router.get("/{ref}/schema", response_model=Json, responses=_IN_POOL)
async def get_row_schema(ref: Ref, request: Request, catalogue: CatalogueDep) -> Response:
    """The JSON Schema of a row to predict, with an example."""
    is_redacted = not may_see_rows(request.scope)
    return await catalogue.respond(ref, contents.row_schema, is_redacted)


@router.get("/{ref}/prototypes", response_model=Page[Prototype], responses=_IN_POOL)
async def list_prototypes(ref: Ref, catalogue: CatalogueDep, paging: PagingDep) -> Response:
    return await catalogue.respond(ref, contents.prototypes, paging)


@router.get("/{ref}/weights", response_model=Page[Weight], responses=_IN_POOL)
async def list_weights(ref: Ref, catalogue: CatalogueDep, paging: PagingDep) -> Response:
    """The features of a maximum-entropy model, largest effect first."""
    return await catalogue.respond(ref, contents.weights, paging)


@router.get(
    "/{ref}/export",
    response_class=Response,
    responses={200: {"content": {each.media_type: {} for each in FORMATS.values()}}, **_IN_POOL},
)
async def export_model(
    ref: Ref,
    runtime: RuntimeDep,
    catalogue: CatalogueDep,
    format: FormatName = NATIVE,
    precision: Annotated[
        Precision | None, Query(description="For C. `single` gives a header with no `double`.")
    ] = None,
    profile: Annotated[
        bool, Query(description="Add the training profile even if that passes `max_bytes`.")
    ] = False,
) -> Response:
    """The model as a file. A format that cannot reproduce it faithfully is a 422 that says why."""
    for option, value in {"precision": precision, "profile": profile}.items():
        takers = [name for name, each in FORMATS.items() if option in each.options]
        if value and format not in takers:
            detail = f"{option} applies to the format {' or '.join(takers)}, not {format}."
            raise Invalid("option_does_not_apply", detail)
    entry = await catalogue.resolve(ref)
    if format == NATIVE:
        content = await asyncio.to_thread(service.read_file, runtime, entry, with_profile=profile)
    else:
        content = await runtime.upload_pool.run(
            with_model, entry, contents.translate, format, precision or "double"
        )
    filename = f"{entry.name}{FORMATS[format].suffixes[0]}"
    headers = {"Content-Disposition": f'attachment; filename="{filename}"'}
    return Response(content, headers=headers, media_type=FORMATS[format].media_type)
