"""The end of a training job: its outcome becomes a version, and perhaps takes an alias."""

from contextlib import ExitStack, suppress
from functools import partial

import orjson
from sqlalchemy.orm import Session

from annealed.datasets.cases import distinct_in
from annealed.jobs.attempt import Attempt, wait_out_outages
from annealed.jobs.tables import JobRow
from annealed.models import held_out, service, side_files
from annealed.models.history import Cause
from annealed.models.schemas import Json
from annealed.training import promotion
from annealed.training.left_out import warn_of_left_out
from annealed.training.schemas import StoredTraining
from annealed.training.seen import as_side_files, find_seen, origins_of
from annealed_engine.errors import Notice
from annealed_engine.selection.study import Study
from annealed_engine.training import Outcome


def publish(attempt: Attempt, request: StoredTraining, study: Study, outcome: Outcome) -> None:
    """Register the model and end the job."""
    assert request.model_name is not None, "settled at submission"
    name, promote, classifier = request.model_name, request.promote, outcome.classifier
    backend, check_cancelled = attempt.backend, attempt.check_cancelled
    find = partial(find_seen, backend, request.dataset_id, study.settings)
    seen = wait_out_outages(find, check_cancelled)
    notices = warn_of_left_out(request.left_out) + outcome.notices

    def commit(session: Session, compared: promotion.Promotion | None = None) -> Json:
        cause = Cause(session.get_one(JobRow, attempt.job_id).key_id, request.reason)
        row = saved.register(
            session,
            name,
            "trained",
            cause,
            metrics=outcome.metrics,
            notices=notices,
            origins=origins_of(seen),
            dataset_id=request.dataset_id,
            job_id=attempt.job_id,
        )
        result: Json = {"model_id": row.id, "name": row.name, "version": row.version}
        if compared is not None:
            result["promotion"] = compared.apply(session, row, cause.key_id)
        return result

    trained = wait_out_outages(partial(distinct_in, backend, seen), check_cancelled)
    beside = held_out.as_side_files(outcome.predictions) | as_side_files(trained)
    beside[side_files.EFFECTS] = orjson.dumps(outcome.effects)
    if outcome.medians:
        beside[side_files.MEDIANS] = orjson.dumps(outcome.medians)
    with ExitStack() as stack:
        save = partial(service.saving, backend, classifier, outcome.trace, beside)
        saved = wait_out_outages(lambda: stack.enter_context(save()), check_cancelled)
        if promote is None:
            return attempt.succeed(commit, notices)
        compare = partial(
            promotion.compare, backend, study, classifier, name, promote, trained, check_cancelled
        )
        while True:
            compared = wait_out_outages(compare, check_cancelled)
            verdict = compared.verdict
            kept = Notice("not_promoted", f"{name}@{promote.alias} stays. {verdict.reason}")
            told = notices if verdict.wins else [*notices, kept]
            with suppress(promotion.AliasMoved):
                return attempt.succeed(partial(commit, compared=compared), told)
