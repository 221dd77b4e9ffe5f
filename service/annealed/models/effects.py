"""Each column's effect across its range, which training leaves in a side file."""

from typing import Literal

import orjson
from pydantic import BaseModel, Field

from annealed.errors import NotFound
from annealed.models import service, side_files
from annealed.models.schemas import Json
from annealed.models.tables import ModelRow
from annealed.store.backend import Backend
from annealed_engine.columns.options import Direction

_FILE = "effects"


class Effect(BaseModel):
    effect: float = Field(description="On the log odds of `label`; zero is the column's average.")
    share: float = Field(description="Of the training rows, those at or nearest to this value.")


class EffectPoint(Effect):
    value: float | str


class ColumnEffect(BaseModel):
    column: str
    type: Literal["numeric", "datetime", "categorical"]
    label: str = Field(
        description="The positive class, or else the one that the column moves most."
    )
    monotone: Direction | None
    points: list[EffectPoint] = Field(description="Ascending; of categories, the commonest first.")
    missing: Effect | None = Field(description="Of a gap, if training had any.")


class Effects(BaseModel):
    items: list[ColumnEffect]


def as_side_files(effects: list[Json]) -> dict[str, bytes]:
    return {_FILE: orjson.dumps(effects)}


def read(backend: Backend, model: ModelRow) -> list[Json] | None:
    """The effects, or `None` for a model that was imported or stored without them."""
    content = side_files.read(backend, model.id, _FILE)
    return None if content is None else orjson.loads(content)


def show(backend: Backend, ref: str) -> list[Json]:
    with backend.database.read() as session:
        model = service.find(session, ref)
    if (effects := read(backend, model)) is None:
        raise NotFound(
            "effects_not_found",
            f"{model.ref} has no effects, since it was imported or trained by an earlier release. "
            "Train it again with `like`.",
        )
    return effects
