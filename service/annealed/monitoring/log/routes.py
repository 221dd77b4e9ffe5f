import asyncio
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from annealed.datasets.uploads import receive_body
from annealed.errors import Busy
from annealed.models.names import ModelName
from annealed.monitoring.log import feedback, performance, service
from annealed.monitoring.log.log_files import no_log
from annealed.monitoring.log.schemas import (
    FeedbackReceipt,
    FeedbackRequest,
    Interval,
    Log,
    LogSettings,
    Performance,
)
from annealed.store.backend import with_backend
from annealed.web.dependencies import RuntimeDep
from annealed.web.json_route import JsonRoute
from annealed.web.openapi import reference, request_body
from annealed.web.problems import responses
from annealed.web.snapshots import POLL_INTERVAL_S
from annealed.web.window import Moment, Window

router = APIRouter(prefix="/v1/models/{name}", tags=["monitoring"], route_class=JsonRoute)

BODIES = (FeedbackRequest,)
"""For the OpenAPI document, since no signature mentions them."""

# The route reads its own body, which may be large, so that the pool parses it.
_FEEDBACK_BODY = {
    "application/json": {"schema": reference(FeedbackRequest)},
    "text/csv": {"schema": {"type": "string"}},
}


@router.put("/log")
async def set_log(name: ModelName, settings: LogSettings, runtime: RuntimeDep) -> Log:
    """Start keeping the rows that the name's versions answer, or change for how long."""
    log = await runtime.change(service.configure, name, settings)
    # The caller's next row may reach another process, which should have heard of the log by then.
    await asyncio.sleep(2 * POLL_INTERVAL_S)
    return log


@router.get("/log")
def get_log(name: ModelName, runtime: RuntimeDep) -> Log:
    return service.show(runtime, name)


@router.delete("/log", status_code=204)
async def delete_log(name: ModelName, runtime: RuntimeDep) -> None:
    """Stop the log, and erase its rows and feedback. Datasets that were made from it remain."""
    await runtime.change(service.erase, name)


@router.post("/feedback", responses=responses(Busy), openapi_extra=request_body(_FEEDBACK_BODY))
async def send_feedback(name: ModelName, request: Request, runtime: RuntimeDep) -> FeedbackReceipt:
    """True labels, by the `ids` of predictions, before or after those. An id's last label holds."""
    is_csv = request.headers.get("content-type", "").lower().startswith("text/csv")
    async with receive_body(request, runtime) as body:
        sent = await runtime.prediction_pool.run(with_backend, feedback.read, name, body, is_csv)
    writer: feedback.FeedbackWriter = request.app.state.feedback_writer
    if sent.receipt.received and not await writer.write(sent.log_id, sent.table):
        raise no_log(name)
    return sent.receipt


@router.get("/performance", response_model=Performance, responses=responses(Busy))
async def get_performance(
    name: ModelName,
    runtime: RuntimeDep,
    since: Moment | None = None,
    until: Moment | None = None,
    interval: Annotated[Interval, Query(description="The length of `periods`, in UTC.")] = "day",
) -> Response:
    """Each version's metrics on the logged rows that have feedback, by when they were served."""
    window = Window(since=since, until=until)
    return await runtime.upload_pool.respond(
        with_backend, performance.report, name, window, interval
    )
