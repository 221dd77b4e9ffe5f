"""What Pydantic refuses, told by the places in the request and without echoing its values."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from annealed.errors import BadRequest, Invalid, ServiceError

FieldsT = TypeVar("FieldsT", bound=BaseModel)
Fault: TypeAlias = Mapping[str, Any]
FieldPath: TypeAlias = tuple[str, ...]
MAX_REPORTED_FIELDS = 5
"""Keeps a message short enough to read."""
MAX_EXAMINED_FAULTS = 100
"""A body can have a fault in every item, and explaining them all would take long."""
MAX_LOOP_VALIDATION_BYTES = 16 * 1024
"""So much JSON can hold 8,000 faults, which take tens of milliseconds to describe."""


def validated(kind: type[FieldsT], fields: object) -> FieldsT:
    """The checked form of a body that FastAPI does not parse."""
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        found = error.errors(include_url=False, include_context=False, include_input=False)
        faults = [
            {**fault, "loc": ("body", *fault["loc"])} for fault in found[:MAX_EXAMINED_FAULTS]
        ]
        raise invalid_request(faults, kind, fields) from None


def invalid_request(faults: Sequence[Fault], kind: object, body: object) -> ServiceError:
    """The refusal for Pydantic's faults. Each `loc` begins with a part, such as `body`."""
    first = faults[0]
    # A form's field may hold JSON too, and is then named like any other.
    if first["type"] == "json_invalid" and "ctx" in first:
        position = f" at character {first['loc'][1]}" if len(first["loc"]) > 1 else ""
        reason = first["ctx"]["error"]
        return BadRequest("invalid_json", f"The body is not JSON{position}: {reason}.")
    # Each member of a union has its own complaint. That of one which got further is to the point.
    complaints: dict[FieldPath, list[str]] = defaultdict(list)
    for fault in faults[:MAX_EXAMINED_FAULTS]:
        complaints[_locate(fault, body)].append(_explain(fault, kind))
    passed = {path[:length] for path in complaints for length in range(len(path))}
    details = [_join(path, messages) for path, messages in complaints.items() if path not in passed]
    if len(details) > MAX_REPORTED_FIELDS:
        details[MAX_REPORTED_FIELDS:] = ["and more"]
    return Invalid("invalid_request", "; ".join(details))


def _locate(fault: Fault, body: Any) -> FieldPath:
    """The steps that lead into the request. Pydantic adds others, to name a union's member."""
    part, *steps = fault["loc"]
    if part != "body":
        return tuple(map(str, steps))
    path = []
    for number, step in enumerate(steps, 1):
        is_item = isinstance(body, list) and isinstance(step, int) and step < len(body)
        if is_item or (isinstance(body, dict) and step in body):
            body = body[step]
            path.append(str(step))
        elif fault["type"] == "missing" and number == len(steps):
            path.append(str(step))
    return tuple(path)


def _explain(fault: Fault, kind: object) -> str:
    if isinstance(fault.get("input"), bytes) and tuple(fault["loc"]) == ("body",):
        return "send JSON with the header Content-Type: application/json"
    if fault["type"] == "extra_forbidden":
        return (
            f"not a known field. The fields are {', '.join(_fields_at(kind, fault['loc'][1:-1]))}"
        )
    message: str = fault["msg"]
    return message.removeprefix("Value error, ")


def _join(path: FieldPath, messages: Sequence[str]) -> str:
    first, *others = dict.fromkeys(messages)
    message = " or ".join([first, *(other.removeprefix("Input should be ") for other in others)])
    if path:
        return f"{'.'.join(path)}: {message}"
    return f"body: {message}" if message.startswith(("Input ", "Field ")) else message


def _fields_at(kind: object, location: Sequence[str]) -> list[str]:
    """The fields known at a location, whose steps are fields, the `kind`s of unions or indices."""
    models = _models_in(kind)
    for step in location:
        if fields := [each.model_fields[step] for each in models if step in each.model_fields]:
            models = [inner for field in fields for inner in _models_in(field.annotation)]
        else:
            models = [each for each in models if _tag_of(each) == step] or models
    return list(dict.fromkeys(name for each in models for name in each.model_fields))


def _models_in(annotation: object) -> list[type[BaseModel]]:
    if arguments := get_args(annotation):
        return [model for argument in arguments for model in _models_in(argument)]
    is_model = isinstance(annotation, type) and issubclass(annotation, BaseModel)
    return [annotation] if is_model else []  # type: ignore[list-item]


def _tag_of(model: type[BaseModel]) -> object:
    return model.model_fields["kind"].default if "kind" in model.model_fields else None
