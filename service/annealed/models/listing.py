"""Pages of versions. They skip the ORM and Pydantic, which would take four times as long."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from operator import attrgetter
from typing import Any, get_args

from sqlalchemy import ColumnElement, func, select, tuple_
from sqlalchemy.orm import Bundle, Session

from annealed.models.headlines import headline_split, model_headline
from annealed.models.redaction import redact
from annealed.models.schemas import Json, ListedModel, Score, Sort
from annealed.models.service import fields_of
from annealed.models.tables import EVALUATION, LISTED_METRICS, AliasRow, MetricsRow, ModelRow
from annealed.store.backend import Backend
from annealed.store.pagination import Paging, invalid_cursor, paginate

_UNMEASURED = 1e300
"""Sorts after every value of a metric."""


def list_page(
    backend: Backend,
    paging: Paging,
    *,
    name: str | None,
    dataset_id: str | None,
    sort: Sort,
    is_redacted: bool,
    visible: Collection[str] | None,
) -> Json:
    """The fields of a `Page[ListedModel]`, of the `visible` names if any are given."""
    wanted = ((ModelRow.name, name), (ModelRow.dataset_id, dataset_id))
    filters = [column == value for column, value in wanted if value is not None]
    if visible is not None:
        filters.append(ModelRow.name.in_(visible))
    with backend.database.read() as session:
        # Ids alone are sorted, so that only the page's rows are read whole.
        if sort == "created":
            query = select(Bundle[Any]("model", ModelRow.id)).where(*filters)
            page = paginate(session, query, ModelRow.id, paging, attrgetter("id"))
            ids, cursor = page.items, page.next
        else:
            ids, cursor = _best(session, paging, filters, sort)
        items = _read(session, ids)
    return {"items": list(map(redact, items)) if is_redacted else items, "next": cursor}


def _best(
    session: Session, paging: Paging, filters: Sequence[ColumnElement[bool]], sort: Sort
) -> tuple[list[str], str | None]:
    """The ids of a page, best first, and a cursor of its last model's sort key and id."""
    key: ColumnElement[Any]
    if sort == "bytes":
        key = ModelRow.bytes.expression
        query = select(key, ModelRow.id)
    else:
        metric = getattr(MetricsRow, sort)
        key = func.coalesce(-metric if sort in get_args(Score) else metric, _UNMEASURED)
        is_validation = (MetricsRow.model_id == ModelRow.id) & (MetricsRow.split == "validation")
        query = select(key, ModelRow.id).select_from(ModelRow).outerjoin(MetricsRow, is_validation)
    if paging.after is not None:
        value, _, model_id = paging.after.partition("_")
        try:
            query = query.where(tuple_(key, ModelRow.id) > tuple_(float(value), model_id))
        except ValueError:
            raise invalid_cursor() from None
    query = query.where(*filters).order_by(key, ModelRow.id).limit(paging.limit + 1)
    ranked = session.execute(query).all()
    cursor = "{}_{}".format(*ranked[-2]).replace("+", "") if ranked[paging.limit :] else None
    return [model_id for _, model_id in ranked[: paging.limit]], cursor


def _read(session: Session, ids: Sequence[str]) -> list[Json]:
    execute = session.connection().execute
    aliases: dict[str, list[str]] = defaultdict(list)
    pointers = select(AliasRow.model_id, AliasRow.alias).where(AliasRow.model_id.in_(ids))
    for model_id, alias in execute(pointers.order_by(AliasRow.alias)):
        aliases[model_id].append(alias)

    metrics: dict[str, dict[str, Json]] = defaultdict(dict)
    columns = [getattr(MetricsRow, name) for name in LISTED_METRICS]
    splits = select(MetricsRow.model_id, MetricsRow.split, *columns)
    splits = splits.where(MetricsRow.model_id.in_(ids), MetricsRow.split != EVALUATION)
    for model_id, split, *values in execute(splits):
        metrics[model_id][split] = dict(zip(LISTED_METRICS, values, strict=True))

    # A headline that was not stored is worked out from the other metrics, tables and all.
    earlier = {
        (model_id, split)
        for model_id, own in metrics.items()
        if (split := headline_split(own)) and own[split]["headline"] is None
    }
    details = select(MetricsRow.model_id, MetricsRow.split, MetricsRow.details)
    details = details.where(tuple_(MetricsRow.model_id, MetricsRow.split).in_(earlier))
    whole = {
        model_id: {split: metrics[model_id][split] | rest}
        for model_id, split, rest in (execute(details) if earlier else ())
    }

    rows = {row.id: row for row in execute(select(ModelRow).where(ModelRow.id.in_(ids)))}
    listed = tuple(ListedModel.model_fields)
    items = []
    for model_id in ids:
        if row := rows.get(model_id):  # it may have been deleted since its id was read
            own = metrics[model_id]
            fields = fields_of(row, aliases[model_id], own)
            fields["headline"] = model_headline(row.description, whole.get(model_id, own))
            items.append({name: fields[name] for name in listed})
    return items
