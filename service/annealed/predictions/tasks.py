"""The tasks of the jobs that score a stored dataset."""

from typing import Any

from sqlalchemy.orm import Session

from annealed.datasets import service as datasets
from annealed.jobs.run import Run
from annealed.models import service as models
from annealed.models.tables import EVALUATION, MetricsRow
from annealed.predictions.batches import Scorer
from annealed.predictions.schemas import BatchRequest, EvaluationRequest
from annealed.predictions.tables import BatchRow
from annealed_engine.classifier.fitted import Classifier
from annealed_engine.columns.table import TableSource
from annealed_engine.metrics import evaluation


def evaluate(run: Run) -> None:
    classifier, source, fields = _open(run)
    decision = EvaluationRequest.model_validate(fields).decision
    metrics, notices = evaluation.evaluate(classifier, source, decision, run.pulse)

    def commit(session: Session) -> dict[str, Any]:
        row = MetricsRow.of(metrics, split=EVALUATION, decision=fields["decision"], **_ids(run))
        session.add(row)
        session.flush()
        return {"evaluation_id": row.id, "metrics": metrics}

    run.succeed(commit, notices)


def predict(run: Run) -> None:
    classifier, source, fields = _open(run)
    scorer = Scorer(classifier, source, BatchRequest.model_validate(fields))

    def commit(session: Session) -> dict[str, Any]:
        draft.adopt(session)
        counts = {"rows": source.row_count, "failed_rows": scorer.failed_rows}
        row = BatchRow(file_key=draft.key, **counts, **_ids(run))
        session.add(row)
        session.flush()
        return {"batch_id": row.id, "url": row.url, **counts}

    with run.backend.storage.draft("batches", ".parquet") as draft:
        scorer.write(draft.path, lambda share: run.report({"phase": "score", "progress": share}))
        draft.seal()
        run.succeed(commit, scorer.notices())


def _open(run: Run) -> tuple[Classifier, TableSource, dict[str, Any]]:
    """The job's model and dataset, and the fields of the request that started it."""
    fields = dict(run.request)
    with run.backend.database.read() as session:
        model = models.find(session, fields.pop("model_id"))
        dataset = datasets.find(session, fields["dataset_id"])
    classifier = models.load_classifier(run.backend, model.file_key)
    return classifier, datasets.open_source(run.backend, dataset), fields


def _ids(run: Run) -> dict[str, str]:
    return {
        "job_id": run.job_id,
        **{name: run.request[name] for name in ("model_id", "dataset_id")},
    }
