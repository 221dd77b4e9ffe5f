"""Receiving an upload, as a form or a bare body, straight into the data folder."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from fastapi import Request
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from annealed.errors import BadRequest, Invalid, TooLarge, UnsupportedMediaType
from annealed.settings import MEBIBYTE
from annealed.store.backend import Backend
from annealed.web.openapi import request_body
from annealed_engine.columns.names import quote

_FILE = "file"
_MAX_FIELD_BYTES = 4 * MEBIBYTE
"""Enough for options that name every column of the widest table."""


@dataclass(frozen=True)
class Upload:
    """A form's file on disk, and its other fields."""

    path: Path
    filename: str
    """As the client gave it, for display alone."""
    digest: str
    fields: dict[str, str]


class _Form:
    """A form as it is parsed: the file goes to disk, and the few other fields to memory."""

    def __init__(self, file: BinaryIO, accepted: Collection[str]) -> None:
        self._file = file
        self._accepted = (_FILE, *accepted)
        self._header = self._value = self._disposition = b""
        self._name = ""
        self.digest = hashlib.sha256()
        self.parts: dict[str, bytearray] = {}
        self.filename = ""
        self.is_complete = False

    def on_header_field(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def on_header_value(self, data: bytes, start: int, end: int) -> None:
        self._value += data[start:end]

    def on_header_end(self) -> None:
        if self._header.lower() == b"content-disposition":
            self._disposition = self._value
        self._header = self._value = b""

    def on_headers_finished(self) -> None:
        _, parameters = parse_options_header(self._disposition)
        self._disposition = b""
        self._name = parameters.get(b"name", b"").decode(errors="replace")
        if self._name not in self._accepted or self._name in self.parts:
            raise Invalid(
                "invalid_request",
                f"The form's field {quote(self._name)} is unknown or repeated. "
                f"It takes one each of: {', '.join(self._accepted)}.",
            )
        self.parts[self._name] = bytearray()
        if self._name == _FILE:
            self.filename = parameters.get(b"filename", b"").decode(errors="replace")

    def on_part_data(self, data: bytes, start: int, end: int) -> None:
        chunk = memoryview(data)[start:end]
        if self._name == _FILE:
            self._file.write(chunk)
            self.digest.update(chunk)
            return
        self.parts[self._name] += chunk
        if len(self.parts[self._name]) > _MAX_FIELD_BYTES:
            detail = f"The form's field {self._name} has over {_MAX_FIELD_BYTES:,} bytes."
            raise TooLarge("body_too_large", detail)

    def on_end(self) -> None:
        self.is_complete = True

    def parser(self, boundary: bytes) -> MultipartParser:
        return MultipartParser(
            boundary,
            {
                "on_header_field": self.on_header_field,
                "on_header_value": self.on_header_value,
                "on_header_end": self.on_header_end,
                "on_headers_finished": self.on_headers_finished,
                "on_part_data": self.on_part_data,
                "on_end": self.on_end,
            },
        )


def describe_form(
    fields: Mapping[str, object], required: Sequence[str] = (), **details: object
) -> dict[str, object]:
    """The body that `receive_upload` takes, for OpenAPI. `fields` holds JSON Schemas."""
    schema = {
        "type": "object",
        "required": [_FILE, *required],
        "additionalProperties": False,
        "properties": {_FILE: {"type": "string", "format": "binary"}, **fields},
    }
    return request_body({"multipart/form-data": {"schema": schema, **details}})


@asynccontextmanager
async def receive_upload(
    request: Request, backend: Backend, fields: Collection[str]
) -> AsyncIterator[Upload]:
    """The form's `file`, which lasts as long as the block, and those of `fields` that it has."""
    media_type, parameters = parse_options_header(request.headers.get("content-type"))
    if media_type.lower() != b"multipart/form-data":
        raise UnsupportedMediaType(
            "unsupported_media_type", "Send the file as multipart/form-data: curl -F file=@PATH."
        )
    async with _scratch_file(backend) as path:
        try:
            with path.open("wb") as file:
                form = _Form(file, fields)
                await _feed(form.parser(parameters.get(b"boundary", b"")).write, _blocks(request))
            texts = {name: part.decode() for name, part in form.parts.items() if part}
        except (FormParserError, UnicodeDecodeError) as error:
            raise BadRequest("invalid_form", f"The form cannot be parsed: {error}") from None
        if not form.is_complete:
            raise BadRequest("incomplete_body", "The form ends before its closing boundary.")
        if _FILE not in form.parts:
            raise Invalid("invalid_request", "file: the form has none. Send curl -F file=@PATH.")
        yield Upload(path, form.filename, form.digest.hexdigest(), texts)


@asynccontextmanager
async def receive_body(
    request: Request, backend: Backend, start: bytes = b""
) -> AsyncIterator[Path]:
    """The body as a file, which lasts as long as the block. Its `start` may have been read."""
    limit = backend.settings.max_body_bytes
    async with _scratch_file(backend) as path:
        with path.open("wb") as file:
            async for block in _blocks(request, start):
                if file.tell() + len(block) > limit:
                    raise TooLarge(
                        "body_too_large",
                        f"A JSON body may have {limit:,} bytes (ANNEALED_MAX_BODY_BYTES). "
                        "Upload more rows than that as a file.",
                    )
                await asyncio.to_thread(file.write, block)
        yield path


@asynccontextmanager
async def _scratch_file(backend: Backend) -> AsyncIterator[Path]:
    with backend.storage.scratch() as folder:
        path = folder / "upload"
        try:
            yield path
        finally:
            # Freeing gigabytes takes long enough to stall the event loop.
            await asyncio.to_thread(path.unlink, missing_ok=True)


async def _feed(write: Callable[[bytes], object], blocks: AsyncIterator[bytes]) -> None:
    """Write each block in a thread, while the next is received."""
    block = await anext(blocks, None)
    while block is not None:
        writing = asyncio.ensure_future(asyncio.to_thread(write, block))
        try:
            block = await anext(blocks, None)
        finally:
            await writing


async def _blocks(request: Request, start: bytes = b"") -> AsyncIterator[bytes]:
    """The body in blocks large enough to be worth a thread."""
    chunks, size = [start], len(start)
    async for chunk in request.stream():
        chunks.append(chunk)
        size += len(chunk)
        if size >= MEBIBYTE:
            yield b"".join(chunks)
            chunks, size = [], 0
    yield b"".join(chunks)
