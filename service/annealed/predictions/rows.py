"""`/predict` and `/explain`: a body of rows in, an answer out."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from annealed.datasets.bodies import read_csv_body, read_texts
from annealed.datasets.cases import ID_RULE, is_row_id
from annealed.errors import Invalid, ServiceError
from annealed.models.cache import LoadedModel
from annealed.monitoring.served import Served
from annealed.predictions.calls import Answer, Call, TooSlowForLoop, admit, row_limit, score
from annealed.predictions.long_bodies import CHUNK_BYTES, LongBody
from annealed.predictions.options import DEFAULTS, rank_classes, read_options, split_query
from annealed.predictions.protocol import tensors
from annealed.predictions.protocol.framing import JSON_LENGTH, frame, split_body
from annealed.predictions.protocol.inputs import read_inputs
from annealed.predictions.protocol.schemas import Inputs
from annealed.predictions.schemas import PredictionOptions
from annealed.store.backend import current_backend
from annealed.web.json_bodies import read_object
from annealed.web.validation import validated
from annealed_engine import explanations
from annealed_engine.classifier.fitted import Classifier, Prediction
from annealed_engine.columns.names import quote, suggestion
from annealed_engine.columns.table import Table
from annealed_engine.columns.values import Values
from annealed_engine.errors import EngineError
from annealed_engine.numerics.arrays import Floats

_Request: TypeAlias = tuple[Values, PredictionOptions, list[str] | None]
"""A call's rows, its options, and any ids of the rows."""

MAX_EXPLAINED_ROWS = 1000
"""An explanation takes kilobytes, where a prediction takes a few bytes."""


def predict(model: LoadedModel, call: Call) -> tuple[Answer, Served]:
    values, options, ids = _read(model.classifier, call)
    served = score(model, call, values, options.decision, ids)
    return _respond(model, served.predictions[0], options, values), served


def predict_together(
    model: LoadedModel, calls: Sequence[Call]
) -> tuple[list[Answer], Served] | None:
    """What `predict` gives for each, unless one has an error, or options but `ids`."""
    classifier, rows, ends = model.classifier, [], [0]
    ids: list[str | None] = []
    # Whether a sparse row is refused depends on the other rows of its request.
    if classifier.schema.sparse_width or not all(map(_is_plain_json, calls)):
        return None
    try:
        for call in calls:
            fields = read_object(call.body)
            own, named = fields.pop("rows", None), fields.pop("ids", None)
            if fields or not isinstance(own, list):
                return None
            if named is not None and not _are_ids(named, len(own)):
                return None
            rows += own
            ids += named or [None] * len(own)
            ends.append(len(rows))
        whole = calls[0]._replace(body=b"".join([call.body for call in calls]))
        admit(classifier, whole, len(rows))
        values = classifier.schema.parse_rows(rows, strict=True)
    except (ServiceError, EngineError, TooSlowForLoop):
        return None
    served = score(model, whole, values, None, ids, parts=list(map(slice, ends, ends[1:])))
    return [_respond(model, each) for each in served.predictions], served


def explain(model: LoadedModel, call: Call) -> tuple[Answer, Served]:
    if call.is_on_loop:
        raise TooSlowForLoop
    limited = call._replace(max_rows=min(call.max_rows, MAX_EXPLAINED_ROWS))
    values, options, ids = _read(model.classifier, limited)
    served = score(model, call, values, options.decision, ids)
    explained = explanations.explain(
        model.classifier, values, options.decision, redact=not call.may_see_rows
    )
    return _respond(model, served.predictions[0], options, values, explanations=explained), served


def _are_ids(ids: object, rows: int) -> bool:
    return isinstance(ids, list) and len(ids) == rows and all(map(is_row_id, ids))


def _is_plain_json(call: Call) -> bool:
    return not (call.query or JSON_LENGTH in call.headers or _is_csv(call))


def _is_csv(call: Call) -> bool:
    return call.headers.get(b"content-type", b"")[:8].lower() == b"text/csv"


def _read(classifier: Classifier, call: Call) -> _Request:
    if _is_csv(call):
        return _read_csv(classifier, call)
    if len(call.body) > 2 * CHUNK_BYTES and (request := _read_in_chunks(classifier, call)):
        return request
    fields, binary = split_body(call)
    if "inputs" in fields and "rows" not in fields:
        return _read_tensors(classifier, call, fields, binary)
    rows = fields.pop("rows", None)
    if not isinstance(rows, list) or binary:
        raise Invalid("invalid_request", 'rows: send a list, as in {"rows": [{"column": 1}]}.')
    options, ids = _take_options(fields, call, len(rows))
    admit(classifier, call, len(rows), _texts_in_a_row(rows), options)
    values = classifier.schema.parse_rows(rows, columns=options.columns, absent=options.absent)
    return values, options, ids


