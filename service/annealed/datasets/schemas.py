"""Datasets as the API takes and shows them."""

import codecs
from datetime import datetime
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from annealed.store.names import Name
from annealed.web.described import Described
from annealed.web.window import Window
from annealed_engine.columns.binding import Absent
from annealed_engine.columns.options import ReadingOptions
from annealed_engine.columns.reading import ColumnType
from annealed_engine.errors import Notice

Format: TypeAlias = Literal["csv", "workbook", "parquet", "json", "arff", "libsvm", "lvq"]
MAX_NAME_LENGTH = 255
"""That of a file's name, which is a dataset's by default."""
DatasetName: TypeAlias = Annotated[
    str, Field(min_length=1, max_length=MAX_NAME_LENGTH, pattern=r"^[^\x00-\x1f]+$")
]


class DatasetOptions(ReadingOptions):
    """How to read a file. Whatever is left out is worked out from the file's content."""

    format: Format | None = None
    encoding: str | None = Field(None, max_length=40, examples=["utf-8", "windows-1252"])
    delimiter: str | None = Field(
        None, pattern=r"^[^\r\n\x00\"']$", description="A space stands for any run of spaces."
    )
    quote: Literal['"', "'", ""] | None = None
    backslashes: bool | None = Field(None, description="Whether a backslash escapes a quote.")
    sheet: str | None = None
    skip_rows: int | None = Field(None, ge=0, le=10_000, description="Rows above the table.")
    header: bool | None = Field(None, description="Whether the first row names the columns.")
    units_row: bool | None = Field(None, description="Whether to skip the row below the header.")
    totals_row: bool | None = Field(
        None, description="Whether to skip totals and notes at the foot, or else the last row."
    )

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, encoding: str | None) -> str | None:
        if encoding is not None:
            try:
                "text".encode(encoding)
                codecs.getincrementaldecoder(encoding)
            except (LookupError, ValueError):
                raise ValueError("name a text encoding, such as utf-8 or windows-1252") from None
        return encoding


class UploadFields(BaseModel):
    """The parts of a multipart upload beside the file."""

    model_config = ConfigDict(extra="forbid")

    name: DatasetName | None = None
    options: DatasetOptions = DatasetOptions()


class LogSource(Window):
    """The rows that a model's prediction log holds, by when they were served."""

    model: Name = Field(description="A name that keeps a log.")
    labelled: bool = Field(False, strict=True, description="Only rows with feedback, each id once.")
    answers: bool = Field(
        False, strict=True, description="Add each row's id, time and answer, as `log.id` and so on."
    )


class DatasetRequest(BaseModel):
    """A dataset made of `rows`, of the datasets in `concat` one after another, or `from_log`."""

    model_config = ConfigDict(extra="forbid")

    name: DatasetName | None = None
    rows: list[Any] | None = Field(None, description="Objects, or lists if `columns` is given.")
    columns: list[str] | None = None
    concat: list[str] | None = Field(None, min_length=1, max_length=1000)
    from_log: LogSource | None = None
    absent: Absent | None = Field(
        None, description="What to make of a column that only some of `concat` have."
    )
    options: ReadingOptions = ReadingOptions()

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if sum(each is not None for each in (self.rows, self.concat, self.from_log)) != 1:
            raise ValueError("give either rows or concat or from_log")
        if self.from_log is not None and self.options != ReadingOptions():
            raise ValueError("options does not apply to from_log, whose rows have been read")
        if self.rows is None and self.columns is not None:
            raise ValueError("columns goes with rows")
        if self.concat is None and self.absent is not None:
            raise ValueError("absent goes with concat")
        return self


class FrequentValue(BaseModel):
    value: str
    count: int


class DatasetColumn(BaseModel):
    name: str
    type: ColumnType
    missing: int
    distinct: int = Field(description="An estimate once there are very many.")
    min: float | str | None = Field(description="Of numbers and dates.")
    max: float | str | None
    quantiles: dict[str, float | str] | None
    frequent: list[FrequentValue] | None = Field(description="Of categories, text and few numbers.")
    left_out: str | None = Field(
        description="The warning with which training leaves it out by default, if any: "
        "`constant_columns`, `counter_columns` or `identifier_columns`."
    )


class SparseColumns(BaseModel):
    """Numeric columns that are kept sparse, named from `first` to `last`."""

    count: int
    first: str
    last: str


class Dataset(BaseModel):
    id: str
    name: str
    row_count: int
    read_as: Described[DatasetOptions] = Field(description="In the words that `options` takes.")
    warnings: list[Notice]
    columns: list[DatasetColumn]
    sparse: SparseColumns | None
    created_at: datetime
