"""The tasks of the jobs that score a stored dataset."""

from typing import Any

from sqlalchemy.orm import Session

from annealed.datasets import service as datasets
from annealed.datasets.blanks import WithBlankRows
from annealed.datasets.stored import StoredSource
from annealed.jobs.attempt import Attempt
from annealed.jobs.kind import JobKind
from annealed.models import service as models
from annealed.predictions.batches import Scorer
from annealed.predictions.schemas import (
    BatchRequest,
    BatchResult,
    EvaluationRequest,
    EvaluationResult,
)
from annealed.predictions.tables import BatchRow
from annealed.store.backend import Backend
from annealed_engine.classifier.fitted import Classifier
from annealed_engine.metrics import evaluation
from annealed_engine.metrics.drift import DriftCounter


class _StoredEvaluation(EvaluationRequest):
    model_id: str


class _StoredBatch(BatchRequest):
    model_id: str


def evaluate(attempt: Attempt, request: _StoredEvaluation) -> None:
    classifier, source = _open(attempt.backend, request.model_id, request.dataset_id)
    drift = DriftCounter(classifier.profile)
    metrics, notices = evaluation.evaluate(
        classifier,
        source,
        request.decision,
        attempt.check_cancelled,
        segment_by=request.segment_by or (),
        drift=drift,
    )
    measured = {"metrics": metrics, "drift": drift.measure()}

    def commit(session: Session) -> dict[str, Any]:
        decision = attempt.request["decision"]
        row = models.record_evaluation(session, metrics, decision=decision, **_ids(attempt))
        return {"evaluation_id": row.id, **measured}

    attempt.succeed(commit, notices)


def predict(attempt: Attempt, request: _StoredBatch) -> None:
    classifier, stored = _open(attempt.backend, request.model_id, request.dataset_id)
    source = WithBlankRows(stored)
    scorer = Scorer(classifier, source, request)

    def commit(session: Session) -> dict[str, Any]:
        draft.adopt(session)
        counts = {"rows": source.row_count, "failed_rows": scorer.failed_rows}
        row = BatchRow(file_key=draft.key, **counts, **_ids(attempt))
        session.add(row)
        session.flush()
        return {"batch_id": row.id, "url": row.url, **counts, "drift": drift}

    with attempt.backend.storage.draft("batches", ".parquet") as draft:
        scorer.write(
            draft.path, lambda share: attempt.report({"phase": "score", "progress": share})
        )
        draft.seal()
        drift = scorer.drift.measure()
        attempt.succeed(commit, scorer.notices())


EVALUATE = JobKind("evaluate", _StoredEvaluation, evaluate, result=EvaluationResult)
PREDICT = JobKind("predict", _StoredBatch, predict, result=BatchResult)


def _open(backend: Backend, model_id: str, dataset_id: str) -> tuple[Classifier, StoredSource]:
    with backend.database.read() as session:
        dataset = datasets.find(session, dataset_id)
    return models.open_for_measuring(backend, model_id), StoredSource.of(backend, dataset)


def _ids(attempt: Attempt) -> dict[str, str]:
    return {
        "job_id": attempt.job_id,
        **{name: attempt.request[name] for name in ("model_id", "dataset_id")},
    }
