"""The work on datasets that runs in the process pool."""

import hashlib
import re
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import orjson
import pyarrow as pa

from annealed.datasets import cases, service
from annealed.datasets.concat import concatenate
from annealed.datasets.ingest import ingest
from annealed.datasets.readers.base import RawTable
from annealed.datasets.readers.formats import open_table
from annealed.datasets.readers.records import read_lists, read_records
from annealed.datasets.rows import read_rows
from annealed.datasets.schemas import (
    MAX_NAME_LENGTH,
    Dataset,
    DatasetRequest,
    LogSource,
    UploadFields,
)
from annealed.datasets.uploads import Upload
from annealed.errors import Invalid
from annealed.settings import Settings
from annealed.store.backend import Backend, current_backend
from annealed.store.idempotency import Idempotency
from annealed.store.pagination import Page, Paging
from annealed.web.json_bodies import read_object
from annealed.web.validation import validated
from annealed_engine.columns.options import ReadingOptions

OpenLog: TypeAlias = Callable[[Backend, LogSource], AbstractContextManager[RawTable]]
"""Reads a prediction log, which belongs to a higher layer."""

_SCOPE = "datasets"
_DEFAULT_NAME = "dataset"
_SUFFIXES = re.compile(r"(?<=.)(\.[A-Za-z]\w{0,7})?(\.gz)?$")


def create_from_file(upload: Upload, key: str | None) -> Dataset:
    backend, digest, fields = current_backend(), upload.digest, _read_fields(upload)
    name, options = fields.name, fields.options
    call = Idempotency.of(_SCOPE, key, digest.encode(), fields.model_dump_json().encode())
    if made := _recall(backend, call):
        return made
    with (
        backend.storage.scratch() as folder,
        open_table(upload.path, folder, options, backend.settings) as raw,
    ):
        return _create(backend, raw, options, name or _DEFAULT_NAME, [digest], call)


def _read_fields(upload: Upload) -> UploadFields:
    basename = re.split(r"[/\\]", upload.filename)[-1][:MAX_NAME_LENGTH]
    stem = "".join(filter(str.isprintable, _SUFFIXES.sub("", basename, count=1)))
    try:
        options = orjson.loads(upload.fields.get("options", "{}"))
    except orjson.JSONDecodeError as error:
        detail = f"options: not JSON at character {error.pos}: {error.msg}."
        raise Invalid("invalid_request", detail) from None
    return validated(
        UploadFields, {"name": upload.fields.get("name", stem or None), "options": options}
    )


def create_from_json(path: Path, key: str | None, open_log: OpenLog) -> Dataset:
    backend, body = current_backend(), path.read_bytes()
    request = validated(DatasetRequest, read_object(body))
    call = Idempotency.of(_SCOPE, key, body)
    if made := _recall(backend, call):
        return made
    options, name = request.options, request.name
    if (logged := request.from_log) is not None:
        # One long text, which was accepted when it was served, must not block every dataset.
        unlimited = backend.settings.model_copy(update={"max_cell_length": sys.maxsize})
        with open_log(backend, logged) as raw:
            return _create(backend, raw, options, name or logged.model, [], call, unlimited)
    if (rows := request.rows) is None:
        with backend.database.read() as session:
            parts = [service.find(session, part) for part in request.concat or ()]
        raw = concatenate(backend, parts, request.absent or "error", options)
        origins = sorted({origin for part in parts for origin in part.origins})
        return _create(backend, raw, options, name or parts[0].name, origins, call)
    try:
        digest = hashlib.sha256(orjson.dumps(rows, option=orjson.OPT_SORT_KEYS)).hexdigest()
    except orjson.JSONEncodeError:  # too deeply nested, which reading the rows will report
        digest = ""
    with backend.storage.scratch() as folder:
        if request.columns is None:
            raw = read_records(rows, folder, backend.settings)
        else:
            raw = read_lists(request.columns, rows)
        raw.read_as["format"] = "json"
        return _create(backend, raw, options, name or _DEFAULT_NAME, [digest], call)


def _recall(backend: Backend, call: Idempotency) -> Dataset | None:
    with backend.database.read() as session:
        made = call.recall(session)
        return service.present(service.find(session, made)) if made else None


def _create(
    backend: Backend,
    raw: RawTable,
    options: ReadingOptions,
    name: str,
    origins: list[str],
    call: Idempotency,
    limits: Settings | None = None,
) -> Dataset:
    with backend.storage.draft("datasets", ".parquet") as draft, ExitStack() as stack:
        try:
            row = ingest(raw, options, draft, limits or backend.settings)
        finally:
            pa.default_memory_pool().release_unused()
        row.name, row.origins, drafts = name, origins, [draft]
        if raw.cases:
            content = {("datasets", ".cases"): cases.dump(np.concatenate(raw.cases))}
            drafts += stack.enter_context(backend.storage.sealed_drafts(content))
            row.cases_key = drafts[-1].key
        with backend.database.write() as session:
            if made := call.recall(session):
                return service.present(service.find(session, made))
            session.add(row)
            session.flush()
            for each in drafts:
                each.adopt(session)
            call.remember(session, row.id)
    return service.present(row)


def list_rows(dataset_id: str, paging: Paging) -> bytes:
    """A page of rows, as JSON."""
    source = service.open_by_id(current_backend(), dataset_id)
    rows = read_rows(source, range(paging.offset, paging.offset + paging.limit))
    page: Page[dict[str, Any]] = paging.page_at_offset(rows, source.row_count)
    return orjson.dumps({"items": page.items, "next": page.next})
