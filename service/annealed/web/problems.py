"""Errors as HTTP responses (RFC 9457), and their place in the OpenAPI document."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from annealed.error_codes import ERROR_CODES
from annealed.errors import BadRequest, ServiceError, internal_error, translate
from annealed.logs import request_id
from annealed.web.openapi import reference
from annealed.web.validation import invalid_request
from annealed_engine.errors import Refusal

MEDIA_TYPE = "application/problem+json"


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    code: str = Field(examples=list(ERROR_CODES))
    detail: str
    request_id: str | None = Field(None, description="On a 500: what to look for in the log.")


def responses(*errors: type[ServiceError]) -> dict[int | str, dict[str, Any]]:
    """The documented errors of a route or router, as its `responses`."""
    content = {MEDIA_TYPE: {"schema": reference(Problem)}}
    return {error.status: {"description": error.__doc__, "content": content} for error in errors}


def problem_response(error: Exception, path: str) -> Response:
    """The answer to any error. Like every response, it is an ASGI application."""
    if isinstance(error, HTTPException) and isinstance(error.__cause__, ServiceError):
        # FastAPI wraps whatever is raised while it reads a body.
        error = error.__cause__
    if isinstance(error, HTTPException):
        code = HTTPStatus(error.status_code).phrase.lower().replace(" ", "_")
        return _render(error.status_code, code, error.detail, error.headers, path)
    if isinstance(error, ClientDisconnect):
        error = BadRequest("incomplete_body", "The connection closed before the body was complete.")
    known = translate(error) or internal_error()
    return _render(known.status, known.code, known.detail, known.headers, path)


def _render(
    status: int, code: str, detail: str, headers: Mapping[str, str] | None, path: str
) -> Response:
    # A detail may quote the request, whose JSON can hold half of a surrogate pair.
    detail = detail.encode(errors="backslashreplace").decode()
    if path == "/v2" or path.startswith("/v2/"):
        # The Open Inference Protocol has an error shape of its own.
        return Response(orjson.dumps({"error": detail}), status, headers, "application/json")
    problem = Problem(title=HTTPStatus(status).phrase, status=status, code=code, detail=detail)
    if status == HTTPStatus.INTERNAL_SERVER_ERROR:
        problem.request_id = request_id.get()
    return Response(problem.model_dump_json(exclude_none=True), status, headers, MEDIA_TYPE)


def install(app: FastAPI) -> None:
    async def handle(request: Request, error: Exception) -> Response:
        if isinstance(error, RequestValidationError):
            body = request.scope["route"].body_field
            error = invalid_request(error.errors(), body and body.field_info.annotation, error.body)
        return problem_response(error, request.scope["path"])

    expected = Refusal, RequestValidationError, HTTPException, ClientDisconnect
    for kind in (*expected, Exception):
        app.add_exception_handler(kind, handle)
