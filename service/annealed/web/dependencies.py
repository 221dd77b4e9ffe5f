"""Parameters that routes share. They are asynchronous so that they cost no thread."""

from typing import Annotated, Any

from fastapi import Depends, Header, Query, Request, params
from fastapi.dependencies.utils import get_flat_params

from annealed.errors import Invalid
from annealed.store.pagination import DEFAULT_LIMIT, MAX_LIMIT, Paging
from annealed.web.runtime import Runtime
from annealed_engine.columns.names import listing, quote


def from_app(name: str) -> Any:
    """A dependency on what `app.py` has put in the application's state under this name."""

    async def find(request: Request) -> Any:
        return getattr(request.app.state, name)

    return Depends(find)


async def _key_id(request: Request) -> str | None:
    grant = request.scope.get("key")
    return None if grant is None else str(grant.id)


async def _paging(
    limit: Annotated[int, Query(ge=1, le=MAX_LIMIT)] = DEFAULT_LIMIT,
    after: Annotated[str | None, Query(description="The `next` of the page before.")] = None,
) -> Paging:
    return Paging(limit, after)


async def _visible_models(request: Request) -> frozenset[str] | None:
    return request.scope.get("models")


async def refuse_unknown_query(request: Request) -> None:
    """Refuse an unknown parameter.

    FastAPI would ignore it, and `DELETE /v1/models/churn?version=1` would delete the latest.
    """
    if not request.query_params:
        return
    declared = get_flat_params(request.scope["route"].dependant)
    known = [field.alias for field in declared if isinstance(field.field_info, params.Query)]
    for name in request.query_params:
        if name not in known:
            detail = f"This route has no query parameter {quote(name)}. It takes "
            raise Invalid("invalid_request", f"{detail}{listing(known) if known else 'none'}.")


RuntimeDep = Annotated[Runtime, from_app("runtime")]
KeyId = Annotated[str | None, Depends(_key_id)]
"""Of the key that made the call, on a service that has keys."""
PagingDep = Annotated[Paging, Depends(_paging)]
VisibleModels = Annotated[frozenset[str] | None, Depends(_visible_models)]
"""The names that the caller's key is held to, for a route that reports on many models."""
IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        min_length=1,
        max_length=255,
        description="For 24 hours, the same request with this key gets what the first one made.",
    ),
]
