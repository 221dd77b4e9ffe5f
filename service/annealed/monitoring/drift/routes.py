from typing import Annotated

from fastapi import APIRouter, Query, Response

from annealed.errors import Busy, Conflict
from annealed.models.routes import Ref
from annealed.monitoring.drift import service
from annealed.store.backend import with_backend
from annealed.web.dependencies import RuntimeDep
from annealed.web.problems import responses
from annealed.web.window import Moment, Window

router = APIRouter(prefix="/v1/models", tags=["monitoring"])


@router.get("/{ref}/drift", response_model=service.ServedDrift, responses=responses(Busy, Conflict))
async def get_drift(
    ref: Ref,
    runtime: RuntimeDep,
    since: Annotated[Moment | None, Query(description="By default 7 days before `until`.")] = None,
    until: Annotated[Moment | None, Query(description="By default now.")] = None,
) -> Response:
    """How the rows that this version served differ from those that it was trained on."""
    window = Window(since=since, until=until)
    return await runtime.quick_pool.respond(with_backend, service.show, ref, window)
