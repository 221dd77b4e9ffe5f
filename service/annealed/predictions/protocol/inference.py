"""An inference request in, its response out; and the metadata that describes both."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import orjson
from numpy.typing import NDArray

from annealed.errors import Invalid
from annealed.models.cache import LoadedModel
from annealed.monitoring.served import Served
from annealed.predictions.calls import Answer, Call, score
from annealed.predictions.options import (
    DECISION_FIELDS,
    merged,
    rank_classes,
    read_options,
    split_query,
)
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
from annealed.web.validation import validated
from annealed_engine.classifier.fitted import Prediction
from annealed_engine.explanations import find_reasons

_DEFAULTS = RequestParameters()
_OPTIONS = {"absent", "decision", "ids", "reasons", "top_k", *DECISION_FIELDS}
_TOP: tuple[OutputName, ...] = ("top_labels", "top_probabilities")
_REASONS: tuple[OutputName, ...] = ("reason_columns", "reason_values", "reason_effects")
_PLAIN_OUTPUTS = [RequestOutput(name="label"), RequestOutput(name="probabilities")]
_TOP_OUTPUTS = [RequestOutput(name="label"), *(RequestOutput(name=name) for name in _TOP)]


class _Tensor(NamedTuple):
    """An output: floats, or else positions among `texts`."""

    array: NDArray[Any]
    texts: Sequence[str] = ()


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


def infer(model: LoadedModel, call: Call) -> tuple[Answer, Served]:
    fields, binary = split_body(call)
    request = validated(InferenceRequest, fields)
    options = _read_options(request, fields, call.query)
    wanted = _choose_outputs(request, options)
    classifier = model.classifier
    values = read_inputs(classifier, call, request.inputs, binary, options)
    served = score(model, call, values, options.decision, options.ids)
    (prediction,) = served.predictions
    arrays = {
        "label": _Tensor(prediction.decisions, classifier.classes),
        "probabilities": _Tensor(prediction.probabilities),
    }
    if options.top_k:
        order, shares = rank_classes(prediction.probabilities, options.top_k)
        arrays |= zip(_TOP, (_Tensor(order, classifier.classes), _Tensor(shares)), strict=True)
    if options.reasons:
        found = find_reasons(classifier, values, options.reasons, prediction, options.decision)
        texts, codes = found.values_as_texts()
        columns, effects = _Tensor(found.columns, found.names), _Tensor(found.effects)
        arrays |= zip(_REASONS, (columns, _Tensor(codes, texts), effects), strict=True)
    outputs = [(each, arrays[each.name]) for each in wanted]
    return _respond(model, request, outputs, prediction), served


def _read_options(
    request: InferenceRequest, fields: dict[str, Any], query: bytes
) -> PredictionOptions:
    """The request's options: those in `parameters`, and those where `/predict` takes them."""
    given = {name: fields[name] for name in _OPTIONS if name in fields}
    if request.parameters is not None:
        given = merged(given, request.parameters.model_dump(include=_OPTIONS, exclude_none=True))
    flat = {name: text for name, text in split_query(query).items() if name in _OPTIONS}
    flat = merged(flat, {name: given.pop(name) for name in DECISION_FIELDS if name in given})
    return read_options(given, flat)


def _choose_outputs(request: InferenceRequest, options: PredictionOptions) -> list[RequestOutput]:
    if not request.outputs:
        usual = _TOP_OUTPUTS if options.top_k else _PLAIN_OUTPUTS
        return usual + [RequestOutput(name=name) for name in _REASONS if options.reasons]
    for option, names in (("top_k", _TOP), ("reasons", _REASONS)):
        if any(each.name in names for each in request.outputs) != bool(getattr(options, option)):
            detail = f"outputs: {' and '.join(names)} need {option}, and it needs one of them."
            raise Invalid("invalid_request", detail)
    return request.outputs


def _respond(
    model: LoadedModel,
    request: InferenceRequest,
    arrays: Sequence[tuple[RequestOutput, _Tensor]],
    prediction: Prediction,
) -> Answer:
    outputs, payloads = [], []
    for wanted, tensor in arrays:
        is_binary = wanted.parameters.binary_data if wanted.parameters else None
        if is_binary is None:
            is_binary = (request.parameters or _DEFAULTS).binary_data_output
        output, data = _output(wanted.name, *tensor, is_binary)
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
    return frame(response, payloads)


def _output(
    name: OutputName, array: NDArray[Any], texts: Sequence[str], is_binary: bool
) -> tuple[dict[str, Any], Any]:
    """What describes an output, and its elements."""
    data: Any
    if array.dtype.kind == "f":
        data = tensors.pack_floats(array) if is_binary else array.ravel()
        return {"name": name, "datatype": "FP32", "shape": array.shape}, data
    # A tensor has no null, so an abstention or a gap, which is -1, finds an empty string.
    labels, codes = (*texts, ""), array.ravel()
    data = tensors.pack_strings(labels, codes) if is_binary else [labels[c] for c in codes.tolist()]
    return {"name": name, "datatype": "BYTES", "shape": array.shape}, data
