"""The one function through which every online route scores its rows."""

import time
from collections.abc import Sequence

from annealed.errors import Invalid
from annealed.models.cache import LoadedModel
from annealed.monitoring.served import Served
from annealed.predictions.calls import Call
from annealed_engine.classifier.fitted import Prediction
from annealed_engine.columns.values import Values
from annealed_engine.settings import Decision


def score(
    model: LoadedModel,
    call: Call,
    values: Values,
    decision: Decision | None = None,
    *,
    parts: Sequence[slice] | None = None,
    ids: Sequence[str | None] | None = None,
) -> list[Prediction]:
    """A prediction for the call, in an HTTP process or in its pool, noted for the recorder.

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
    if len(values):
        call.served.append(Served(values, predictions, time.time(), len(call.body), ids))
    return predictions
