"""The settings that concern columns."""

from collections.abc import Collection
from typing import Any, Literal, TypeAlias

from pydantic import Field

from annealed_engine.columns.names import listing, match_names, quote, suggestion
from annealed_engine.columns.reading import ColumnType, DateOrder, DecimalMark
from annealed_engine.columns.table import Profile
from annealed_engine.errors import InvalidSettings
from annealed_engine.options import Options

Direction: TypeAlias = Literal["increasing", "decreasing"]
CONVENTION_OPTIONS: dict[str, ColumnType] = {"decimal": "numeric", "date_order": "datetime"}


class FeatureOptions(Options):
    include: tuple[str, ...] = Field((), description="Use these columns and no others.")
    exclude: tuple[str, ...] = Field((), description="Leave these columns out.")
    types: dict[str, ColumnType] = Field({}, description="Overrule the type of these columns.")
    encoders: dict[str, str | None] | None = Field(
        {},
        description="The sentence encoder of these text columns; `null` means n-grams alone. If "
        "none is named, `auto` tries those that were added.",
    )
    monotone: dict[str, Direction] = Field(
        {}, description="As such a column rises, the positive class's probability moves only so."
    )

    def directions(self, names: Collection[str]) -> dict[str, Direction]:
        """`monotone` for those of these columns that it names, in whatever letter case."""
        matches = match_names(self.monotone, names)
        return {name: self.monotone[given] for given, name in matches.items()}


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

    def check_names(self, names: Collection[str]) -> None:
        """Refuse an option for a column that the table lacks."""
        for option, given in self:
            for name in given.keys() - names if isinstance(given, dict) else ():
                raise InvalidSettings(
                    "unknown_column",
                    f"The option {option} names {quote(name)}, which is not a column. "
                    f"{suggestion(name, names)}",
                )

    def check_conventions(self, columns: Collection[Profile]) -> None:
        """Refuse a decimal mark or date order that is given for columns of other types."""
        for option, kind in CONVENTION_OPTIONS.items():
            given = getattr(self, option)
            # A column with no value yet may be of any type, and a serial number has a fraction.
            takers = {
                c.name for c in columns if c.type == kind or c.reading.epoch or not c.distinct
            }
            others = sorted(given.keys() - takers) if isinstance(given, dict) else ()
            if others or (given and not takers):
                fault = f"{listing(others)} is of another type" if others else "the table has none"
                raise InvalidSettings(
                    "option_does_not_apply",
                    f"The option {option} applies to {kind} columns, but {fault}. "
                    "The option types sets a column's type.",
                )


def for_column(option: Any, name: str) -> Any:
    """The value of an option that is given for all columns or by column."""
    return option.get(name) if isinstance(option, dict) else option
