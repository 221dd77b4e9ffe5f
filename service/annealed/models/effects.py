"""Each column's effect across its range, which training leaves in a side file."""

from typing import Literal

from pydantic import BaseModel, Field

from annealed.errors import NotFound
from annealed.models import service, side_files
from annealed.models.schemas import Json
from annealed.store.backend import Backend
from annealed_engine.columns.options import Direction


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


def show(backend: Backend, ref: str) -> Json:
    with backend.database.read() as session:
        model = service.find(session, ref)
    if (effects := side_files.read_json(backend, model.id, side_files.EFFECTS)) is None:
        raise NotFound(
            "effects_not_found",
            f"{model.ref} has no effects, since it was imported or trained by an earlier release. "
            "Train it again with `like`.",
        )
    return {"items": effects}
