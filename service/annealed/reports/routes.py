from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from annealed.errors import Busy
from annealed.models.catalogue import CatalogueDep
from annealed.models.routes import Ref
from annealed.reports.page import POLICY, render
from annealed.store.backend import with_backend
from annealed.web.dependencies import RuntimeDep
from annealed.web.json_route import JsonRoute
from annealed.web.problems import responses

router = APIRouter(prefix="/v1/models", tags=["models"], route_class=JsonRoute)


@router.get("/{ref}/report", response_class=HTMLResponse, responses=responses(Busy))
async def get_report(ref: Ref, runtime: RuntimeDep, catalogue: CatalogueDep) -> HTMLResponse:
    """One page with no script and no outside asset, for a reviewer to read, print and file."""
    entry = await catalogue.resolve(ref)
    page = await runtime.prediction_pool.run(with_backend, render, entry.id)
    headers = {
        "Content-Disposition": f'inline; filename="{entry.name}-{entry.version}.html"',
        "Content-Security-Policy": POLICY,
        "X-Content-Type-Options": "nosniff",
    }
    return HTMLResponse(page, headers=headers)
