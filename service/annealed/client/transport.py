"""HTTP for the client: retries, idempotency keys, pages and downloads."""

import gc
import random
import ssl
import time
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http import HTTPStatus
from typing import Any, BinaryIO, TypeAlias, TypeVar
from urllib.parse import quote

import httpx
import orjson

from annealed.client.errors import AnnealedError, ApiError, BadArgument, Unreachable, refusal
from annealed.client.records import Dataset, Encoder, Job, Key, Model, Record

RecordT = TypeVar("RecordT", bound=Record)
Identified: TypeAlias = Dataset | Encoder | Job | Key | Model

JSON_LENGTH = "Inference-Header-Content-Length"
"""Where the JSON of a body ends and binary tensors begin."""
_GATEWAY_STATUSES = (
    HTTPStatus.BAD_GATEWAY,
    HTTPStatus.SERVICE_UNAVAILABLE,
    HTTPStatus.GATEWAY_TIMEOUT,
)
_CONNECT_TIMEOUT_S = 5
"""Short, so that an unreachable server does not use up the timeout meant for a slow answer."""
_LONGEST_PAUSE_S = 30
"""The most of a server's `Retry-After` that is obeyed."""
_LONGEST_BACKOFF_S = 5
"""The cap on the random, doubling pause where the server names none."""
_FIRST_PAGE_SIZE, _PAGE_SIZE = 100, 1000
"""The first page is small, since a caller may want only a few items; later ones save calls."""
_PIECE_BYTES = 256 * 1024
"""Each send has a fixed cost, and httpx copies all that a send leaves over."""


class Body:
    """A request's content, in parts that need not be joined."""

    def __init__(self, *parts: bytes | memoryview, media_type: str = "application/json") -> None:
        self.parts = parts
        self.headers = {"Content-Type": media_type, "Content-Length": str(sum(map(len, parts)))}

    def __iter__(self) -> Iterator[bytes]:
        """The content in pieces of about `_PIECE_BYTES`."""
        piece = bytearray()
        for part in self.parts:
            for start in range(0, len(part), _PIECE_BYTES):
                piece += part[start : start + _PIECE_BYTES]
                if len(piece) >= _PIECE_BYTES:
                    yield bytes(piece)
                    piece.clear()
        yield bytes(piece)


def id_of(record: Identified | str) -> str:
    return record if isinstance(record, str) else record.id


def route(*parts: Identified | str) -> str:
    """A path under /v1 in which each part stays one segment, whatever it holds."""
    segments = tuple(map(id_of, parts))
    if any(segment in ("", ".", "..") for segment in segments):
        raise BadArgument(f"An id or a name cannot be empty or only dots: {segments!r}")
    return "/v1/" + "/".join(quote(segment, safe="@") for segment in segments)


