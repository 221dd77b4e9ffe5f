"""Moves an alias to a new version that does no worse, on rows that neither version saw."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from sqlalchemy.orm import Session

from annealed.datasets import service as datasets
from annealed.datasets.cases import Cases, distinct_in
from annealed.datasets.tables import DatasetRow
from annealed.errors import Invalid, NotFound
from annealed.models import aliases, service
from annealed.models.history import Cause
from annealed.models.schemas import Json, Promote
from annealed.models.tables import ModelRow
from annealed.store.backend import Backend
from annealed.training.comparison import Comparison, Verdict
from annealed.training.seen import find_logged, origins_of, refuse_if_seen
from annealed_engine.classifier.fitted import Classifier
from annealed_engine.columns.labels import find_column
from annealed_engine.columns.names import match_names, quote
from annealed_engine.errors import EngineError
from annealed_engine.numerics.arrays import Flags
from annealed_engine.selection.repeats import find_leaked
from annealed_engine.selection.study import Study


class AliasMoved(Exception):
    """Another version took the alias while the two were being compared."""


@dataclass(frozen=True)
class Promotion:
    """A comparison that has been made, and is yet to be applied."""

    promote: Promote
    holder: ModelRow | None
    """The version that had the alias."""
    verdict: Verdict

    def apply(self, session: Session, candidate: ModelRow, key_id: str | None) -> Json:
        """Move the alias if the candidate won, and say what was compared."""
        alias, dataset_id, verdict = self.promote.alias, self.promote.dataset_id, self.verdict
        holder = aliases.find_holder(session, candidate.name, alias)
        if (holder and holder.id) != (self.holder and self.holder.id):
            raise AliasMoved
        if verdict.wins:
            aliases.point(session, alias, candidate, "promoted", Cause(key_id, verdict.reason))
        if verdict.candidate_metrics is not None:
            service.record_evaluation(
                session,
                verdict.candidate_metrics,
                dataset_id,
                model_id=candidate.id,
                job_id=candidate.job_id,
            )
        return {
            "alias": alias,
            "promoted": verdict.wins,
            "reason": verdict.reason,
            "dataset_id": dataset_id,
            "metric": verdict.metric,
            "candidate": _describe_version(candidate, verdict.candidate_value),
            "incumbent": holder and _describe_version(holder, verdict.incumbent_value),
        }


def _describe_version(row: ModelRow, value: float | None) -> Json:
    return {"model_id": row.id, "version": row.version, "value": value}


def check(
    backend: Backend, name: str, promote: Promote, seen: Sequence[DatasetRow], study: Study
) -> None:
    """Refuse at submission a comparison that cannot be fair. `seen` are the job's datasets."""
    with backend.database.read() as session:
        dataset = datasets.find(session, promote.dataset_id)
        aliases.refuse_lookalike(session, name, promote.alias)
        refuse_if_seen(dataset, origins_of(seen), "the new version would be")
        holder = aliases.find_holder(session, name, promote.alias)
    find_logged(backend, dataset, distinct_in(backend, seen), holder)
    source = datasets.open_source(backend, dataset)
    find_column(source, study.settings.target, "promote: target")
    schemas = [study.schema]
    if holder is not None:
        _check_holder(holder, dataset, study.settings.target)
        schemas.append(service.load_classifier(backend, holder).schema)
    for each in schemas:
        each.check_fits(source, "promote: the dataset")


def compare(
    backend: Backend,
    study: Study,
    candidate: Classifier,
    name: str,
    promote: Promote,
    trained: Cases,
    check_cancelled: Callable[[], None],
) -> Promotion:
    """Compare a candidate with the alias's holder. `trained` are the logged rows that it saw."""
    with backend.database.read() as session:
        dataset = datasets.find(session, promote.dataset_id)
        holder = aliases.find_holder(session, name, promote.alias)
    source = datasets.open_source(backend, dataset)
    try:
        logged = find_logged(backend, dataset, trained, holder)
        leaked = find_leaked(study.schema, source, study.examples.values) & ~logged
        if (leaked | logged).all():
            detail = "Every row of the dataset is a copy of one that the new version trained on."
            raise Invalid("promotion_dataset_seen", detail)
        incumbent = None
        if holder is not None:
            _check_holder(holder, dataset, candidate.settings.target)
            incumbent = service.load_classifier(backend, holder)
        comparison = Comparison(study, candidate, source, leaked | logged, check_cancelled)
        verdict = comparison.decide(incumbent, holder.ref if holder else "", promote)
        verdict = replace(verdict, reason=verdict.reason + _describe_skipped(leaked, logged))
    except (EngineError, Invalid, NotFound) as error:
        # The model is worth keeping all the same.
        verdict = Verdict(False, f"The comparison failed: {error}")
    return Promotion(promote, holder, verdict)


def _describe_skipped(leaked: Flags, logged: Flags) -> str:
    causes = {
        "copies of its training rows": int(leaked.sum()),
        "logged rows that one of the versions has trained on": int(logged.sum()),
    }
    return "".join(f" Another {n:,} rows were skipped, as {why}." for why, n in causes.items() if n)


def _check_holder(holder: ModelRow, dataset: DatasetRow, target: str) -> None:
    refuse_if_seen(dataset, holder.origins, f"{holder.ref} was")
    predicted = holder.description["target"]
    if not match_names([predicted], [target]):
        raise Invalid(
            "promotion_target_differs",
            f"promote: {holder.ref} predicts {quote(predicted)}, not {quote(target)}.",
        )
