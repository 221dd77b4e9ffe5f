"""Errors as HTTP responses (RFC 9457), and their place in the OpenAPI document."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any, TypeVar, get_args

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from annealed.errors import BadRequest, Invalid, ServiceError, internal_error, translate
from annealed_engine.errors import EngineError

FieldsT = TypeVar("FieldsT", bound=BaseModel)
MEDIA_TYPE = "application/problem+json"
MAX_REPORTED_FIELDS = 5


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    code: str
    detail: str


def responses(*errors: type[ServiceError]) -> dict[int | str, dict[str, Any]]:
    """For the `responses` of a route or router."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {error.status: {"description": error.__doc__, "content": content} for error in errors}


def problem_response(error: Exception, path: str) -> Response:
    """The answer to any error. Like every response, it is an ASGI application."""
    if isinstance(error, HTTPException) and isinstance(error.__cause__, ServiceError):
        # FastAPI wraps whatever is raised while it reads a body.
        error = error.__cause__
    if isinstance(error, HTTPException):
        code = HTTPStatus(error.status_code).phrase.lower().replace(" ", "_")
        return _render(error.status_code, code, error.detail, error.headers, path)
    known: ServiceError | None
    if isinstance(error, ClientDisconnect):
        known = BadRequest("incomplete_body", "The connection closed before the body was complete.")
    else:
        known = translate(error)
    known = known or internal_error()
    return _render(known.status, known.code, known.detail, known.headers, path)


def validated(kind: type[FieldsT], fields: object) -> FieldsT:
    """For the bodies that FastAPI does not parse."""
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        raise invalid_fields(error.errors(), kind) from None


def invalid_fields(errors: Sequence[Mapping[str, Any]], kind: object) -> ServiceError:
    """Name the fields of `kind` that Pydantic refused, without echoing their values."""
    first = errors[0]
    if first["type"] == "json_invalid":
        position = f" at character {first['loc'][1]}" if len(first["loc"]) > 1 else ""
        reason = first["ctx"]["error"]
        return BadRequest("invalid_json", f"The body is not JSON{position}: {reason}.")
    details = [_describe(error, kind) for error in errors[:MAX_REPORTED_FIELDS]]
    if len(errors) > len(details):
        details.append(f"and {len(errors) - len(details)} more")
    return Invalid("invalid_request", "; ".join(details))


def _describe(error: Mapping[str, Any], kind: object) -> str:
    location = [str(part) for part in error["loc"]]
    if len(location) > 1 and location[0] in ("body", "query", "path", "header"):
        del location[0]
    message: str = error["msg"].removeprefix("Value error, ")
    if isinstance(error.get("input"), bytes) and location == ["body"]:
        message = "send JSON with the header Content-Type: application/json"
    elif error["type"] == "extra_forbidden":
        message = f"not a known field. The fields are {', '.join(_fields_at(kind, location[:-1]))}"
    return f"{'.'.join(location)}: {message}" if location else message


def _fields_at(kind: object, location: Sequence[str]) -> list[str]:
    """A step of the location is a field, the `kind` of a union's member, or a place in a list."""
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


def _render(
    status: int, code: str, detail: str, headers: Mapping[str, str] | None, path: str
) -> Response:
    # A detail may quote the request, whose JSON can hold half of a surrogate pair.
    detail = detail.encode(errors="backslashreplace").decode()
    if path == "/v2" or path.startswith("/v2/"):
        # The Open Inference Protocol has an error shape of its own.
        return Response(orjson.dumps({"error": detail}), status, headers, "application/json")
    problem = Problem(title=HTTPStatus(status).phrase, status=status, code=code, detail=detail)
    return Response(problem.model_dump_json(), status, headers, MEDIA_TYPE)


def install(app: FastAPI) -> None:
    async def handle(request: Request, error: Exception) -> Response:
        if isinstance(error, RequestValidationError):
            body = request.scope["route"].body_field
            error = invalid_fields(error.errors(), body and body.field_info.annotation)
        return problem_response(error, request.scope["path"])

    expected = ServiceError, EngineError, RequestValidationError, HTTPException, ClientDisconnect
    for kind in (*expected, Exception):
        app.add_exception_handler(kind, handle)


def describe_problem(document: dict[str, Any]) -> None:
    """Add the schema that `responses` refers to."""
    document["components"]["schemas"]["Problem"] = Problem.model_json_schema()