def without_none(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pause the garbage collector, which would make reading a long answer three times as slow."""
    if not gc.isenabled():  # by the program, or by another thread that will enable it again
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def is_transient(error: BaseException) -> bool:
    """Whether the same request may succeed a moment later."""
    if isinstance(error, ApiError) and error.status in _GATEWAY_STATUSES:
        return True
    return isinstance(error, Unreachable) or _had_no_effect(error)


def _had_no_effect(error: BaseException) -> bool:
    if isinstance(error, Unreachable):
        return not error.was_sent
    return isinstance(error, ApiError) and error.status == HTTPStatus.TOO_MANY_REQUESTS


def _pause_s(error: AnnealedError, failures: int) -> float:
    if isinstance(error, ApiError) and error.retry_after is not None:
        return min(error.retry_after, _LONGEST_PAUSE_S)
    return random.uniform(0.1, min(0.25 * 2**failures, _LONGEST_BACKOFF_S))


class Transport:
    """The connection that all of a client's resources share."""

    def __init__(self, url: str, api_key: str | None, timeout: float, retries: int) -> None:
        if not url.startswith(("http://", "https://")):
            raise BadArgument("The server's address must start with http:// or https://.")
        api_key = api_key and api_key.strip()
        # httpx would refuse such a header too, but with the key in its message.
        if api_key and not (api_key.isascii() and api_key.isprintable()):
            raise BadArgument("The API key holds a character that no key has.")
        try:
            self._http = httpx.Client(
                base_url=url,
                # Loading the authorities takes longer than most calls. Plain HTTP trusts none.
                verify=url.startswith("https://") or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
                headers={"Authorization": f"Bearer {api_key}"} if api_key else None,
                timeout=httpx.Timeout(timeout, connect=min(timeout, _CONNECT_TIMEOUT_S)),
            )
        except httpx.InvalidURL as error:
            raise BadArgument(f"The server's address cannot be read: {error}") from error
        self.url = str(self._http.base_url.copy_with(userinfo=b"")).rstrip("/")
        self.timeout = timeout
        self._retries = retries

    def close(self) -> None:
        self._http.close()

    def get(self, path: str, **params: Any) -> Any:
        return self.call("GET", path, repeatable=True, params=without_none(**params))

    def create(self, path: str, **request: Any) -> Any:
        """POST under one idempotency key, so that a retry cannot create a second resource."""
        headers = {"Idempotency-Key": uuid.uuid4().hex}
        return self.call("POST", path, repeatable=True, headers=headers, **request)

    def call(self, method: str, path: str, **request: Any) -> Any:
        """The JSON answer, or `None` if there is none."""
        response = self.exchange(method, path, **request)
        return self.read_json(response) if response.content else None

    def exchange(
        self, method: str, path: str, *, repeatable: bool = False, **request: Any
    ) -> httpx.Response:
        """A response, after any retries. Only if `repeatable` is one that may have acted resent."""
        may_retry = is_transient if repeatable else _had_no_effect
        failures = 0
        while True:
            try:
                with self.stream(method, path, **request) as response:
                    response.read()
                    return response
            except AnnealedError as error:
                failures += 1
                if failures > self._retries or not may_retry(error):
                    raise
                time.sleep(_pause_s(error, failures))

    def read_json(self, response: httpx.Response) -> Any:
        if "json" not in response.headers.get("content-type", ""):
            detail = f"The program at {self.url} is not annealed: it answers without JSON."
            raise ApiError(response.status_code, "http_error", detail)
        with collector_paused():
            return orjson.loads(response.content)

    def items(self, path: str) -> Iterator[Any]:
        """Every item of a list, fetched a page at a time as it is needed."""
        for page in self._pages(path):
            yield from page

    def records(self, record: type[RecordT], path: str, **params: Any) -> Iterator[RecordT]:
        """As `items`, with each made a `record`."""
        for page in self._pages(path, **params):
            with collector_paused():
                records = list(map(record.model_validate, page))
            yield from records

    def _pages(self, path: str, **params: Any) -> Iterator[list[Any]]:
        cursor = None
        while True:
            limit = _FIRST_PAGE_SIZE if cursor is None else _PAGE_SIZE
            page = self.get(path, limit=limit, after=cursor, **params)
            yield page["items"]
            if (cursor := page["next"]) is None:
                return

    def download(self, path: str, file: BinaryIO, **params: Any) -> None:
        with self.stream("GET", path, params=params) as response:
            file.writelines(response.iter_bytes())

    @contextmanager
    def stream(
        self, method: str, path: str, body: Body | None = None, **request: Any
    ) -> Iterator[httpx.Response]:
        """One attempt. This is where httpx's errors and the server's refusals become ours."""
        if body is not None:
            request |= {"content": body, "headers": body.headers | request.get("headers", {})}
        try:
            prepared = self._http.build_request(method, path, **request)
        except (TypeError, ValueError) as error:
            raise BadArgument(f"The request cannot be written: {error}") from error
        try:
            with closing(self._http.send(prepared, stream=True)) as response:
                if not response.is_success:
                    response.read()
                    raise refusal(response)
                yield response
        except httpx.TransportError as error:
            raise Unreachable.of(self.url, error) from error


class Resource:
    """The calls about one sort of thing on the server, such as its datasets."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
