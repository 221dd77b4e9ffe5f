"""Lets pages of the listed origins call a service that has keys (CORS)."""

from collections.abc import Awaitable, Callable, Sequence

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

EXPOSED_HEADERS = (
    "Content-Disposition",
    "Inference-Header-Content-Length",
    "Location",
    "Retry-After",
    "WWW-Authenticate",
    "X-Request-ID",
)
PREFLIGHT_MAX_AGE_S = 7200
"""The longest that Chromium keeps the answer to a preflight request."""


class CrossOrigin:
    def __init__(self, app: ASGIApp, origins: Sequence[str], is_locked: Callable[[], bool]) -> None:
        self._app = app
        self._is_locked = is_locked
        self._with_cors = CORSMiddleware(
            app,
            allow_origins=origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=EXPOSED_HEADERS,
            max_age=PREFLIGHT_MAX_AGE_S,
        )

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        # Asked each time, since the first key may be made while the service runs.
        is_open_to_pages = scope["type"] == "http" and self._is_locked()
        return (self._with_cors if is_open_to_pages else self._app)(scope, receive, send)
