"""A body is a JSON object and, if a header says where that ends, binary tensors after it."""

from collections.abc import Sequence
from typing import Any

import orjson

from annealed.errors import BadRequest
from annealed.predictions.calls import Answer, Call, TooSlowForLoop
from annealed.web.json_bodies import read_object
from annealed.web.validation import MAX_LOOP_VALIDATION_BYTES

JSON_LENGTH = b"inference-header-content-length"
_MAX_INPUTS_ON_LOOP = 200
"""Checking the descriptions of more tensors would hold up the event loop."""
_JSON = [(b"content-type", b"application/json")]


def split_body(call: Call) -> tuple[dict[str, Any], memoryview]:
    """The body's JSON object, and the binary tensors that follow it."""
    end = _json_length(call)
    fields = read_object(call.body[:end])
    if call.is_on_loop and _is_slow_to_validate(fields, end):
        raise TooSlowForLoop
    return fields, memoryview(call.body)[end:]


def _is_slow_to_validate(fields: dict[str, Any], size: int) -> bool:
    """Whether Pydantic would take long over the inputs' descriptions and the other fields."""
    inputs = fields.get("inputs")
    if isinstance(inputs, list) and len(inputs) > _MAX_INPUTS_ON_LOOP:
        return True
    if size <= MAX_LOOP_VALIDATION_BYTES:
        return False
    options = {name: value for name, value in fields.items() if name not in ("rows", "inputs")}
    try:
        return len(orjson.dumps(options)) > MAX_LOOP_VALIDATION_BYTES
    except orjson.JSONEncodeError:  # nested too deeply to be written again
        return True


def _json_length(call: Call) -> int:
    given = call.headers.get(JSON_LENGTH)
    if given is None:
        return len(call.body)
    # No body has a length of more digits, and `int` raises an error on thousands of them.
    if not given.isdigit() or len(given) > 18 or not 0 < int(given) <= len(call.body):
        detail = "Inference-Header-Content-Length must be the length of the JSON within the body."
        raise BadRequest("invalid_header", detail)
    return int(given)


def frame(fields: dict[str, Any], payloads: Sequence[bytes | memoryview]) -> Answer:
    head = orjson.dumps(fields, option=orjson.OPT_SERIALIZE_NUMPY)
    if not payloads:
        return Answer(head, _JSON)
    headers = [(b"content-type", b"application/octet-stream"), (JSON_LENGTH, b"%d" % len(head))]
    return Answer(b"".join([head, *payloads]), headers)
