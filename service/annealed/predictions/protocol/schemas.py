"""The protocol's messages. Their `parameters` are open, so those of other servers are let by."""

from typing import Annotated, Any, Literal, TypeAlias, get_args

import orjson
from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    SkipValidation,
    StrictBool,
    StrictInt,
    model_validator,
)

from annealed_engine.columns.schema import Absent

Datatype: TypeAlias = Literal[
    "BOOL",
    "UINT8",
    "UINT16",
    "UINT32",
    "UINT64",
    "INT8",
    "INT16",
    "INT32",
    "INT64",
    "FP16",
    "FP32",
    "FP64",
    "BYTES",
]
OutputName: TypeAlias = Literal[
    "label",
    "probabilities",
    "top_labels",
    "top_probabilities",
    "reason_columns",
    "reason_values",
    "reason_effects",
]
Count: TypeAlias = Annotated[int, Field(ge=0, lt=2**63, strict=True)]

_SHORT = "Short for that field of `decision`."
_OTHER_EXTENSIONS = ("classification", "shared_memory_region", "sequence_id")


def _decode(value: object) -> object:
    return orjson.loads(value) if isinstance(value, str) else value


class Parameters(BaseModel, extra="allow", frozen=True):
    @model_validator(mode="after")
    def _refuse_other_extensions(self) -> "Parameters":
        for name in self.model_extra or ():
            if name in _OTHER_EXTENSIONS:
                raise ValueError(f"{name} belongs to an extension that this server lacks")
        return self


class InputParameters(Parameters):
    binary_data_size: Count | None = None


class OutputParameters(Parameters):
    binary_data: StrictBool | None = None


class RequestParameters(Parameters):
    binary_data_output: StrictBool = False
    absent: Absent | None = None
    ids: Annotated[list[Any] | None, BeforeValidator(_decode)] = Field(
        None, description="A string for each row, as under `/v1`. The list may be JSON text."
    )
    top_k: StrictInt | None = Field(None, description="Adds `top_labels` and `top_probabilities`.")
    reasons: StrictInt | None = Field(
        None, description="Adds `reason_columns`, `reason_values` and `reason_effects`."
    )
    threshold: float | None = Field(None, description=_SHORT)
    min_confidence: float | None = Field(None, description=_SHORT)
    abstain_within: float | None = Field(None, description=_SHORT)
    min_familiarity: float | None = Field(None, description=_SHORT)
    decision: Annotated[dict[str, Any] | None, BeforeValidator(_decode)] = Field(
        None, description="As under `/v1`. The protocol's own clients send it as JSON text."
    )


class RequestInput(BaseModel):
    name: str
    shape: list[Count] = Field(min_length=1, max_length=2)
    datatype: Datatype
    parameters: InputParameters | None = None
    data: SkipValidation[list[Any] | None] = None


class RequestOutput(BaseModel):
    name: OutputName
    parameters: OutputParameters | None = None


class Inputs(BaseModel):
    inputs: list[RequestInput] = Field(min_length=1)


class InferenceRequest(Inputs):
    id: str | None = None
    parameters: RequestParameters | None = None
    outputs: list[RequestOutput] | None = Field(None, max_length=len(get_args(OutputName)))


class TensorMetadata(BaseModel):
    name: str
    datatype: Datatype
    shape: list[int]


class ResponseOutput(TensorMetadata):
    parameters: dict[str, int] | None = None
    data: list[str] | list[float] | None = None


class InferenceResponse(BaseModel):
    model_name: str
    model_version: str
    id: str | None = None
    parameters: dict[str, str] = Field(description="`model_id`, and `warnings` if there are any.")
    outputs: list[ResponseOutput]


class ModelMetadata(BaseModel):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]
    parameters: dict[str, str] = Field(description="`model_id`, and `classes` as JSON text.")


class ServerMetadata(BaseModel):
    name: str
    version: str
    extensions: list[str]


class Liveness(BaseModel):
    live: bool = True


class Readiness(Liveness):
    ready: bool = True


class ModelReadiness(BaseModel):
    name: str
    ready: bool = True


class ProtocolError(BaseModel):
    error: str
