from fastapi import APIRouter, Response

from annealed.errors import Conflict
from annealed.keys import service
from annealed.keys.schemas import IssuedKey, Key, KeyRequest
from annealed.store.pagination import Page
from annealed.web.dependencies import PagingDep, RuntimeDep
from annealed.web.json_route import JsonRoute
from annealed.web.problems import responses

router = APIRouter(prefix="/v1/keys", tags=["keys"], route_class=JsonRoute)


@router.post("", status_code=201, responses=responses(Conflict))
async def create_key(request: KeyRequest, response: Response, runtime: RuntimeDep) -> IssuedKey:
    """Make a key. From the first one on, every request needs a key."""
    issued = await runtime.change(service.issue, request)
    response.headers["Cache-Control"] = "no-store"
    return issued


@router.get("")
def list_keys(runtime: RuntimeDep, paging: PagingDep) -> Page[Key]:
    """The keys, newest first, revoked and expired ones included."""
    return service.list_page(runtime, paging)


@router.get("/{key_id}")
def get_key(key_id: str, runtime: RuntimeDep) -> Key:
    return service.show(runtime, key_id)


@router.delete("/{key_id}", status_code=204)
async def revoke_key(key_id: str, runtime: RuntimeDep) -> None:
    """Revoke a key, on every replica within a second. Revoking the last one opens nothing."""
    await runtime.change(service.revoke, key_id)
