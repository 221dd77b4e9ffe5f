import math
import time
from typing import Annotated

from fastapi import APIRouter, Query, Response

from annealed.errors import Busy, Conflict
from annealed.models.routes import Ref
from annealed.monitoring.drift import service
from annealed.monitoring.drift.periods import DAY
from annealed.store.backend import with_backend
from annealed.web.dependencies import RuntimeDep
from annealed.web.problems import responses
from annealed.web.window import Moment, check_window

router = APIRouter(prefix="/v1/models", tags=["monitoring"])


@router.get("/{ref}/drift", response_model=service.ServedDrift, responses=responses(Busy, Conflict))
async def get_drift(
    ref: Ref,
    runtime: RuntimeDep,
    since: Annotated[Moment | None, Query(description="By default 7 days before `until`.")] = None,
    until: Annotated[Moment | None, Query(description="By default now.")] = None,
) -> Response:
    """How the rows that this version served differ from those that it was trained on."""
    check_window(since, until)
    # Another replica's clock may be ahead of this one's.
    end = until.timestamp() if until else math.inf
    start = since.timestamp() if since else (end if until else time.time()) - 7 * DAY
    return await runtime.quick_pool.respond(with_backend, service.show, ref, start, end)
