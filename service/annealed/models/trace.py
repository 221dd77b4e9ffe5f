"""A model's trace: the course of its fit, and the candidates of its search."""

from pydantic import BaseModel, Field

from annealed.errors import NotFound
from annealed.models import service
from annealed.store.backend import Backend
from annealed.web.described import Described
from annealed_engine.learners.base import StopReason
from annealed_engine.settings import Algorithm, CriterionName, Kind


class SnapshotPrototype(BaseModel):
    label: str
    values: list[float]


class Snapshot(BaseModel):
    """A picture of a model of two numeric columns."""

    columns: list[str]
    bounds: list[list[float]] = Field(description="The lowest and highest value of each column.")
    classes: list[str]
    prototypes: list[SnapshotPrototype]
    regions: list[list[int]] = Field(description="Positions in `classes`, by y and then by x.")
    dots: list[list[float]] | None = Field(
        None, description="Some rows as [x, y, class], with x and y as shares of the bounds."
    )


class TraceStep(BaseModel):
    """One step of a fit. Its `phase` settles which other fields it has."""

    phase: str = Field(description="Such as `start`, `anneal`, `boost`, `fit` or `induce`.")
    units: int | None = None
    error: float | None = Field(None, description="On the training rows.")
    log_loss: float | None = None
    beta: float | None = Field(None, description="The inverse of `temperature`.")
    temperature: float | None = None
    free_energy: float | None = Field(None, description="Without the penalty.")
    entropy: float | None = None
    expected_error: float | None = Field(None, description="Of the random classifier.")
    expected_cost: float | None = None
    passes: int | None = Field(None, description="Of a layered network over its rows.")
    snapshot: Snapshot | None = None
    iteration: int | None = None
    objective: float | None = Field(None, description="What a maximum-entropy fit minimises.")
    l2: float | None = None
    round: int | None = Field(None, description="Of finding rules.")
    rules: int | None = None
    added: list[str] | None = Field(None, description="The first of the rules that it added.")
    removed: list[str] | None = None


class CandidateSize(BaseModel):
    number: int
    kind: Kind
    units: int
    bytes: int
    error: float = Field(description="On held-out rows.")


class TraceCandidate(CandidateSize):
    options: Described[Algorithm]
    loss: float = Field(description="By `optimize`. Lower is better.")
    standard_error: float = Field(description="Of `loss`.")
    log_loss: float
    seconds: float
    distilled: bool | None = Field(None, description="Whether it learned from a teacher.")
    chosen: bool


class Trace(BaseModel):
    steps: list[TraceStep] = Field(description="Of the last fit of the model, or of one member.")
    candidates: list[TraceCandidate]
    sizes: list[CandidateSize] = Field(
        description="The candidates that no smaller one beats, and any committee."
    )
    optimize: CriterionName | None = Field(description="Null if there was no search.")
    stop_reason: StopReason


def read(backend: Backend, ref: str) -> bytes:
    """The JSON of a `Trace`, as it was stored."""
    with backend.database.read() as session:
        row = service.find(session, ref)
    if row.trace_key is None:
        raise NotFound("trace_not_found", f"{row.ref} was imported, and a file holds no trace.")
    return backend.storage.read(row.trace_key)
