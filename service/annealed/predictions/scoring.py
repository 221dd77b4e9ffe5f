"""The one function through which every online route scores its rows."""

from collections.abc import Sequence

from annealed.models.cache import LoadedModel
from annealed_engine.classifier.fitted import Prediction
from annealed_engine.columns.values import Values
from annealed_engine.settings import Decision


def score(
    model: LoadedModel,
    values: Values,
    decision: Decision | None = None,
    *,
    calls: Sequence[slice] | None = None,
) -> list[Prediction]:
    """A prediction for each call, in an HTTP process or in its pool.

    `calls` marks out the rows of several calls that were parsed together, which take no
    `decision`. If one of them would get a warning, none is answered and the list is empty.
    """
    if calls is None:
        return [model.classifier.predict(values, decision)]
    return model.classifier.predict_apart(values, calls) or []
