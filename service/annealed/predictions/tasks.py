"""The tasks of the jobs that score a stored dataset."""

from contextlib import closing
from typing import Any

from sqlalchemy.orm import Session

from annealed.datasets import service as datasets
from annealed.jobs.attempt import Attempt
from annealed.jobs.kind import JobKind
from annealed.models import service as models
from annealed.predictions.batches import write_batch
from annealed.predictions.blocks import BlockScorer, ScoringPass
from annealed.predictions.schemas import (
    BatchRequest,
    BatchResult,
    EvaluationRequest,
    EvaluationResult,
)
from annealed.predictions.tables import BatchRow
from annealed.store.backend import Backend
from annealed_engine.errors import Notice
from annealed_engine.metrics import evaluation


class _StoredEvaluation(EvaluationRequest):
    model_id: str


class _StoredBatch(BatchRequest):
    model_id: str


def evaluate(attempt: Attempt, request: _StoredEvaluation) -> None:
    scorer = _open_evaluation(attempt.backend, request)
    scoring = ScoringPass(attempt, scorer)
    with closing(scoring.blocks()) as blocks:
        metrics, notices = evaluation.evaluate_answers(
            scorer.classifier,
            scorer.source,
            ((each.decisions, each.probabilities, each.findings) for _, each in blocks),
            request.decision,
            segment_by=request.segment_by or (),
        )
    measured = {"metrics": metrics, "drift": scoring.measure_drift()}

    def commit(session: Session) -> dict[str, Any]:
        decision = attempt.request["decision"]
        row = models.record_evaluation(session, metrics, decision=decision, **_ids(attempt))
        return {"evaluation_id": row.id, **measured}

    attempt.succeed(commit, notices)


def predict(attempt: Attempt, request: _StoredBatch) -> None:
    scorer = _open_batch(attempt.backend, request)
    scoring, rows = ScoringPass(attempt, scorer), scorer.row_count

    def commit(session: Session) -> dict[str, Any]:
        draft.adopt(session)
        counts = {"rows": rows, "failed_rows": scoring.failed_rows}
        row = BatchRow(file_key=draft.key, **counts, **_ids(attempt))
        session.add(row)
        session.flush()
        return {"batch_id": row.id, "url": row.url, **counts, "drift": drift}

    with attempt.backend.storage.draft("batches", ".parquet") as draft:
        with closing(scoring.blocks()) as blocks:
            write_batch(draft.path, scorer, blocks)
        draft.seal()
        drift = scoring.measure_drift()
        notices = evaluation.counted_notices(scoring.findings, rows)
        if scoring.failed_rows:
            detail = f"{scoring.failed_rows:,} of {rows:,} rows could not be read"
            notices.append(Notice("failed_rows", f"{detail}; see their `error`."))
        attempt.succeed(commit, notices)


def _open_batch(
    backend: Backend, request: _StoredBatch, *_: object, with_blank_rows: bool = True
) -> BlockScorer:
    source = datasets.open_by_id(backend, request.dataset_id)
    classifier = models.open_for_measuring(backend, request.model_id)
    return BlockScorer(classifier, source, request, with_blank_rows=with_blank_rows)


def _open_evaluation(backend: Backend, request: _StoredEvaluation, *_: object) -> BlockScorer:
    plain = _StoredBatch(
        model_id=request.model_id, dataset_id=request.dataset_id, decision=request.decision
    )
    return _open_batch(backend, plain, with_blank_rows=False)


EVALUATE = JobKind(
    "evaluate", _StoredEvaluation, evaluate, result=EvaluationResult, open_subtasks=_open_evaluation
)
PREDICT = JobKind("predict", _StoredBatch, predict, result=BatchResult, open_subtasks=_open_batch)


def _ids(attempt: Attempt) -> dict[str, str]:
    return {
        "job_id": attempt.job_id,
        **{name: attempt.request[name] for name in ("model_id", "dataset_id")},
    }
