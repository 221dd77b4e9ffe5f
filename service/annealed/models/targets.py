"""Keeps a name to one target, so that its callers go on getting answers to one question."""

from collections.abc import Iterator
from itertools import count

from sqlalchemy import select
from sqlalchemy.orm import Session

from annealed.errors import Invalid
from annealed.jobs.tables import JobRow, PinRow
from annealed.models.names import LATEST, name_from, with_suffix
from annealed.models.references import references_to
from annealed.models.tables import ModelRow
from annealed_engine.columns.names import match_names, quote


def choose_name(session: Session, target: str, given: str | None, default: str) -> str:
    """The name for a new version: `given`, or else the first like `default` that is free.

    The answer holds for as long as the caller's transaction keeps others from writing.
    """
    if given is None:
        names = _names_like(default, target)
        return next(name for name in names if _find_other_target(session, name, target) is None)
    if (other := _find_other_target(session, given, target)) is not None:
        raise Invalid(
            "target_differs",
            f"The model {quote(given)} predicts {quote(other)}, not {quote(target)}. "
            "Give another name.",
        )
    return given


def reserve_name(given: str | None, default: str, session: Session, job: JobRow) -> None:
    """Settle a training job's `model_name`, and keep it from other targets until the job ends."""
    name = choose_name(session, job.request["target"], given, default)
    job.request = {"model_name": name, **job.request}
    session.add(PinRow(job_id=job.id, resource_id=_pin_of(name)))


def _names_like(default: str, target: str) -> Iterator[str]:
    yield default
    yield with_suffix(default, name_from(target))
    for number in count(2):
        yield with_suffix(default, str(number))


def _find_other_target(session: Session, name: str, target: str) -> str | None:
    """What the name predicts, or will when its jobs end, unless that is `target`."""
    references = references_to(session, name)
    served = [
        session.get_one(ModelRow, references[ref].id).description["target"]
        for ref in (name, f"{name}@{LATEST}")
        if ref in references
    ]
    # If a name has versions of two targets already, either of those in service may go on.
    if served and not any(match_names([target], [each]) for each in served):
        return str(served[0])
    # The jobs that hold a name all have one target.
    holders = select(JobRow.request).join(PinRow).where(PinRow.resource_id == _pin_of(name))
    request = session.scalar(holders.limit(1))
    if request is None or match_names([target], [request["target"]]):
        return None
    return str(request["target"])


def _pin_of(name: str) -> str:
    return f"name:{name}"
