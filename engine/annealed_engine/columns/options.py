"""The settings that concern columns."""

from typing import Any, Literal

from pydantic import Field

from annealed_engine.columns.reading import ColumnType, DateOrder, DecimalMark
from annealed_engine.options import Options


class FeatureOptions(Options):
    include: tuple[str, ...] = Field((), description="Use these columns and no others.")
    exclude: tuple[str, ...] = Field((), description="Leave these columns out.")
    types: dict[str, ColumnType] = Field({}, description="Overrule the type of these columns.")


class LabelOptions(Options):
    case: Literal["keep", "fold"] | None = Field(
        None, description="Whether labels that differ by letter case alone are different classes."
    )
    missing: tuple[str, ...] | None = Field(
        None, description="Labels that mean no label. An empty list makes `NA` a class."
    )


class ReadingOptions(Options):
    """What the user says of a table's cells. Whatever is left open is inferred."""

    decimal: DecimalMark | dict[str, DecimalMark] | None = Field(
        None, description="The decimal mark, for all columns or by column."
    )
    date_order: DateOrder | dict[str, DateOrder] | None = Field(
        None, description="The order of day, month and year, for all columns or by column."
    )
    missing: tuple[str, ...] | dict[str, tuple[str, ...]] | None = Field(
        None, description="Further words that mean a missing value, for all columns or by column."
    )
    types: dict[str, ColumnType] | None = Field(None, description="The type of these columns.")


def for_column(option: Any, name: str) -> Any:
    """The value of an option that is given for all columns or by column."""
    return option.get(name) if isinstance(option, dict) else option
