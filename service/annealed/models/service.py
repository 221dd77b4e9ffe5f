"""The registry in SQL: finding, registering and deleting versions."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import orjson
from sqlalchemy import Row, delete, select
from sqlalchemy.orm import Session

from annealed.datasets.tables import DatasetRow
from annealed.encoders import service as encoders
from annealed.errors import Conflict
from annealed.jobs.service import refuse_if_pinned
from annealed.models import history, side_files
from annealed.models.headlines import earlier_criterion, headline_split, model_headline
from annealed.models.history import Cause
from annealed.models.names import Entry, unknown_model
from annealed.models.references import references_to
from annealed.models.schemas import Json, Model
from annealed.models.tables import EVALUATION, Action, MetricsRow, ModelRow, NameRow, SideFileRow
from annealed.store import idempotency, storage
from annealed.store.backend import Backend
from annealed.store.storage import Draft
from annealed_engine.classifier.fitted import Classifier
from annealed_engine.columns.names import listing
from annealed_engine.errors import Notice
from annealed_engine.export import native
from annealed_engine.metrics.drift import NO_PROFILE
from annealed_engine.options import KindOptions
from annealed_engine.sentences.card import Card
from annealed_engine.settings import KINDS


def find(session: Session, ref: str) -> ModelRow:
    if ref.isprintable():  # the database would refuse a NUL or half of a surrogate pair
        if row := session.get(ModelRow, ref):
            return row
        if entry := references_to(session, ref.partition("@")[0]).get(ref):
            return session.get_one(ModelRow, entry.id)
    raise unknown_model(ref)


def load_classifier(backend: Backend, row: ModelRow) -> Classifier:
    read_encoder = partial(encoders.read_files, backend)
    return native.load(
        backend.storage.read(row.file_key), read_encoder=read_encoder, positive=row.positive
    )


def show(backend: Backend, ref: str) -> Model:
    with backend.database.read() as session:
        row = find(session, ref)
        shown = present(row)
    if shown.positive_class is None and len(shown.classes) == 2:
        # Imported before models named one, so only the file can say.
        shown.positive_class = load_classifier(backend, row).positive_class
    return shown


def present(row: ModelRow) -> Model:
    metrics = {split.split: split.whole() for split in row.splits}
    fields = fields_of(row, [alias.alias for alias in row.aliases], metrics)
    positive = None if row.positive is None else fields["classes"][row.positive]
    fields.setdefault("positive_class", positive)
    return Model(**fields, headline=model_headline(row.description, metrics))


def open_for_measuring(backend: Backend, model_id: str) -> Classifier:
    """The classifier, with its profile and the metric of the headline that the model shows."""
    with backend.database.read() as session:
        row = find(session, model_id)
        metrics = {each.split: each.details for each in row.splits}
        profile_key = side_files.keys_of(session, row.id).get(side_files.PROFILE)
    classifier = load_classifier(backend, row)
    classifier = side_files.with_profile(backend, classifier, profile_key)
    if classifier.criterion is None and (split := headline_split(metrics)):
        criterion = earlier_criterion(row.description["settings"], metrics[split])
        classifier = replace(classifier, criterion=criterion)
    return classifier


def fields_of(row: ModelRow | Row[Any], aliases: list[str], metrics: Mapping[str, Json]) -> Json:
    """A model's fields but for its headline, which may need more metrics than are shown."""
    shared = "id", "name", "version", "kind", "dataset_id", "job_id", "warnings", "created_at"
    size = {"units": row.units, "parameters": row.parameters, "bytes": row.bytes}
    unit = KINDS.get(row.kind, KindOptions).unit_name
    return {
        **{name: getattr(row, name) for name in shared},
        # The description of a model stored by an earlier release lacks these three.
        "members": [{"kind": row.kind, "weight": 1.0, "unit": unit, "size": size}],
        "decision": None,
        "encoders": {},
        **row.description,
        "aliases": aliases,
        "size": size,
        "metrics": {"train": None, "validation": None, **metrics},
    }


@dataclass(frozen=True)
class Saved:
    """A model whose files are durable, and which `register` makes a version of a name."""

    columns: Json
    drafts: Sequence[Draft]
    side_keys: Mapping[str, str]
    """Of its side files, by name."""

    def sharing(self, session: Session, parent: ModelRow) -> "Saved":
        """This model as a version of `parent`'s fit, with its trace and side files."""
        # Found again, since its files go with it if it has been deleted meanwhile.
        columns = self.columns | {"trace_key": find(session, parent.id).trace_key}
        side_keys = {**side_files.keys_of(session, parent.id), **self.side_keys}
        return replace(self, columns=columns, side_keys=side_keys)

    def register(
        self,
        session: Session,
        name: str,
        action: Action,
        cause: Cause,
        *,
        metrics: Mapping[str, Json | None] | None = None,
        notices: Iterable[Notice] = (),
        origins: Iterable[str] = (),
        dataset_id: str | None = None,
        job_id: str | None = None,
    ) -> ModelRow:
        for draft in self.drafts:
            draft.adopt(session)
        counter = session.get(NameRow, name) or NameRow(name=name, last_version=0)
        counter.last_version += 1
        row = ModelRow(
            name=name,
            version=counter.last_version,
            dataset_id=dataset_id,
            dataset_name=dataset_id and _dataset_name(session, dataset_id),
            job_id=job_id,
            origins=sorted(origins),
            warnings=[asdict(notice) for notice in dict.fromkeys(notices)],
            **self.columns,
        )
        session.add_all([counter, row])
        session.flush()
        session.add_all(
            SideFileRow(model_id=row.id, name=name, file_key=key)
            for name, key in self.side_keys.items()
        )
        for split, measured in (metrics or {}).items():
            if measured is not None:
                session.add(MetricsRow.of(measured, model_id=row.id, split=split, job_id=job_id))
        cards = row.description["encoders"].values()
        encoders.record_uses(session, row.id, map(Card.model_validate, cards))
        history.record(session, cause, name, action, version=row.version)
        return row


