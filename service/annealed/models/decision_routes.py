"""Choosing a model's decision, from its held-out rows."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field

from annealed.errors import Busy
from annealed.models import held_out, versions
from annealed.models.catalogue import CatalogueDep
from annealed.models.history import Cause
from annealed.models.routes import Ref
from annealed.models.schemas import HeldOutPage, Model, Thresholds, VersionRequest
from annealed.store.idempotency import Idempotency
from annealed.store.pagination import MAX_LIMIT
from annealed.web.dependencies import IdempotencyKey, KeyId, PagingDep, RuntimeDep
from annealed.web.json_route import JsonRoute
from annealed.web.problems import responses

router = APIRouter(
    prefix="/v1/models", tags=["models"], route_class=JsonRoute, responses=responses(Busy)
)


@router.post("/{ref}/versions", status_code=201)
async def create_version(
    ref: Ref,
    request: VersionRequest,
    response: Response,
    runtime: RuntimeDep,
    key_id: KeyId,
    key: IdempotencyKey = None,
) -> Model:
    """The same fit as the next version of its name, with this decision and no training."""
    call = Idempotency.of("versions", key, ref.encode(), request.model_dump_json().encode())
    model = await runtime.prediction_pool.run(
        versions.derive, ref, request.decision, Cause(key_id, request.reason), call
    )
    await runtime.snapshots.refresh()
    response.headers["Location"] = f"/v1/models/{model.id}"
    return model


@router.get("/{ref}/held-out", response_model=HeldOutPage)
async def list_held_out_rows(ref: Ref, catalogue: CatalogueDep, paging: PagingDep) -> Response:
    """The held-out rows, least likely label first, as those are most worth a second look."""
    return await catalogue.respond(ref, held_out.list_rows, paging)


@router.get("/{ref}/thresholds", response_model=Thresholds)
async def list_thresholds(
    ref: Ref,
    catalogue: CatalogueDep,
    at: Annotated[
        list[Annotated[float, Field(ge=0, le=1)]],
        Query(
            default_factory=list,
            max_length=MAX_LIMIT,
            description="Repeatable. By default, about 200 thresholds from 0 to 1.",
        ),
    ],
) -> Response:
    """What each threshold would give on the held-out rows of a model of two classes."""
    return await catalogue.respond(ref, held_out.list_thresholds, at)
