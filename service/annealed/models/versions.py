"""A new version of a fit, with another decision. The pool runs this."""

from dataclasses import replace

from annealed.errors import Invalid
from annealed.models import held_out, service
from annealed.models.history import Cause
from annealed.models.schemas import Model
from annealed.models.tables import ModelRow
from annealed.store.backend import current_backend
from annealed.store.idempotency import Idempotency
from annealed_engine.classifier.decision import check_decision
from annealed_engine.classifier.fitted import Classifier
from annealed_engine.errors import Notice
from annealed_engine.selection.sizing import Sizing
from annealed_engine.settings import StoredDecision
from annealed_engine.training import report
from annealed_engine.training.deciding import OUT_OF_REACH, with_decision

_NOT_MEASURED = Notice(
    "not_measured",
    "The version has no metrics, since the model that it was made from kept no predictions to "
    "measure another decision on. Evaluate it on a labelled dataset.",
)


def derive(ref: str, decision: StoredDecision, cause: Cause, call: Idempotency) -> Model:
    """Register `ref`'s fit again with this decision, measured on the predictions that it kept."""
    backend = current_backend()
    with backend.database.read() as session:
        if made := call.recall(session):
            return service.present(service.find(session, made))
        parent = service.find(session, ref)
        before = {each.split: each.whole() for each in parent.splits}
    kept = {split: held_out.read(backend, parent.id, split) for split in before}
    validation = kept.get(held_out.VALIDATION)
    classifier = service.open_for_measuring(backend, parent.id)
    check_decision(decision, classifier.classes)
    if decision.min_familiarity:
        classifier.require_familiarity()
    if decision.goal is not None and validation is None:
        raise Invalid("no_held_out_rows", f"decision.goal: {held_out.explain_absence(parent.ref)}")
    classifier, missed = with_decision(classifier, decision, validation, lambda: kept.get("train"))
    if classifier.profile is not None and (answers := validation or kept.get("train")):
        # Drift is measured against the labels that this version gives.
        decisions = answers.decided(classifier.decision_rule())
        profile = classifier.profile.with_answers(decisions, answers.probabilities)
        classifier = replace(classifier, profile=profile)
    metrics = {
        split: report.measure_split(classifier, report.SplitPredictions(predictions), before[split])
        for split, predictions in kept.items()
        if predictions is not None and predictions.suits(classifier.decision_rule())
    }
    notices = [*_lasting_notices(parent), *missed, *report.warn_of(metrics)]

    with service.saving(backend, classifier) as saved, backend.database.write() as session:
        if made := call.recall(session):
            return service.present(service.find(session, made))
        _check_size(classifier, parent.bytes, saved.columns["bytes"])
        row = saved.sharing(session, parent).register(
            session,
            parent.name,
            "derived",
            cause,
            metrics=metrics,
            notices=notices if metrics else [*notices, _NOT_MEASURED],
            origins=parent.origins,
            dataset_id=parent.dataset_id,
            job_id=parent.job_id,
        )
        call.remember(session, row.id)
        return service.present(row)


def _lasting_notices(parent: ModelRow) -> list[Notice]:
    """The parent's warnings, less those that followed from its decision."""
    stale = {OUT_OF_REACH, *report.WARNINGS}
    return [Notice(**each) for each in parent.warnings if each["code"] not in stale]


def _check_size(classifier: Classifier, before: int, after: int) -> None:
    sizing = Sizing(classifier.settings)
    limit = sizing.max_bytes
    if limit is not None and sizing.export is not None and sizing.export.has_own_size:
        before, after = 0, sizing.measure(classifier)
    if limit is not None and before <= limit < after:
        raise Invalid(
            "max_bytes_too_small",
            f"With this decision the model would take {after:,} bytes, and its max_bytes is "
            f"{limit:,}. Train with `like` and this decision, which makes room for it.",
        )
