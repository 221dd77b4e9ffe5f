"""A prediction's options, wherever a request holds them, and the `top_k` that they may ask for."""

from typing import Any
from urllib.parse import parse_qsl

import numpy as np

from annealed.errors import Invalid
from annealed.predictions.schemas import PredictionOptions, QueryOptions
from annealed.web.validation import validated
from annealed_engine.numerics.arrays import Floats, Indices
from annealed_engine.settings import Decision

DEFAULTS = PredictionOptions()
DECISION_FIELDS = tuple(name for name in QueryOptions.model_fields if name in Decision.model_fields)
"""Those of `decision` that may also stand alone, where options are flat."""


def split_query(query: bytes) -> dict[str, str]:
    return dict(parse_qsl(query.decode("latin-1"), keep_blank_values=True)) if query else {}


def read_options(fields: dict[str, Any], flat: dict[str, Any]) -> PredictionOptions:
    """The options of a body's `fields`, with the `flat` ones of a query or the like."""
    if "id_column" in flat:
        raise Invalid("invalid_request", "id_column: it applies to a CSV body. In JSON, give ids.")
    if flat:
        given = validated(QueryOptions, flat).model_dump(exclude_none=True)
        if decision := {name: given.pop(name) for name in DECISION_FIELDS if name in given}:
            given["decision"] = decision
        fields = merged(fields, given)
    return validated(PredictionOptions, fields) if fields else DEFAULTS


def merged(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    for name in first.keys() & second.keys():
        raise Invalid("invalid_request", f"{name}: it is given twice. Give it in one place.")
    return first | second


def rank_classes(probabilities: Floats, count: int) -> tuple[Indices, Floats]:
    """Each row's `count` likeliest classes, and their probabilities."""
    order = np.argsort(-probabilities, axis=1, kind="stable")[:, :count]
    return order, np.take_along_axis(probabilities, order, axis=1)
