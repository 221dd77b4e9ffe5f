"""Routes that read JSON strictly, and leave a large body's faults for a pool to find.

Python's own parser lets `NaN` and broken Unicode through. Pydantic accepts a megabyte in some
milliseconds, but takes seconds to describe one in which every value is wrong.
"""

from collections.abc import Callable, Coroutine
from typing import Any

import orjson
from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel

from annealed.web.json_bodies import read_object
from annealed.web.validation import MAX_LOOP_VALIDATION_BYTES, validated


class _JsonRequest(Request):
    async def json(self) -> Any:
        return orjson.loads(await self.body())


class JsonRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_strictly(request: Request) -> Response:
            request = _JsonRequest(request.scope, request.receive)
            if self.body_field and len(body := await request.body()) > MAX_LOOP_VALIDATION_BYTES:
                kind = self.body_field.field_info.annotation
                await request.app.state.runtime.quick_pool.run(_check, kind, body)
            return await handle(request)

        return handle_strictly


def _check(kind: type[BaseModel], body: bytes) -> None:
    validated(kind, read_object(body))
