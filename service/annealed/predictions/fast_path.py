"""Answers calls for predictions as bare ASGI, ahead of FastAPI, which would double their cost.

Their routes are declared like any other, for the OpenAPI document and for a wrong method's 405.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from fastapi import APIRouter
from starlette.requests import ClientDisconnect, Request
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from annealed.datasets.uploads import receive_body
from annealed.errors import NotFound, UnsupportedMediaType
from annealed.models.cache import with_model
from annealed.models.catalogue import Catalogue
from annealed.monitoring.recorder import Recorder
from annealed.predictions import rows
from annealed.predictions.batcher import MAX_BATCHED_BYTES, MicroBatcher
from annealed.predictions.calls import (
    Answer,
    Call,
    Handler,
    ReasonsUnprepared,
    TooSlowForLoop,
    answer_in_pool,
)
from annealed.web.problems import problem_response
from annealed.web.roles import may_see_rows
from annealed.web.runtime import Runtime
from annealed_engine.errors import Refusal
from annealed_engine.explanations.reasons import prepare_reasons

DescriptionT = TypeVar("DescriptionT", bound=Callable[..., Any])
MAX_LOOP_BYTES = 768 * 1024
"""A larger body would take too long even to decode, and goes to the pool."""

_ROUTES: list[tuple[Route, Handler]] = []


def answered_by(
    handler: Handler, router: APIRouter, path: str, **description: Any
) -> Callable[[DescriptionT], DescriptionT]:
    """Declare a POST route that `handler` answers. The decorated function only describes it."""

    def declare(function: DescriptionT) -> DescriptionT:
        _ROUTES.append((Route(router.prefix + path, function), handler))
        return router.post(path, **description)(function)

    return declare


@lru_cache(maxsize=1024)
def _match(path: str) -> tuple[Route, Handler, str] | None:
    """The route, its handler and the model's reference: a name and a version make `name@3`."""
    for route, handler in _ROUTES:
        if found := route.path_regex.fullmatch(path):
            return route, handler, "@".join(found.groups())
    return None


class PredictFastPath:
    def __init__(
        self, app: ASGIApp, runtime: Runtime, catalogue: Catalogue, recorder: Recorder
    ) -> None:
        self._app = app
        self._runtime = runtime
        self._catalogue = catalogue
        self._recorder = recorder
        self._batcher = MicroBatcher(recorder)
        self._max_rows = runtime.settings.max_prediction_rows

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        match = _match(scope["path"]) if scope.get("method") == "POST" else None
        if match is None:
            return await self._app(scope, receive, send)
        scope["route"], handler, ref = match
        try:
            answer = await self._answer(handler, ref, scope, receive)
        except (Refusal, ClientDisconnect) as error:  # `RequestLog` answers any other.
            return await problem_response(error, scope["path"])(scope, receive, send)
        headers = [*answer.headers, (b"content-length", b"%d" % len(answer.body))]
        scope["cork"]()
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        return await send({"type": "http.response.body", "body": answer.body})

    async def _answer(self, handler: Handler, ref: str, scope: Scope, receive: Receive) -> Answer:
        model = self._catalogue.get_if_loaded(ref) or await self._catalogue.get(ref)
        headers = dict(scope["headers"])
        if headers.get(b"content-encoding", b"identity") != b"identity":
            raise UnsupportedMediaType("compressed_body", "Send the body without Content-Encoding.")
        body, has_more = await _receive_some(receive)
        call = Call(body, headers, scope["query_string"], self._max_rows, True, may_see_rows(scope))
        if has_more:
            # As a file, the body spares the loop from copying it whole.
            async with receive_body(Request(scope, receive), self._runtime, body) as spool:
                return await self._in_pool(handler, ref, call._replace(body=b""), spool)
        may_batch = handler is rows.predict and len(body) <= MAX_BATCHED_BYTES
        has_company = len(self._runtime.open_requests) > 1
        if may_batch and has_company and (answer := await self._batcher.join(model, call)):
            return answer
        if len(body) <= MAX_LOOP_BYTES:
            with suppress(TooSlowForLoop):
                try:
                    answer, served = handler(model, call)
                except ReasonsUnprepared:
                    await asyncio.to_thread(prepare_reasons, model.classifier)
                    answer, served = handler(model, call)
                self._recorder.record(model, served)
                return answer
        return await self._in_pool(handler, ref, call, None)

    async def _in_pool(self, handler: Handler, ref: str, call: Call, spool: Path | None) -> Answer:
        while True:
            entry = await self._catalogue.resolve(ref)
            digesters = self._recorder.digesters(entry)
            try:
                answer, digests, row_count = await self._runtime.prediction_pool.run(
                    with_model, entry, answer_in_pool, handler, call, spool, digesters
                )
            except NotFound:
                if not await self._catalogue.has_moved(ref, entry):
                    raise
            else:
                self._recorder.record_digested(entry, digests, row_count)
                return answer


async def _receive_some(receive: Receive) -> tuple[bytes, bool]:
    """The body until it ends or passes `MAX_LOOP_BYTES`, and whether more is to come."""
    chunks, size, has_more = [], 0, True
    while has_more and size <= MAX_LOOP_BYTES:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunks.append(message.get("body", b""))
        size += len(chunks[-1])
        has_more = message.get("more_body", False)
    return b"".join(chunks), has_more
