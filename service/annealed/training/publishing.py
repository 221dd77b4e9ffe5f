"""The end of a training job: its outcome becomes a version, and perhaps takes an alias."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial

from sqlalchemy.orm import Session

from annealed.jobs.attempt import Attempt, wait_out_outages
from annealed.jobs.tables import JobRow
from annealed.models import effects, held_out, medians, service
from annealed.models.history import Cause
from annealed.models.schemas import Json, Promote
from annealed.training import promotion
from annealed.training.seen import as_side_files, cases_of, origins_of
from annealed_engine.errors import Notice
from annealed_engine.selection.study import Study
from annealed_engine.training import Outcome


def publish(
    attempt: Attempt,
    study: Study,
    outcome: Outcome,
    *,
    name: str,
    seen: Sequence[str],
    promote: Promote | None,
    reason: str | None,
) -> None:
    """Register the model and end the job.

    `seen` holds the id of the dataset trained on, then that of any validated on.
    """
    backend, classifier = attempt.backend, outcome.classifier

    def commit(session: Session, compared: promotion.Promotion | None = None) -> Json:
        cause = Cause(session.get_one(JobRow, attempt.job_id).key_id, reason)
        row = saved.register(
            session,
            name,
            "trained",
            cause,
            metrics=outcome.metrics,
            notices=outcome.notices,
            origins=origins_of(session, seen),
            dataset_id=seen[0],
            job_id=attempt.job_id,
        )
        result: Json = {"model_id": row.id, "name": row.name, "version": row.version}
        if compared is not None:
            result["promotion"] = compared.apply(session, row, cause.key_id)
        return result

    with ExitStack() as stack:
        trained = wait_out_outages(partial(cases_of, backend, seen), attempt.check_cancelled)
        beside = held_out.as_side_files(outcome.predictions)
        beside |= effects.as_side_files(outcome.effects)
        beside |= medians.as_side_files(outcome.medians)
        beside |= as_side_files(trained)
        save = partial(service.saving, backend, classifier, outcome.trace, beside)
        saved = wait_out_outages(lambda: stack.enter_context(save()), attempt.check_cancelled)
        if promote is None:
            return attempt.succeed(commit, outcome.notices)
        while True:
            compare = partial(
                promotion.compare,
                backend,
                study,
                classifier,
                name,
                promote,
                trained,
                attempt.check_cancelled,
            )
            compared = wait_out_outages(compare, attempt.check_cancelled)
            verdict = compared.verdict
            kept = Notice("not_promoted", f"{name}@{promote.alias} stays. {verdict.reason}")
            notices = [*outcome.notices] if verdict.wins else [*outcome.notices, kept]
            with suppress(promotion.AliasMoved):
                return attempt.succeed(partial(commit, compared=compared), notices)
