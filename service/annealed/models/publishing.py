"""The end of a training job: its outcome becomes a version, and perhaps takes an alias."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial

from sqlalchemy.orm import Session

from annealed.jobs.run import Run, patiently
from annealed.models import promotion, service
from annealed.models.schemas import Json, Promote
from annealed_engine.errors import Notice
from annealed_engine.selection.study import Study
from annealed_engine.training import Outcome


def publish(
    run: Run,
    study: Study,
    outcome: Outcome,
    *,
    name: str,
    seen: Sequence[str],
    promote: Promote | None,
) -> None:
    """`seen` holds the id of the dataset trained on, then that of any validated on."""
    backend, classifier = run.backend, outcome.classifier

    def commit(session: Session, comparison: promotion.Comparison | None = None) -> Json:
        row = saved.register(
            session,
            name,
            metrics=outcome.metrics,
            notices=outcome.notices,
            origins=promotion.origins_of(session, seen),
            dataset_id=seen[0],
            job_id=run.job_id,
        )
        result: Json = {"model_id": row.id, "name": row.name, "version": row.version}
        if comparison is not None:
            result["promotion"] = comparison.apply(session, row)
        return result

    with ExitStack() as stack:
        save = partial(service.saving, backend, classifier, outcome.trace)
        saved = patiently(lambda: stack.enter_context(save()), run.pulse)
        if promote is None:
            return run.succeed(commit, outcome.notices)
        while True:
            compare = partial(
                promotion.compare, backend, study, classifier, name, promote, run.pulse
            )
            comparison = patiently(compare, run.pulse)
            kept = Notice("not_promoted", f"{name}@{promote.alias} stays. {comparison.reason}")
            notices = [*outcome.notices] if comparison.wins else [*outcome.notices, kept]
            with suppress(promotion.AliasMoved):
                return run.succeed(partial(commit, comparison=comparison), notices)
