"""An id for each request, in its answer and in all that it logs, and a line when it ends."""

import itertools
import logging
import re
import secrets
import time
from collections.abc import Awaitable

import structlog
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from annealed.logs import request_id
from annealed.web.pool import client_messages
from annealed.web.problems import problem_response
from annealed.web.roles import required_role

log = structlog.get_logger()
HEADER = b"x-request-id"
ACCEPTED_ID = re.compile(rb"[\w.:-]{1,64}")


class RequestLog:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._ids = map(f"{secrets.token_hex(6)}-{{:x}}".format, itertools.count(1))
        self._logs_everything = logging.getLogger().isEnabledFor(logging.DEBUG)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        given = dict(scope["headers"]).get(HEADER)
        identifier = given.decode() if given and ACCEPTED_ID.fullmatch(given) else next(self._ids)
        request_id.set(identifier)
        client_messages.set(receive)
        started_at = time.perf_counter()
        status = 0

        def send_with_id(message: Message) -> Awaitable[None]:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message.get("headers", ()), (HEADER, identifier.encode())]
            return send(message)

        try:
            return await self._app(scope, receive, send_with_id)
        except Exception as error:
            # A layer failed outside the routes' handlers. The server's own 500 would have no id.
            if not status:
                await problem_response(error, scope["path"])(scope, receive, send_with_id)
            raise
        finally:
            method, path = scope["method"], scope["path"]
            # A line for each prediction would cost as much as the prediction.
            is_routine = 0 < status < 400 and required_role(method, path) in (None, "predict")
            if self._logs_everything or not is_routine:
                elapsed_ms = round(1000 * (time.perf_counter() - started_at), 1)
                log.info("request", method=method, path=path, status=status, ms=elapsed_ms)
