"""A CSV request body as a table, split by the code that splits uploads."""

import io
import re
from collections.abc import Collection

import pyarrow as pa

from annealed.datasets.readers.base import column_names
from annealed.datasets.readers.delimited import Delimited
from annealed.datasets.readers.text import open_text
from annealed.datasets.schemas import DatasetOptions
from annealed.errors import Invalid
from annealed.settings import Settings
from annealed_engine.columns.names import match_names
from annealed_engine.columns.table import Table

_LINE = re.compile(r"\S.*")
_NAMELESS = re.compile(r"column\d+")


def read_csv_body(body: bytes, settings: Settings, features: Collection[str] = ()) -> Table:
    """The cells as text, for the model to parse.

    A row of empty cells is kept, since its sender expects an answer in its place. A body may go
    without a header if the model's `features` came from a file that had none.
    """
    try:
        with open_text(io.BytesIO(body)) as file:
            text = file.read()
    except Invalid as error:
        detail = (
            "The rows are not CSV text in a known encoding. Send them as UTF-8, or score a table "
            "of any other format as a batch."
        )
        raise Invalid(error.code, detail) from None
    first_line = found[0] if (found := _LINE.search(text)) else ""
    if match_names(features, [first_line.strip('"')]):
        options = DatasetOptions(header=True, skip_rows=0, units_row=False, delimiter=",")
    elif features and all(map(_NAMELESS.fullmatch, features)):
        options = DatasetOptions(header=bool(_NAMELESS.search(first_line)), units_row=False)
    else:
        options = DatasetOptions(header=True, units_row=False)
    options = options.model_copy(update={"totals_row": False})
    # A `StringIO` would take four bytes for each character.
    content = io.BytesIO(b"%b\n" % text.rstrip("\n").encode())
    delimited = Delimited(io.TextIOWrapper(content, "utf-8", newline="\n"), options, settings)
    names = column_names(delimited.layout.header)
    blocks = [batch.columns for batch in delimited.batches()]
    columns = map(pa.concat_arrays, zip(*blocks, strict=True)) if blocks else [()] * len(names)
    return Table(dict(zip(names, columns, strict=True)))


def read_texts(table: Table, name: str) -> list[str] | None:
    """The trimmed cells of a column of such a table, if it has one of that name."""
    if not (found := match_names([name], table.cells)):
        return None
    return [(cell or "").strip() for cell in pa.array(table.cells[found[name]]).to_pylist()]
