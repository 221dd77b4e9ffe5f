"""What only the model itself can tell. The pool runs these, since a large model takes a while."""

from itertools import zip_longest
from typing import Any

import numpy as np

from annealed.models import side_files
from annealed.models.cache import LoadedModel
from annealed.models.schemas import Json
from annealed.store.backend import current_backend
from annealed.store.pagination import Page, Paging
from annealed_engine.classifier.fitted import Classifier
from annealed_engine.columns.names import SPARSE_PREFIX
from annealed_engine.columns.schema import Column, ColumnType
from annealed_engine.explanations.listings import list_prototypes, list_weights
from annealed_engine.export.base import Precision
from annealed_engine.export.formats import EXPORTS
from annealed_engine.features.encoding import RedactedEncoding

LISTED_CATEGORIES = 100
"""Of each column in a row's schema, which is to stay small enough for a form to load."""
_PROPERTIES: dict[ColumnType, Json] = {
    "numeric": {"type": ["number", "null"]},
    "categorical": {"type": ["string", "number", "boolean", "null"]},
    "text": {"type": ["string", "null"]},
    "datetime": {"type": ["string", "null"], "description": "A date or a time, as in RFC 3339."},
}
_PLAIN_EXAMPLES = {"numeric": 0, "datetime": "2000-01-01"}


def prototypes(model: LoadedModel, paging: Paging) -> Page[Json]:
    medians = side_files.read_json(current_backend(), model.entry.id, side_files.MEDIANS) or []
    pairs = zip_longest(list_prototypes(model.classifier), medians)
    listed = [prototype | {"median": median} for prototype, median in pairs]
    return paging.page_at_offset(listed[paging.offset :][: paging.limit], len(listed))


def weights(model: LoadedModel, paging: Paging) -> Page[Json]:
    listed = list_weights(model.classifier, paging.offset, paging.limit + 1)
    return paging.page_at_offset(listed[: paging.limit], paging.offset + len(listed))


def row_schema(model: LoadedModel, redact: bool) -> Json:
    """The JSON Schema of one row of a request, with a typical row as its example."""
    schema, encoding = model.classifier.schema, model.classifier.encoding
    properties = {column.name: dict(_PROPERTIES[column.type]) for column in schema.columns}
    for part in encoding.parts:
        for name, levels in part.categories(only_common=redact).items():
            properties[name]["examples"] = levels[:LISTED_CATEGORIES]

    example = typical_row(model.classifier, redact)
    document = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"A row for {model.entry.ref}",
        "type": "object",
        "properties": properties,
        "required": list(schema.names),
        "examples": [example],
    }
    if schema.sparse_width:
        document["patternProperties"] = {f"^{SPARSE_PREFIX}[0-9]+$": _PROPERTIES["numeric"]}
        example[schema.sparse_name(0)] = 1
    return document


def typical_row(classifier: Classifier, redact: bool = False) -> Json:
    # Just above the origin lie each number's centre, and the commonest categories and words.
    encoding = RedactedEncoding(classifier.encoding.parts) if redact else classifier.encoding
    (typical,) = encoding.decode(np.full((1, encoding.width), 1e-12, np.float32))
    return {column.name: _example(column, typical) for column in classifier.schema.columns}


def _example(column: Column, typical: Json) -> Any:
    value = typical.get(column.name, _PLAIN_EXAMPLES.get(column.type))
    return float(f"{value:.6g}") if isinstance(value, float) else value


def translate(model: LoadedModel, format: str, precision: Precision) -> bytes:
    return EXPORTS[format].write(model.classifier, model.entry.name, precision)
