"""Whether a new version may take an alias: only if it does no worse on rows that neither saw."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from typing import get_args

from sqlalchemy.orm import Session

from annealed.datasets import service as datasets
from annealed.datasets.tables import DatasetRow
from annealed.errors import Invalid, NotFound
from annealed.models import service
from annealed.models.schemas import Json, Metric, Promote, Score
from annealed.models.tables import EVALUATION, MetricsRow, ModelRow
from annealed.store.backend import Backend
from annealed_engine.classifier.fitted import Classifier
from annealed_engine.columns.labels import find_column
from annealed_engine.columns.names import listing, match_names, quote
from annealed_engine.columns.schema import Schema
from annealed_engine.errors import EngineError
from annealed_engine.metrics.evaluation import evaluate
from annealed_engine.selection.repeats import find_leaked
from annealed_engine.selection.study import Study
from annealed_engine.settings import TrainingSettings


class AliasMoved(Exception):
    """Another version took the alias while the two were being compared."""


@dataclass(frozen=True)
class Comparison:
    promote: Promote
    holder: ModelRow | None
    """The version that had the alias."""
    wins: bool
    reason: str
    metric: Metric | None = None
    candidate_metrics: Json | None = None
    holder_metrics: Json | None = None

    def apply(self, session: Session, candidate: ModelRow) -> Json:
        """Move the alias if the candidate won, and say what was compared."""
        alias, dataset_id = self.promote.alias, self.promote.dataset_id
        holder = service.aliased(session, candidate.name, alias)
        if (holder and holder.id) != (self.holder and self.holder.id):
            raise AliasMoved
        if self.wins:
            service.point_alias(session, alias, candidate)
        if self.candidate_metrics is not None:
            source = {
                "model_id": candidate.id,
                "dataset_id": dataset_id,
                "job_id": candidate.job_id,
            }
            session.add(MetricsRow.of(self.candidate_metrics, split=EVALUATION, **source))
        return {
            "alias": alias,
            "promoted": self.wins,
            "reason": self.reason,
            "dataset_id": dataset_id,
            "metric": self.metric,
            "candidate": self._side(candidate, self.candidate_metrics),
            "incumbent": holder and self._side(holder, self.holder_metrics),
        }

    def _side(self, row: ModelRow, metrics: Json | None) -> Json:
        value = metrics[self.metric] if metrics and self.metric else None
        return {"model_id": row.id, "version": row.version, "value": value}


def origins_of(session: Session, dataset_ids: Iterable[str]) -> set[str]:
    return {origin for each in dataset_ids for origin in datasets.find(session, each).origins}


def check(
    backend: Backend,
    name: str,
    promote: Promote,
    seen: Collection[str],
    target: str,
    schema: Schema,
) -> None:
    """Refuse at submission a comparison that cannot be fair. `seen` are the job's datasets."""
    with backend.database.read() as session:
        dataset = datasets.find(session, promote.dataset_id)
        _refuse_if_seen(dataset, origins_of(session, seen), "the new version would be")
        holder = service.aliased(session, name, promote.alias)
    source = datasets.open_source(backend, dataset)
    find_column(source, target, "promote: target")
    schemas = [schema]
    if holder is not None:
        _check_holder(holder, dataset, target)
        schemas.append(service.load_classifier(backend, holder.file_key).schema)
    for each in schemas:
        each.check_fits(source, "promote: the dataset")


def compare(
    backend: Backend,
    study: Study,
    candidate: Classifier,
    name: str,
    promote: Promote,
    check_cancelled: Callable[[], None],
) -> Comparison:
    with backend.database.read() as session:
        dataset = datasets.find(session, promote.dataset_id)
        holder = service.aliased(session, name, promote.alias)
    source = datasets.open_source(backend, dataset)
    metric = promote.metric or _default_metric(candidate.settings)
    try:
        leaked = find_leaked(study.schema, source, study.examples.values)
        if leaked.all():
            detail = "Every row of the dataset is a copy of one that the new version trained on."
            raise Invalid("promotion_dataset_seen", detail)
        ours, _ = evaluate(candidate, source, check_cancelled=check_cancelled, skipped=leaked)
        _refuse_if_no_class_is_known(candidate, ours)
        if holder is None:
            return Comparison(promote, None, True, "No version had the alias.", metric, ours)
        _check_holder(holder, dataset, candidate.settings.target)
        incumbent = _judged_as(service.load_classifier(backend, holder.file_key), candidate)
        theirs, _ = evaluate(incumbent, source, check_cancelled=check_cancelled, skipped=leaked)
    except (EngineError, Invalid, NotFound) as error:
        # The model is worth keeping all the same.
        return Comparison(promote, holder, False, f"The comparison failed: {error}")

    # Only the error counts in full the rows whose class a model does not know.
    is_undefined = ours[metric] is None or theirs[metric] is None
    if is_undefined or ours["unknown_class_rows"] != theirs["unknown_class_rows"]:
        metric = "error"
    new, old = ours[metric], theirs[metric]
    wins = new >= old if metric in get_args(Score) else new <= old
    reason = (
        f"Its {metric} on {ours['rows']:,} rows is {new:.4g}, "
        f"{'no worse' if wins else 'worse'} than the {old:.4g} of {holder.ref}."
    )
    if leaked.any():
        reason += f" Another {leaked.sum():,} rows were skipped, as copies of its training rows."
    return Comparison(promote, holder, wins, reason, metric, ours, theirs)


def _default_metric(settings: TrainingSettings) -> Metric:
    if settings.optimize is not None and settings.optimize != "cost":
        return settings.optimize
    if settings.costs:
        return "mean_cost"
    return "balanced_accuracy" if settings.class_weight else "error"


def _judged_as(incumbent: Classifier, candidate: Classifier) -> Classifier:
    """It still decides as it does today, but its errors cost what the candidate's do."""
    known = set(incumbent.classes)
    costs = {
        true: {predicted: cost for predicted, cost in row.items() if predicted in known}
        for true, row in (candidate.settings.costs or {}).items()
        if true in known
    }
    yardstick = {"costs": costs, "labels": candidate.settings.labels}
    return replace(incumbent, settings=incumbent.settings.model_copy(update=yardstick))


def _check_holder(holder: ModelRow, dataset: DatasetRow, target: str) -> None:
    _refuse_if_seen(dataset, holder.origins, f"{holder.ref} was")
    predicted = holder.description["target"]
    if not match_names([predicted], [target]):
        raise Invalid(
            "promotion_target_differs",
            f"promote: {holder.ref} predicts {quote(predicted)}, not {quote(target)}.",
        )


def _refuse_if_no_class_is_known(candidate: Classifier, metrics: Json) -> None:
    """With labels spelt another way both versions get every row wrong, which is not a tie."""
    if metrics["unknown_class_rows"] == metrics["rows"]:
        raise Invalid(
            "promotion_classes_differ",
            f"No row of the dataset has one of the classes {listing(candidate.classes)}.",
        )


def _refuse_if_seen(dataset: DatasetRow, origins: Iterable[str], subject: str) -> None:
    if not set(origins).isdisjoint(dataset.origins):
        raise Invalid(
            "promotion_dataset_seen",
            f"promote.dataset_id: {subject} trained or validated on rows of this dataset. "
            "Give one that neither version has seen.",
        )
