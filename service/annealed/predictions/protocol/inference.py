"""An inference request in, its response out; and the metadata that describes both."""

from collections.abc import Sequence
from typing import Any

import orjson
from numpy.typing import NDArray

from annealed.errors import Invalid
from annealed.models.cache import LoadedModel
from annealed.predictions.calls import Answer, Call
from annealed.predictions.options import merged, rank_classes, read_options, split_query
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
from annealed.predictions.schemas import PredictionOptions
from annealed.predictions.scoring import score
from annealed.web.validation import validated
from annealed_engine.classifier.fitted import Prediction

_DEFAULTS = RequestParameters()
_OPTIONS = {"absent", "decision", "min_confidence", "top_k"}
_TOP: tuple[OutputName, ...] = ("top_labels", "top_probabilities")
_PLAIN_OUTPUTS = [RequestOutput(name="label"), RequestOutput(name="probabilities")]
_TOP_OUTPUTS = [RequestOutput(name="label"), *(RequestOutput(name=name) for name in _TOP)]


def describe(model: LoadedModel, versions: Sequence[int]) -> ModelMetadata:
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


def infer(model: LoadedModel, call: Call) -> Answer:
    fields, binary = split_body(call)
    request = validated(InferenceRequest, fields)
    options = _read_options(request, fields, call.query)
    wanted = _choose_outputs(request, options.top_k)
    classifier = model.classifier
    values = read_inputs(classifier, call, request.inputs, binary, options)
    (prediction,) = score(model, call, values, options.decision)
    arrays = {"label": prediction.decisions, "probabilities": prediction.probabilities}
    if options.top_k:
        arrays |= zip(_TOP, rank_classes(prediction.probabilities, options.top_k), strict=True)
    return _respond(model, request, [(each, arrays[each.name]) for each in wanted], prediction)


def _read_options(
    request: InferenceRequest, fields: dict[str, Any], query: bytes
) -> PredictionOptions:
    """They belong in `parameters`, and count too where `/predict` takes them."""
    given = {name: fields[name] for name in _OPTIONS if name in fields}
    if request.parameters is not None:
        given = merged(given, request.parameters.model_dump(include=_OPTIONS, exclude_none=True))
    flat = {name: text for name, text in split_query(query).items() if name in _OPTIONS}
    if "min_confidence" in given:
        flat = merged(flat, {"min_confidence": given.pop("min_confidence")})
    return read_options(given, flat)


def _choose_outputs(request: InferenceRequest, top_k: int | None) -> list[RequestOutput]:
    if not request.outputs:
        return _TOP_OUTPUTS if top_k else _PLAIN_OUTPUTS
    if any(each.name in _TOP for each in request.outputs) != bool(top_k):
        detail = "outputs: top_labels and top_probabilities need top_k, and it needs one of them."
        raise Invalid("invalid_request", detail)
    return request.outputs


def _respond(
    model: LoadedModel,
    request: InferenceRequest,
    arrays: Sequence[tuple[RequestOutput, NDArray[Any]]],
    prediction: Prediction,
) -> Answer:
    outputs, payloads = [], []
    for wanted, array in arrays:
        is_binary = wanted.parameters.binary_data if wanted.parameters else None
        if is_binary is None:
            is_binary = (request.parameters or _DEFAULTS).binary_data_output
        output, data = _output(wanted.name, model.classifier.classes, array, is_binary)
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
    name: OutputName, classes: tuple[str, ...], array: NDArray[Any], is_binary: bool
) -> tuple[dict[str, Any], Any]:
    """What describes an output, and its elements. Whole numbers stand for classes."""
    data: Any
    if array.dtype.kind == "f":
        data = tensors.pack_floats(array) if is_binary else array.ravel()
        return {"name": name, "datatype": "FP32", "shape": array.shape}, data
    # A tensor has no null, so an abstention, which is -1, finds an empty string.
    labels, codes = (*classes, ""), array.ravel()
    data = tensors.pack_strings(labels, codes) if is_binary else [labels[c] for c in codes.tolist()]
    return {"name": name, "datatype": "BYTES", "shape": array.shape}, data
