"""Online prediction, in as many requests as the rows need."""

from collections.abc import Iterable, Iterator
from http import HTTPStatus
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict

import orjson

from annealed.client.errors import BadArgument, InvalidRequest
from annealed.client.records import Json, Model, Predictions
from annealed.client.tables import FilePath, Frame, Rows, json_rows, rows_body
from annealed.client.transport import (
    JSON_LENGTH,
    Body,
    Transport,
    collector_paused,
    route,
    without_none,
)
from annealed.client.values import json_settings, write_id

if TYPE_CHECKING:
    from annealed.client.tensors import Tensors

Chunk: TypeAlias = "list[bytes] | Tensors"
"""The rows of one request, each as JSON or all as tensors. It is sliced if it proves too large."""
_CHUNK_BYTES = 32 * 2**20
"""Half of what a server takes by default."""
_PER_ROW = ("labels", "probabilities", "top", "reasons", "explanations")


class PredictOptions(TypedDict, total=False):
    top_k: int
    reasons: int
    decision: Json
    absent: Literal["error", "missing"]
    ids: Iterable[Any]
    """One for each row, by which feedback refers to it."""
    id_column: str
    """In place of `ids`, for a CSV file."""


class Scoring:
    """One call of `predict` or `explain`."""

    def __init__(
        self, transport: Transport, model: Model | str, verb: str, options: PredictOptions
    ) -> None:
        self._transport = transport
        self._path = route("models", model, verb)
        self._verb = verb
        ids = options.get("ids")
        if isinstance(ids, str):
            raise BadArgument("ids is a list, with one id for each row.")
        self._ids = None if ids is None else list(map(write_id, ids))
        self._options = json_settings({k: v for k, v in options.items() if k != "ids"})

    def run(self, rows: Rows | FilePath, chunk_rows: int) -> Predictions:
        if isinstance(rows, str | PathLike):
            return Predictions.model_validate(self._ask_for_file(Path(rows).expanduser()))
        merged: Json = {}
        parts: Iterable[Chunk] = _chunks(rows, chunk_rows)
        if self._ids is not None:
            # Rows under the wrong ids must not reach the log, so all are counted first.
            parts = list(parts)
            if (count := sum(map(len, parts))) != len(self._ids):
                raise BadArgument(f"There are {len(self._ids):,} ids for {count:,} rows.")
        for chunk in parts:
            for answer in self._ask(chunk, first_row=len(merged.get("labels", ()))):
                if not merged:
                    merged = answer
                    continue
                for name in ("warnings", *(name for name in _PER_ROW if answer.get(name))):
                    merged[name] += answer[name]
        return Predictions.model_validate(merged or next(self._ask([], first_row=0)))

    def _ask_for_file(self, path: Path) -> Any:
        """Send a CSV file for the server to read, with the options in the query."""
        if self._ids is not None:
            raise BadArgument("ids cannot go with a file. Name their column in id_column.")
        query = without_none(**self._options)
        query |= without_none(**query.pop("decision", {}))
        if "costs" in query:
            raise BadArgument("Costs cannot go with a file. Pass rows, or use `batch`.")
        body = Body(path.read_bytes(), media_type="text/csv")
        return self._post(body=body, params=query)

    def _ask(self, rows: Chunk, first_row: int) -> Iterator[Json]:
        # The server numbers rows within a request, so later requests say where they began.
        place = f"Counting row {first_row + 1} as row 1: " if first_row else ""
        ids = self._ids and self._ids[first_row : first_row + len(rows)]
        options = self._options | without_none(ids=ids)
        try:
            body = rows_body(rows, options) if isinstance(rows, list) else rows.body(options)
            answer = self._post(body=body)
        except InvalidRequest as error:
            if error.status != HTTPStatus.REQUEST_ENTITY_TOO_LARGE or len(rows) < 2:
                raise InvalidRequest(error.status, error.code, place + error.detail) from None
            half = len(rows) // 2
            yield from self._ask(rows[:half], first_row)
            yield from self._ask(rows[half:], first_row + half)
            return
        # An alias may move between two requests. Every row is to get the same model's answer.
        self._path = route("models", answer["model_id"], self._verb)
        for notice in answer["warnings"]:
            notice["detail"] = place + notice["detail"]
        yield answer

    def _post(self, **request: Any) -> Any:
        response = self._transport.exchange("POST", self._path, repeatable=True, **request)
        if JSON_LENGTH not in response.headers:
            return self._transport.read_json(response)
        import numpy as np  # Only a frame is answered so, and has loaded it already.

        end = int(response.headers[JSON_LENGTH])
        answer = orjson.loads(response.content[:end])
        probabilities = np.frombuffer(response.content, "<f4", offset=end)
        with collector_paused():
            answer["probabilities"] = probabilities.reshape(-1, len(answer["classes"])).tolist()
        return answer


def _chunks(rows: Rows, most_rows: int) -> Iterator[Chunk]:
    if most_rows < 1:
        raise BadArgument(f"chunk_rows must be at least 1, not {most_rows}.")
    if isinstance(rows, Frame) and getattr(rows, "ndim", 2) == 2:
        from annealed.client import frames, tensors

        table = frames.to_arrow(rows)
        if frames.is_flat(table):
            return tensors.Tensors.of(table).chunks(most_rows, _CHUNK_BYTES)
        rows = frames.as_rows(table)
    return _json_chunks(json_rows(rows), most_rows)


def _json_chunks(rows: Iterable[bytes], most_rows: int) -> Iterator[list[bytes]]:
    chunk, size = [], 0
    for row in rows:
        chunk.append(row)
        size += len(row)
        if len(chunk) == most_rows or size >= _CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
