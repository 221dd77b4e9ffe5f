"""An inference request in, its response out; and the metadata that describes both."""

from collections.abc import Sequence
from typing import Any

import orjson

from annealed.models.cache import Loaded
from annealed.predictions.calls import Answer, Call
from annealed.predictions.protocol import tensors
from annealed.predictions.protocol.framing import frame, split_body
from annealed.predictions.protocol.inputs import matrix_width, read_inputs
from annealed.predictions.protocol.schemas import (
    InferenceRequest,
    ModelMetadata,
    OutputName,
    RequestOutput,
    RequestParameters,
    TensorMetadata,
)
from annealed.predictions.scoring import score
from annealed.web.validation import validated
from annealed_engine.classifier.fitted import Classifier, Prediction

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
    if schema.sparse_width and (width := matrix_width(schema)):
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
    fields, binary = split_body(call)
    request = validated(InferenceRequest, fields)
    absent = (request.parameters or _DEFAULTS).absent
    values = read_inputs(model.classifier, call, request.inputs, binary, absent)
    (prediction,) = score(model, values)
    return _respond(model, request, prediction)


def _respond(model: Loaded, request: InferenceRequest, prediction: Prediction) -> Answer:
    outputs, payloads = [], []
    for wanted in request.outputs or _ALL_OUTPUTS:
        is_binary = wanted.parameters.binary_data if wanted.parameters else None
        if is_binary is None:
            is_binary = (request.parameters or _DEFAULTS).binary_data_output
        output, data = _output(wanted.name, model.classifier, prediction, is_binary)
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
    return frame(response, payloads, len(prediction.decisions))


def _output(
    name: OutputName, classifier: Classifier, prediction: Prediction, is_binary: bool
) -> tuple[dict[str, Any], Any]:
    """What describes an output, and its elements."""
    data: Any
    if name == "label":
        codes = prediction.decisions
        if is_binary:
            data = tensors.pack_strings(classifier.classes, codes)
        else:
            data = classifier.labels(codes)
        return {"name": name, "datatype": "BYTES", "shape": [len(codes)]}, data
    probabilities = prediction.probabilities
    data = tensors.pack_floats(probabilities) if is_binary else probabilities.ravel()
    return {"name": name, "datatype": "FP32", "shape": probabilities.shape}, data
