"""The median row of each prototype, which training leaves in a side file."""

import orjson

from annealed.models import side_files
from annealed.models.schemas import Json
from annealed.store.backend import Backend

_FILE = "medians"


def as_side_files(medians: list[Json | None]) -> dict[str, bytes]:
    return {_FILE: orjson.dumps(medians)} if medians else {}


def read(backend: Backend, model_id: str) -> list[Json | None]:
    """The medians, or none for a model that was imported or stored without them."""
    content = side_files.read(backend, model_id, _FILE)
    return [] if content is None else orjson.loads(content)
