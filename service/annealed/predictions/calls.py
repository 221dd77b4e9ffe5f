"""What the online interfaces share: a call, its limits, where it may run, and its scoring."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

from annealed.errors import Invalid, TooLarge
from annealed.models.cache import LoadedModel
from annealed.monitoring.recorder import Digesters, Digests, digest_all
from annealed.monitoring.served import Served, gather
from annealed.predictions.options import DEFAULTS
from annealed.predictions.schemas import PredictionOptions
from annealed_engine.classifier.fitted import Classifier
from annealed_engine.columns.values import Values
from annealed_engine.explanations.reasons import has_reasons_prepared
from annealed_engine.settings import Decision

MAX_VALUES = 10_000_000
"""In one call: its rows times the model's features and classes."""
LOOP_BUDGET_US = 12_000
"""A call that is expected to take longer would hold up the others, and goes to the pool. The way
there and back takes about a third of this."""
MAX_LISTED_REASONS = 1_000_000
"""In one call. Each takes some 400 bytes until the answer is written."""
_CANDIDATE_US, _REASON_US, _NUMBER_AS_TEXT_US = 0.4, 1, 0.5
"""To write one class of `top` or one reason, and to read a number that came as text. These costs
are rough, since they only choose between the event loop and the pool."""
_PREDICTIONS_PER_EXPLANATION = 5
"""What finding a row's reasons costs, as roughly."""
_FAMILIARITY_US = 25
"""For each column. What does not grow with the columns counts as four more."""
_PAIR_OF_CLASSES_US = 0.01
"""To fill one entry of a matrix of costs, or to apply it to a hundred rows."""


class Call(NamedTuple):
    """An online request, as far as its handler needs it."""

    body: bytes
    headers: dict[bytes, bytes]
    query: bytes
    max_rows: int
    is_on_loop: bool
    may_see_rows: bool = False


class Answer(NamedTuple):
    body: bytes
    headers: list[tuple[bytes, bytes]]


Handler: TypeAlias = Callable[[LoadedModel, Call], tuple[Answer, Served]]
"""It answers a call, in an HTTP process or in its pool, and returns the rows for the recorder."""


class TooSlowForLoop(Exception):
    """The call is to be made again in a process of the pool."""


class ReasonsUnprepared(Exception):
    """The call is to be made again, once a thread has prepared the model's reasons."""


def score(
    model: LoadedModel,
    call: Call,
    values: Values,
    decision: Decision | None,
    ids: Sequence[str | None] | None,
    parts: Sequence[slice] | None = None,
) -> Served:
    """The rows with their predictions. Every online route scores through this.

    `parts` marks out the rows of several calls that were parsed together, which take no
    `decision` and get a prediction each.
    """
    if ids is not None and len(ids) != len(values):
        detail = f"ids: there are {len(ids):,} for {len(values):,} rows. Send one for each."
        raise Invalid("invalid_request", detail)
    if parts is None:
        predictions = [model.classifier.predict(values, decision)]
    else:
        predictions = model.classifier.predict_apart(values, parts)
    return Served(values, predictions, time.time(), len(call.body), ids)


def answer_in_pool(
    model: LoadedModel, handler: Handler, call: Call, spool: Path | None, digesters: Digesters
) -> tuple[Answer, Digests, int]:
    """A call's answer, digests and count of rows. `spool` holds a body too large to go with it."""
    body = call.body if spool is None else spool.read_bytes()
    answer, served = handler(model, call._replace(body=body, is_on_loop=False))
    rows = len(served.values)
    digests = digest_all(digesters, model, gather([served])) if rows and digesters else {}
    return answer, digests, rows


class _CostEstimate(NamedTuple):
    """What calls to one model cost: microseconds for each row, and for each byte of the body."""

    max_rows: int
    row_us: float
    byte_us: float


_estimates: WeakKeyDictionary[Classifier, _CostEstimate] = WeakKeyDictionary()


def admit(
    classifier: Classifier,
    call: Call,
    rows: int,
    texts: int = 0,
    options: PredictionOptions = DEFAULTS,
) -> None:
    """Refuse a call that is too large, and send one that is too slow off the event loop.

    Call this before any work that grows with the rows. `texts` counts a row's values of text.
    """
    cost = _cost_of(classifier)
    if rows > call.max_rows or rows > cost.max_rows:
        raise TooLarge(
            "too_many_rows",
            f"The request has {rows:,} rows, and this route takes {row_limit(classifier, call):,} "
            "for this model. Send fewer, or score a dataset as a batch.",
        )
    row_us = cost.row_us
    if texts:
        row_us += _NUMBER_AS_TEXT_US * max(texts - len(classifier.schema.words), 0)
    if options.top_k:
        row_us += _CANDIDATE_US * min(options.top_k, len(classifier.classes))
    if options.reasons:
        listed = min(options.reasons, len(classifier.schema.names) + classifier.schema.sparse_width)
        if rows * listed > MAX_LISTED_REASONS:
            raise TooLarge(
                "too_many_rows",
                f"The request asks for {rows * listed:,} reasons in all, and this route gives "
                f"{MAX_LISTED_REASONS:,}. Send fewer rows, or score a dataset as a batch.",
            )
        row_us += _PREDICTIONS_PER_EXPLANATION * cost.row_us + _REASON_US * listed
    call_us = rows * row_us + len(call.body) * cost.byte_us
    if options.decision is not None or classifier.decision is not None:
        call_us += _deciding_us(classifier, options) * (1 + rows / 100)
    if call.is_on_loop and call_us > LOOP_BUDGET_US:
        raise TooSlowForLoop
    if call.is_on_loop and options.reasons and not has_reasons_prepared(classifier):
        raise ReasonsUnprepared


def _deciding_us(classifier: Classifier, options: PredictionOptions) -> float:
    """What deciding costs for a call, and again for each hundred rows."""
    decisions = [each for each in (options.decision, classifier.decision) if each is not None]
    microseconds = 0.0
    if any(each.min_familiarity for each in decisions):
        microseconds += _FAMILIARITY_US * (len(classifier.schema.columns) + 4)
    if any(each.costs is not None for each in decisions):
        microseconds += _PAIR_OF_CLASSES_US * len(classifier.classes) ** 2
    return microseconds


def row_limit(classifier: Classifier, call: Call) -> int:
    return min(call.max_rows, _cost_of(classifier).max_rows)


def _cost_of(classifier: Classifier) -> _CostEstimate:
    known = _estimates.get(classifier)
    return known or _estimates.setdefault(classifier, _estimate_cost(classifier))


def _estimate_cost(classifier: Classifier) -> _CostEstimate:
    """A model's costs, which need only tell a millisecond from ten."""
    schema, classes = classifier.schema, len(classifier.classes)
    types = [column.type for column in schema.columns]
    row_us = 0.5 + 0.05 * classes + classifier.ensemble.row_microseconds
    byte_us = 1 if "text" in types else 0.1 if schema.sparse_width else 0
    if classifier.encoding.cards:
        # Even one short text may have to wait for its encoder to be opened.
        row_us += LOOP_BUDGET_US
    return _CostEstimate(max(MAX_VALUES // (len(types) + classes), 1), row_us, byte_us)
