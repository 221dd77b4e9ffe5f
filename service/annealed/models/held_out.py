"""The predictions behind a model's metrics, kept as side files, and what they can tell."""

from collections.abc import Mapping, Sequence

from annealed.errors import Invalid, NotFound
from annealed.models import service, side_files
from annealed.models.cache import LoadedModel
from annealed.models.schemas import Json
from annealed.store.backend import Backend, current_backend
from annealed.store.pagination import Paging
from annealed_engine.classifier.predictions import LabelledPredictions
from annealed_engine.export.archive import Archive
from annealed_engine.metrics.ranking import count_at_thresholds

VALIDATION = "validation"
_ARCHIVE = Archive(LabelledPredictions, "annealed-predictions", 1)
_MOST_PROBABILITIES = 10_000_000
"""Of a split other than validation, which is kept only to be measured again: 40 MB."""


def as_side_files(predictions: Mapping[str, LabelledPredictions]) -> dict[str, bytes]:
    return {
        _file_name(split): _ARCHIVE.dump(each)
        for split, each in predictions.items()
        if split == VALIDATION or each.probabilities.size <= _MOST_PROBABILITIES
    }


def read(backend: Backend, model_id: str, split: str = VALIDATION) -> LabelledPredictions | None:
    file = side_files.read(backend, model_id, _file_name(split))
    return None if file is None else _ARCHIVE.load(file)


def list_rows(model: LoadedModel, paging: Paging) -> Json:
    """In the pool: the fields of a `HeldOutPage`."""
    backend, classifier = current_backend(), model.classifier
    held_out = _require(backend, model)
    places = held_out.least_likely(paging.offset + paging.limit)[paging.offset :]
    labels, decisions = (
        held_out.labels[places],
        held_out.decided(classifier.decision_rule(), places),
    )
    columns = {
        "row": (held_out.rows[places] + 1).tolist(),
        "label": classifier.labels(labels),
        "predicted": classifier.labels(decisions),
        "probability": held_out.of_label[places].tolist(),
    }
    items = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    dataset_id = classifier.settings.validation.dataset_id
    with backend.database.read() as session:
        dataset_id = dataset_id or service.find(session, model.entry.id).dataset_id
    page = paging.page_at_offset(items, len(held_out))
    return {**dict(page), "rows": len(held_out), "dataset_id": dataset_id}


def list_thresholds(model: LoadedModel, asked: Sequence[float]) -> Json:
    """In the pool: the fields of `Thresholds`."""
    classifier, rule = model.classifier, model.classifier.decision_rule()
    if rule.positive is None or rule.threshold is None:
        detail = f"A threshold needs two classes, and the model has {len(classifier.classes):,}."
        raise Invalid("option_does_not_apply", detail)
    held_out = _require(current_backend(), model)
    return {
        "positive_class": classifier.positive_class,
        "rows": len(held_out),
        "threshold": rule.threshold,
        "items": count_at_thresholds(held_out, rule.positive, asked, rule.threshold),
    }


def explain_absence(ref: str) -> str:
    return (
        f"{ref} has no held-out predictions: it was imported, trained without validation, or "
        "stored by a release that did not keep them. Train a version with `like` to get them."
    )


def _require(backend: Backend, model: LoadedModel) -> LabelledPredictions:
    if (held_out := read(backend, model.entry.id)) is None:
        raise NotFound("no_held_out_rows", explain_absence(model.entry.ref))
    return held_out


def _file_name(split: str) -> str:
    return f"{split}-predictions"