def _dataset_name(session: Session, dataset_id: str) -> str | None:
    """Once the dataset is deleted, only the other models of it remember."""
    if dataset := session.get(DatasetRow, dataset_id):
        return dataset.name
    return session.scalar(select(ModelRow.dataset_name).filter_by(dataset_id=dataset_id).limit(1))


def record_evaluation(
    session: Session, metrics: Json, dataset_id: str, **columns: Any
) -> MetricsRow:
    name = _dataset_name(session, dataset_id)
    row = MetricsRow.of(
        metrics, split=EVALUATION, dataset_id=dataset_id, dataset_name=name, **columns
    )
    session.add(row)
    session.flush()
    return row


@contextmanager
def saving(
    backend: Backend,
    classifier: Classifier,
    trace: Json | None = None,
    beside: Mapping[str, bytes] | None = None,
) -> Iterator[Saved]:
    """Write a model's files, which are removed again unless it is registered within the block.

    `beside` holds its side files, by name.
    """
    file, beside = native.dump(classifier), dict(beside or {})
    if classifier.profile is not None:
        beside[side_files.PROFILE] = native.PROFILES.dump(classifier.profile)
    files = {("models", ".annealed"): file}
    if trace is not None:
        files["traces", ".json"] = orjson.dumps(trace, option=orjson.OPT_SERIALIZE_NUMPY)
    first_side = len(files)
    files |= {("side-files", f".{name}"): content for name, content in beside.items()}
    with backend.storage.sealed_drafts(files) as drafts:
        columns = {
            **classifier.size,
            "bytes": len(file),
            "kind": classifier.kind,
            "positive": classifier.positive,
            "description": _describe(classifier, len(file)),
            "file_key": drafts[0].key,
            "trace_key": None if trace is None else drafts[1].key,
        }
        side_keys = {name: each.key for name, each in zip(beside, drafts[first_side:], strict=True)}
        yield Saved(columns, drafts, side_keys)


def _describe(classifier: Classifier, file_bytes: int) -> Json:
    schema, sparse = classifier.schema, None
    if count := schema.sparse_width:
        first, last = schema.sparse_name(0), schema.sparse_name(count - 1)
        sparse = {"first": first, "last": last, "count": count}
    return {
        "target": classifier.settings.target,
        "classes": classifier.classes,
        "positive_class": classifier.positive_class,
        "decision": classifier.describe_decision(),
        "features": [{"name": column.name, "type": column.type} for column in schema.columns],
        "sparse_features": sparse,
        "encoders": {name: card.model_dump() for name, card in classifier.encoding.cards.items()},
        "settings": classifier.settings.model_dump(mode="json"),
        "algorithm": classifier.algorithm.model_dump(mode="json"),
        "members": native.describe_members(classifier, file_bytes),
        "summary": classifier.summary,
        "importance": classifier.importance,
    }


def read_file(backend: Backend, entry: Entry, *, with_profile: bool) -> bytes:
    """The native file for a download."""
    read, profile = backend.storage.read, None
    if with_profile:
        if entry.profile_key is None:
            raise Conflict("no_profile", f"{entry.ref} {NO_PROFILE}")
        profile = read(entry.profile_key)
    with backend.database.read() as session:
        decision = find(session, entry.id).description.get("decision") or {}
    packed = {digest: read(key) for digest, key in entry.encoder_files}
    return native.complete(read(entry.file_key), packed, profile, decision.get("min_familiarity"))


def remove(backend: Backend, ref: str, cause: Cause) -> None:
    with backend.database.write() as session:
        row = find(session, ref)
        if aliases := [alias.alias for alias in row.aliases]:
            raise Conflict(
                "model_has_alias",
                f"{row.ref} has the alias {listing(aliases)}. Move or remove that first.",
            )
        refuse_if_pinned(session, row.id)
        storage.discard(session, row.file_key)
        side_files.release(session, row)
        idempotency.forget(session, row.id)
        history.record(session, cause, row.name, "deleted", version=row.version)
        session.execute(delete(ModelRow).where(ModelRow.id == row.id))
