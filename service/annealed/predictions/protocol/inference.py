"""An inference request in, its response out; and the metadata that describes both."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson

from annealed.errors import BadRequest
from annealed.models.cache import Loaded
from annealed.predictions.calls import JSON, Answer, Call, TooSlowForLoop, admit
from annealed.predictions.protocol import tensors
from annealed.predictions.protocol.schemas import (
    InferenceRequest,
    ModelMetadata,
    OutputName,
    RequestInput,
    RequestOutput,
    RequestParameters,
    TensorMetadata,
)
from annealed.web.json_bodies import read_object
from annealed.web.problems import validated
from annealed_engine.classifier import Prediction
from annealed_engine.columns.schema import Absent, Schema
from annealed_engine.columns.table import Table
from annealed_engine.columns.values import Values

JSON_LENGTH = b"inference-header-content-length"
_MAX_INPUTS_ON_LOOP = 200
_DEFAULTS = RequestParameters()
_ALL_OUTPUTS = [RequestOutput(name="label"), RequestOutput(name="probabilities")]


def describe(model: Loaded, versions: Sequence[int]) -> ModelMetadata:
    schema, classes = model.classifier.schema, model.classifier.classes
    inputs = [
        TensorMetadata(
            name=column.name, datatype="FP64" if column.type == "numeric" else "BYTES", shape=[-1]
        )
        for column in schema.columns
    ]
    if schema.sparse_width and (width := _matrix_width(schema)):
        inputs = [TensorMetadata(name="features", datatype="FP64", shape=[-1, width])]
    return ModelMetadata(
        name=model.entry.name,
        versions=[str(version) for version in versions],
        platform="annealed",
        inputs=inputs,
        outputs=[
            TensorMetadata(name="label", datatype="BYTES", shape=[-1]),
            TensorMetadata(name="probabilities", datatype="FP32", shape=[-1, len(classes)]),
        ],
        parameters={"model_id": model.entry.id, "classes": orjson.dumps(classes).decode()},
    )


def infer(model: Loaded, call: Call) -> Answer:
    end = _json_length(call)
    fields = read_object(call.body[:end])
    inputs = fields.get("inputs")
    if call.is_on_loop and isinstance(inputs, list) and len(inputs) > _MAX_INPUTS_ON_LOOP:
        raise TooSlowForLoop
    request = validated(InferenceRequest, fields)
    parameters = request.parameters or _DEFAULTS
    admit(model.classifier, call, request.inputs[0].shape[0])
    binary = memoryview(call.body)[end:]
    values = _parse(model.classifier.schema, request.inputs, binary, parameters.absent)
    return _respond(model, request, model.classifier.predict(values))


def _json_length(call: Call) -> int:
    given = call.headers.get(JSON_LENGTH)
    if given is None:
        return len(call.body)
    if not given.isdigit() or len(given) > 18 or int(given) > len(call.body):
        detail = "Inference-Header-Content-Length must be the length of the JSON within the body."
        raise BadRequest("invalid_header", detail)
    return int(given)


def _matrix_width(schema: Schema) -> int | None:
    is_numeric = all(column.type == "numeric" for column in schema.columns)
    return len(schema.columns) + schema.sparse_width if is_numeric else None


def _parse(
    schema: Schema, inputs: Sequence[RequestInput], binary: memoryview, absent: Absent
) -> Values:
    first = inputs[0]
    if len(inputs) == 1 and first.shape[1:] == [_matrix_width(schema)]:
        (elements,) = tensors.read_all(inputs, binary)
        return _parse_matrix(schema, first, elements)
    names = set()
    for tensor in inputs:
        if tensor.shape[0] != first.shape[0] or tensor.shape[1:] not in ([], [1]):
            raise tensors.refusal(tensor, f"has the shape {tensor.shape}. {_accepted(schema)}")
        if tensor.name in names:
            raise tensors.refusal(tensor, "is given twice")
        names.add(tensor.name)
    columns = zip(inputs, tensors.read_all(inputs, binary), strict=True)
    return schema.parse(Table({tensor.name: cells for tensor, cells in columns}), absent=absent)


def _parse_matrix(schema: Schema, tensor: RequestInput, elements: tensors.Elements) -> Values:
    if tensor.datatype == "BOOL":
        raise tensors.refusal(tensor, "is BOOL, but the model takes numbers")
    if isinstance(elements, np.ndarray):
        return schema.parse_matrix(elements.reshape(tensor.shape))
    # Some are null or text, which the rules for single cells read or refuse.
    names = [*schema.names, *map(schema.sparse_name, range(schema.sparse_width))]
    rows = [elements[start : start + len(names)] for start in range(0, len(elements), len(names))]
    return schema.parse_rows(rows, columns=names)


def _accepted(schema: Schema) -> str:
    width = _matrix_width(schema)
    whole = f", or one of [rows, {width}] for all" if width else ""
    return f"Send a tensor of [rows] or [rows, 1] for each feature, with equal rows{whole}"


def _respond(model: Loaded, request: InferenceRequest, prediction: Prediction) -> Answer:
    outputs, payloads = [], []
    for wanted in request.outputs or _ALL_OUTPUTS:
        is_binary = wanted.parameters.binary_data if wanted.parameters else None
        if is_binary is None:
            is_binary = (request.parameters or _DEFAULTS).binary_data_output
        output, data = _output(wanted.name, model.classifier.classes, prediction, is_binary)
        if is_binary:
            payloads.append(data)
            outputs.append(output | {"parameters": {"binary_data_size": len(data)}})
        else:
            outputs.append(output | {"data": data})
    entry = model.entry
    response: dict[str, Any] = {"model_name": entry.name, "model_version": str(entry.version)}
    if request.id is not None:
        response["id"] = request.id
    response |= {"parameters": {"model_id": entry.id}, "outputs": outputs}
    if prediction.notices:
        response["parameters"]["warnings"] = " ".join(each.detail for each in prediction.notices)
    head = orjson.dumps(response, option=orjson.OPT_SERIALIZE_NUMPY)
    headers = JSON
    if payloads:
        headers = [(b"content-type", b"application/octet-stream"), (JSON_LENGTH, b"%d" % len(head))]
    return Answer(b"".join([head, *payloads]), headers, len(prediction.decisions))


def _output(
    name: OutputName, classes: Sequence[str], prediction: Prediction, is_binary: bool
) -> tuple[dict[str, Any], Any]:
    """What describes an output, and its elements."""
    data: Any
    if name == "label":
        codes = prediction.decisions
        if is_binary:
            data = tensors.pack_strings(classes, codes)
        else:
            data = [classes[code] for code in codes.tolist()]
        return {"name": name, "datatype": "BYTES", "shape": [len(codes)]}, data
    probabilities = np.asarray(prediction.probabilities, tensors.DTYPES["FP32"])
    data = probabilities.tobytes() if is_binary else probabilities.ravel()
    return {"name": name, "datatype": "FP32", "shape": probabilities.shape}, data
