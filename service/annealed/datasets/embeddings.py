"""The embeddings of a dataset's texts, kept for other workers and later jobs.

They can be made again, so a failure to read or write them fails no job.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
from sqlalchemy import func, select, update
from sqlalchemy.orm import Session

from annealed.datasets.tables import DatasetRow, EmbeddingsRow
from annealed.errors import DiskFull, NotFound, Unavailable
from annealed.jobs.tables import PinRow
from annealed.store import storage
from annealed.store.backend import Backend
from annealed.store.database import now
from annealed_engine.selection.embedding import Keys
from annealed_engine.sentences.encoder import Vectors

TRIM_INTERVAL_S = 5
"""How long the bound may be passed. A look that finds no excess is one query."""
_KEY, _VALUE = np.dtype("<u8"), np.dtype("<f2")


class StoredEmbeddings:
    """The stored embeddings of a job's datasets, and of others from the same uploads."""

    def __init__(self, backend: Backend, datasets: Sequence[DatasetRow]) -> None:
        self._backend = backend
        self._dataset_ids = [each.id for each in datasets]
        self._origins = {origin for each in datasets for origin in each.origins}

    def load(self, fingerprint: str) -> Iterator[tuple[Keys, Vectors]]:
        with suppress(Unavailable, DiskFull):
            for row in self._touch(fingerprint):
                with suppress(NotFound):
                    data = self._backend.storage.read(row.file_key)
                    vectors = np.frombuffer(data, _VALUE, offset=row.texts * _KEY.itemsize)
                    yield np.frombuffer(data, _KEY, row.texts), vectors.reshape(row.texts, -1)

    def save(self, fingerprint: str, keys: Keys, vectors: Vectors, table: int) -> None:
        dataset_id = self._dataset_ids[table]
        data = keys.astype(_KEY).tobytes() + vectors.astype(_VALUE).tobytes()
        with (
            suppress(Unavailable, DiskFull),
            self._backend.storage.sealed_drafts({("embeddings", ".bin"): data}) as (draft,),
            self._backend.database.write() as session,
        ):
            # A worker that lost its job may outlive the dataset.
            if session.get(DatasetRow, dataset_id):
                draft.adopt(session)
                sizes = {"texts": len(keys), "bytes": len(data)}
                owner = {"dataset_id": dataset_id, "fingerprint": fingerprint}
                session.add(EmbeddingsRow(file_key=draft.key, **owner, **sizes))

    def _touch(self, fingerprint: str) -> list[EmbeddingsRow]:
        query = select(EmbeddingsRow, DatasetRow.origins).join(DatasetRow)
        with self._backend.database.write(is_durable=False) as session:
            found = session.execute(query.where(EmbeddingsRow.fingerprint == fingerprint))
            rows = [
                row
                for row, origins in found
                if row.dataset_id in self._dataset_ids or self._origins.intersection(origins)
            ]
            are_used = EmbeddingsRow.file_key.in_([row.file_key for row in rows])
            session.execute(update(EmbeddingsRow).where(are_used).values(used_at=now()))
            return rows


def discard_embeddings(session: Session, dataset_id: str) -> None:
    """Discard a dataset's files of embeddings, in the transaction that deletes it."""
    keys = session.scalars(select(EmbeddingsRow.file_key).filter_by(dataset_id=dataset_id))
    storage.discard(session, *keys)


def trim(backend: Backend) -> None:
    """Drop the least recently used that pass the bound, but none that a job may be reading."""
    with backend.database.read() as session:
        if _count_excess(backend, session) <= 0:
            return
    is_idle = EmbeddingsRow.dataset_id.not_in(select(PinRow.resource_id))
    with backend.database.write() as session:
        excess = _count_excess(backend, session)
        oldest_first = select(EmbeddingsRow).where(is_idle).order_by(EmbeddingsRow.used_at)
        for row in session.scalars(oldest_first).all():
            if excess <= 0:
                break
            excess -= row.bytes
            storage.discard(session, row.file_key)
            session.delete(row)


def _count_excess(backend: Backend, session: Session) -> int:
    total = session.scalar(select(func.sum(EmbeddingsRow.bytes))) or 0
    return int(total) - backend.settings.embedding_cache_bytes