def _read_in_chunks(classifier: Classifier, call: Call) -> _Request | None:
    """What reading the body whole would give, or `None` to leave it to that."""
    schema = classifier.schema
    if schema.sparse_width or JSON_LENGTH in call.headers or not (long := LongBody.find(call.body)):
        return None
    absent = long.fields.get("absent", split_query(call.query).get("absent", "error"))
    if "columns" in long.fields or absent not in ("error", "missing"):
        return None
    if (values := long.parse(schema, absent, row_limit(classifier, call))) is None:
        return None
    options, ids = _take_options(long.fields, call, len(values))
    admit(classifier, call, len(values), options=options)
    return values, options, ids


def _take_options(
    fields: dict[str, Any], call: Call, rows: int
) -> tuple[PredictionOptions, list[str] | None]:
    # Validating options would add a tenth to a one-row call, so only faulty ids are left to that.
    ids = fields.pop("ids") if _are_ids(fields.get("ids"), rows) else None
    options = read_options(fields, split_query(call.query))
    return options, ids or options.ids


def _texts_in_a_row(rows: list[Any]) -> int:
    """How many values of the first row are text, if there are rows enough for it to matter."""
    if len(rows) < 2 or not isinstance(first := rows[0], dict | list):
        return 0
    return list(map(type, first.values() if isinstance(first, dict) else first)).count(str)


def _read_tensors(
    classifier: Classifier, call: Call, fields: dict[str, Any], binary: memoryview
) -> _Request:
    inputs = validated(Inputs, {"inputs": fields.pop("inputs")}).inputs
    options = read_options(fields, split_query(call.query))
    if options.columns is not None:
        raise Invalid("invalid_request", "columns: it does not apply to inputs, which have names.")
    return read_inputs(classifier, call, inputs, binary, options), options, options.ids


def _read_csv(classifier: Classifier, call: Call) -> _Request:
    if call.is_on_loop:
        raise TooSlowForLoop
    query = split_query(call.query)
    id_column, options = query.pop("id_column", None), read_options({}, query)
    table = read_csv_body(call.body, current_backend().settings, classifier.schema.names)
    admit(classifier, call, len(table), options=options)
    ids = None if id_column is None else _read_ids(table, id_column)
    return classifier.schema.parse(table, absent=options.absent), options, ids


def _read_ids(table: Table, name: str) -> list[str]:
    if (ids := read_texts(table, name)) is None:
        detail = f"id_column names {quote(name)}, which is not a column."
        raise Invalid("unknown_column", f"{detail} {suggestion(name, table.cells)}")
    for position in (index for index, each in enumerate(ids) if not is_row_id(each)):
        raise Invalid("invalid_value", f"Row {position + 1}, column {quote(name)}: {ID_RULE}.")
    return ids


def _respond(
    model: LoadedModel,
    prediction: Prediction,
    options: PredictionOptions = DEFAULTS,
    values: Values | None = None,
    **more: object,
) -> Answer:
    entry, classes = model.entry, model.classifier.classes
    decisions, probabilities, notices = prediction
    answer = {
        "model_id": entry.id,
        "model_name": entry.name,
        "model_version": entry.version,
        "classes": classes,
        "labels": model.classifier.labels(decisions),
    }
    payloads = []
    if options.top_k is not None:
        answer["top"] = _top(probabilities, classes, options.top_k)
    elif options.binary_data_output:
        payloads.append(tensors.pack_floats(probabilities))
    else:
        answer["probabilities"] = probabilities
    if options.reasons and values is not None:
        answer["reasons"] = explanations.find_reasons(
            model.classifier, values, options.reasons, prediction, options.decision
        ).as_lists()
    answer["warnings"] = notices
    return frame(answer | more, payloads)


def _top(probabilities: Floats, classes: tuple[str, ...], count: int) -> list[Any]:
    order, shares = rank_classes(probabilities, count)
    # These stay float32, so that they are written with the same digits as `probabilities`.
    chosen = iter(shares.flat)
    return [
        [{"label": classes[index], "probability": next(chosen)} for index in row]
        for row in order.tolist()
    ]
