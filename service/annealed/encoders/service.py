"""Encoders in SQL and in storage. Rows of one digest share one file."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from annealed.encoders.schemas import Encoder, EncoderFields
from annealed.encoders.tables import EncoderRow, EncoderUseRow
from annealed.errors import Conflict, NotFound
from annealed.jobs.service import refuse_if_pinned
from annealed.store import storage
from annealed.store.backend import Backend
from annealed.store.database import is_id
from annealed.store.pagination import Page, Paging, paginate
from annealed.store.storage import Draft
from annealed_engine.columns.names import quote
from annealed_engine.errors import Notice
from annealed_engine.sentences.card import Card
from annealed_engine.sentences.encoder import SentenceEncoder, absent
from annealed_engine.sentences.reading import read_encoder


def find(session: Session, ref: str) -> EncoderRow:
    """The encoder with this name or id."""
    query = select(EncoderRow).where((EncoderRow.name == ref) | (EncoderRow.id == ref))
    if not ref.isprintable() or (row := session.scalar(query)) is None:
        raise NotFound("encoder_not_found", f"There is no encoder {quote(ref)}.")
    return row


def find_files(session: Session, card: Card) -> EncoderRow | None:
    """A row with the card's files: that of its name, if there are several."""
    query = select(EncoderRow).filter_by(digest=card.digest)
    return session.scalar(query.order_by(EncoderRow.name != card.name, EncoderRow.id).limit(1))


def list_all(session: Session) -> Sequence[EncoderRow]:
    return session.scalars(select(EncoderRow).order_by(EncoderRow.id)).all()


def open_all(backend: Backend, rows: Iterable[EncoderRow]) -> dict[str, SentenceEncoder]:
    """The rows' encoders by name. Each reads its files when it is first used."""
    read = backend.storage.read
    return {x.name: SentenceEncoder(Card(**x.card), partial(read, x.file_key)) for x in rows}


def read_files(backend: Backend, card: Card) -> bytes:
    with backend.database.read() as session:
        row = find_files(session, card)
    if row is None:
        absent(card)
    return backend.storage.read(row.file_key)


def record_uses(session: Session, model_id: str, cards: Iterable[Card]) -> None:
    """Note which encoders a model needs, in the transaction that registers it."""
    for card in cards:
        if (row := find_files(session, card)) is None:
            absent(card)
        session.merge(EncoderUseRow(model_id=model_id, encoder_id=row.id))


@dataclass(frozen=True)
class SavedEncoder:
    """An encoder whose files are durable, and which `register` gives a name."""

    card: Card
    draft: Draft

    def register(
        self, session: Session, name: str, source: str | None, notices: Iterable[Notice] = ()
    ) -> EncoderRow:
        twin = find_files(session, self.card)
        if twin is None:
            self.draft.adopt(session)
        row = EncoderRow(
            name=name,
            digest=self.card.digest,
            file_key=twin.file_key if twin else self.draft.key,
            card=self.card.model_dump(mode="json") | {"name": name},
            source=source,
            warnings=list(map(asdict, notices)),
        )
        session.add(row)
        session.flush()
        return row

    def register_carried(self, session: Session) -> None:
        """Register an encoder that came in a model file, under its own name if that is free."""
        name = self.card.name
        if is_id(name) or _find_named(session, name):
            name = f"{name[:80]}-{self.card.digest[:12]}"
        if find_files(session, self.card) is None:
            self.register(session, name, "an imported model")


@contextmanager
def saving(backend: Backend, encoder: SentenceEncoder) -> Iterator[SavedEncoder]:
    with backend.storage.sealed_drafts({("encoders", ".zip"): encoder.read()}) as (draft,):
        yield SavedEncoder(encoder.card, draft)


def _find_named(session: Session, name: str) -> EncoderRow | None:
    return session.scalar(select(EncoderRow).filter_by(name=name))


def add(backend: Backend, path: Path, fields: EncoderFields) -> Encoder:
    """Add an uploaded encoder, in the pool. Adding it again under its name changes nothing."""
    encoder, notices = read_encoder(path, fields.name, fields.options)
    with saving(backend, encoder) as saved, backend.database.write() as session:
        if (row := _find_named(session, fields.name)) is None:
            row = saved.register(session, fields.name, fields.source, notices)
        elif Card.model_validate(row.card) != encoder.card:
            raise Conflict(
                "encoder_exists",
                f"Another encoder is named {fields.name}. Delete it, or choose another name.",
            )
        return present(row)


def show(backend: Backend, ref: str) -> Encoder:
    with backend.database.read() as session:
        return present(find(session, ref))


def list_page(backend: Backend, paging: Paging) -> Page[Encoder]:
    with backend.database.read() as session:
        return paginate(session, select(EncoderRow), EncoderRow.id, paging, present)


def delete(backend: Backend, ref: str) -> None:
    with backend.database.write() as session:
        row = find(session, ref)
        uses = select(func.count(), func.max(EncoderUseRow.model_id))
        count, model_id = session.execute(uses.where(EncoderUseRow.encoder_id == row.id)).one()
        if count:
            users = (
                f"{count:,} models, such as {model_id}" if count > 1 else f"the model {model_id}"
            )
            raise Conflict("in_use", f"{row.name} is used by {users}. Delete models first.")
        refuse_if_pinned(session, row.id)
        session.delete(row)
        session.flush()
        if find_files(session, Card.model_validate(row.card)) is None:
            storage.discard(session, row.file_key)


def present(row: EncoderRow) -> Encoder:
    shared = {name: getattr(row, name) for name in ("id", "source", "warnings", "created_at")}
    return Encoder.model_validate(row.card | shared)
