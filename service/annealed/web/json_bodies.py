"""Large JSON bodies, which are decoded here and not by FastAPI."""

import json
from typing import Any

import orjson

from annealed.errors import BadRequest, Invalid


def read_object(body: bytes) -> dict[str, Any]:
    try:
        document = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        document = _with_infinities(body) if "infinity" in error.msg else None
        if document is None:
            detail = f"The body is not JSON at character {error.pos}: {error.msg}."
            raise BadRequest("invalid_json", detail) from None
    if not isinstance(document, dict):
        raise Invalid("invalid_request", "The body must be a JSON object.")
    return document


def _with_infinities(body: bytes) -> Any:
    """Decode a body with 1e999, which orjson refuses, so that its row and column can be named."""
    try:
        document = json.loads(body, parse_constant=int)  # which refuses a bare NaN
        json.dumps(document, ensure_ascii=False).encode()  # which refuses half a surrogate pair
    except (ValueError, RecursionError):
        return None
    return document
