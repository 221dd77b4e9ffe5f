"""The limit on a body's size, applied before it is read whenever its length is declared."""

from collections.abc import Awaitable

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from annealed.errors import TooLarge
from annealed.settings import MEBIBYTE, Settings
from annealed.web.problems import problem_response

MAX_SETTINGS_BYTES = MEBIBYTE
"""For every body that holds no rows or file. Once found valid, it is parsed on the event loop."""
ROWS_PATH_ENDINGS = ("/predict", "/explain", "/infer", "/feedback")


class BodyLimit:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._uploads = {
            "/v1/datasets": settings.max_upload_bytes,
            "/v1/datasets/upload": settings.max_upload_bytes,
            "/v1/encoders": settings.max_encoder_bytes,
            "/v1/models": settings.max_model_bytes,
        }
        self._max_body_bytes = settings.max_body_bytes

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        if scope["type"] == "http":
            for name, value in scope["headers"]:
                if name == b"content-length":
                    limit = self._choose_limit(scope["path"])
                    if int(value) > limit:
                        return problem_response(_too_large(limit), scope["path"])(
                            scope, receive, send
                        )
                elif name == b"transfer-encoding":
                    receive = _counting(receive, self._choose_limit(scope["path"]))
        return self._app(scope, receive, send)

    def _choose_limit(self, path: str) -> int:
        if path.endswith(ROWS_PATH_ENDINGS):
            return self._max_body_bytes
        return self._uploads.get(path, MAX_SETTINGS_BYTES)


def _counting(receive: Receive, limit: int) -> Receive:
    received = 0

    async def receive_within_limit() -> Message:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        if received > limit:
            raise _too_large(limit)
        return message

    return receive_within_limit


def _too_large(limit: int) -> TooLarge:
    return TooLarge("body_too_large", f"The body is larger than this route's {limit:,} bytes.")
