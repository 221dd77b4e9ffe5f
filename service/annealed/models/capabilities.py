"""The kinds of model and the file formats that this server has, for clients that know neither."""

from typing import TYPE_CHECKING, Literal, TypeAlias

from fastapi import APIRouter
from pydantic import BaseModel, Field

from annealed_engine.export.base import Format
from annealed_engine.export.formats import EXPORTS
from annealed_engine.export.native import Native
from annealed_engine.settings import KINDS

router = APIRouter(tags=["models"])

NATIVE = "native"
FORMATS: dict[str, Format] = {NATIVE: Native(), **EXPORTS}
if TYPE_CHECKING:
    FormatName: TypeAlias = str
else:
    FormatName = Literal[*FORMATS]


class KindInfo(BaseModel):
    title: str
    description: str
    unit_name: str = Field(description="What `size.units` counts, such as `tree`.")
    is_committee: bool = Field(description="Whether it is made of members of other kinds.")


class FormatInfo(BaseModel):
    title: str
    description: str
    suffixes: list[str] = Field(description="Of the files in this format, the usual one first.")
    is_export: bool = Field(description="Whether `algorithm.export` may name it.")


class Capabilities(BaseModel):
    kinds: dict[str, KindInfo]
    formats: dict[str, FormatInfo]


@router.get("/v1/capabilities")
async def get_capabilities() -> Capabilities:
    """The kinds of model that can be trained, and the formats that they can be exported in."""
    return Capabilities.model_validate({"kinds": KINDS, "formats": FORMATS}, from_attributes=True)
