"""Receiving feedback: the true labels of rows, by the ids that their callers gave them."""

import asyncio
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from annealed.datasets.bodies import read_csv_body, read_texts
from annealed.datasets.cases import ID_RULE, is_row_id
from annealed.errors import Invalid
from annealed.models.references import references_to
from annealed.models.tables import ModelRow
from annealed.monitoring.log import log_files
from annealed.monitoring.log.formats import feedback_table
from annealed.monitoring.log.schemas import FeedbackReceipt
from annealed.settings import Settings
from annealed.store.backend import Backend
from annealed.web.json_bodies import read_object
from annealed_engine.columns.cells import cell_text
from annealed_engine.columns.labels import UNKNOWN_CLASS, recognise_labels
from annealed_engine.columns.names import listing
from annealed_engine.columns.options import LabelOptions
from annealed_engine.errors import Notice

MAX_LABEL_LENGTH = 1000
"""A report holds every distinct label in memory."""
_EXAMPLE = '{"id": "a-17", "label": "yes"}'


class Feedback(NamedTuple):
    """A call's items, checked and ready to store."""

    log_id: str
    table: pa.Table
    receipt: FeedbackReceipt


def read(backend: Backend, name: str, body: Path, is_csv: bool) -> Feedback:
    """Parse and check a call's body, in the pool."""
    with backend.database.read() as session:
        log = log_files.find_log(session, name)
        entry = references_to(session, name).get(name)
        model = None if entry is None else session.get_one(ModelRow, entry.id)
    content, ids, labels = body.read_bytes(), [], []
    items = _read_csv(content, backend.settings) if is_csv else _read_json(content)
    for position, row_id, label in items:
        if not is_row_id(row_id):
            fault = ID_RULE
        elif isinstance(label, list | dict) or len(text := cell_text(label)) > MAX_LABEL_LENGTH:
            fault = f"a label is a single value of up to {MAX_LABEL_LENGTH:,} characters"
        else:
            ids.append(row_id)
            labels.append(text)
            continue
        where = f"Row {position + 1}" if is_csv else f"items[{position}]"
        raise Invalid("invalid_request", f"{where}: {fault}.")
    warnings = [] if model is None else _warn_of_unknown(labels, model)
    receipt = FeedbackReceipt(received=len(ids), warnings=warnings)
    return Feedback(log.id, feedback_table(ids, labels), receipt)


def _read_json(body: bytes) -> Iterator[tuple[int, object, object]]:
    fields = read_object(body)
    if fields.keys() != {"items"} or not isinstance(fields["items"], list):
        detail = f'items: send a list and nothing else, as in {{"items": [{_EXAMPLE}]}}.'
        raise Invalid("invalid_request", detail)
    for position, item in enumerate(fields["items"]):
        if not (isinstance(item, dict) and "id" in item and "label" in item):
            raise Invalid("invalid_request", f"items[{position}]: send one such as {_EXAMPLE}.")
        yield position, item["id"], item["label"]


def _read_csv(body: bytes, settings: Settings) -> Iterator[tuple[int, object, object]]:
    table = read_csv_body(body, settings)
    ids, labels = read_texts(table, "id"), read_texts(table, "label")
    if ids is None or labels is None:
        detail = f"The CSV needs the columns id and label, but has {listing(table.cells)}."
        raise Invalid("invalid_request", detail)
    for position, pair in enumerate(zip(ids, labels, strict=True)):
        if any(pair):
            yield position, *pair


def _warn_of_unknown(labels: Sequence[str], model: ModelRow) -> list[Notice]:
    spellings, described = list(dict.fromkeys(labels)), model.description
    options = LabelOptions.model_validate(described["settings"]["labels"])
    codes = recognise_labels(spellings, described["classes"], options)
    if not (unknown := [spellings[each] for each in np.flatnonzero(codes == UNKNOWN_CLASS)]):
        return []
    detail = (
        f"{model.ref} has no class {listing(unknown)}. Such rows count as errors, and retraining "
        "makes a class of each label. To correct one, send its id again."
    )
    return [Notice("unknown_classes", detail)]


class FeedbackWriter:
    """Stores each call before it is answered. Calls that arrive during a write share the next."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._waiting: dict[str, tuple[list[pa.Table], asyncio.Task[bool]]] = {}
        self._turn = asyncio.Lock()

    async def write(self, log_id: str, table: pa.Table) -> bool:
        """Store a call's feedback, or return false if the log has been erased meanwhile."""
        if log_id not in self._waiting:
            self._waiting[log_id] = [], asyncio.create_task(self._write_waiting(log_id))
        tables, task = self._waiting[log_id]
        tables.append(table)
        return await asyncio.shield(task)

    async def _write_waiting(self, log_id: str) -> bool:
        async with self._turn:
            tables, _ = self._waiting.pop(log_id)
            return await asyncio.to_thread(self._store, log_id, tables)

    def _store(self, log_id: str, tables: Sequence[pa.Table]) -> bool:
        with (
            log_files.writing(self._backend, log_id, None, tables) as adopt,
            self._backend.database.write() as session,
        ):
            return adopt(session)
