"""Files, frames and rows, as the API takes them."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import IO, Any, Protocol, TypeAlias, runtime_checkable

import orjson

from annealed.client.errors import BadArgument
from annealed.client.records import Json
from annealed.client.transport import Body
from annealed.client.values import dump_json, dump_row


@runtime_checkable
class Frame(Protocol):
    """A pandas or Polars frame, an Arrow table, or whatever else speaks Arrow's stream protocol."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


FilePath: TypeAlias = str | PathLike[str]
NamedRow: TypeAlias = Mapping[str, Any]
Rows: TypeAlias = Frame | Iterable[NamedRow] | NamedRow


@contextmanager
def as_file(table: FilePath | Frame) -> Iterator[tuple[str, IO[bytes]]]:
    """A name and a file that a retry can read again. A frame goes as Parquet, to keep its types."""
    if isinstance(table, Frame):
        from pyarrow import parquet

        from annealed.client.frames import to_arrow

        with tempfile.TemporaryFile() as spool:
            # The file is read once, from start to end.
            parquet.write_table(
                to_arrow(table), spool, use_dictionary=False, write_statistics=False
            )
            spool.flush()
            yield "frame.parquet", spool
        return
    with Path(table).expanduser().open("rb") as file:
        if file.seekable():
            yield Path(table).name, file
            return
        with tempfile.TemporaryFile() as spool:
            shutil.copyfileobj(file, spool)
            spool.flush()
            yield Path(table).name, spool


def json_rows(rows: Rows) -> Iterator[bytes]:
    given: Any = rows if isinstance(rows, Iterable) and not _is_row(rows) else [rows]
    for row in given:
        if not _is_row(row):
            raise BadArgument(
                "Give a path, a data frame, or rows that map column names to values, "
                f"not this {type(rows).__name__}."
            )
        yield dump_row(row)


def _is_row(value: Any) -> bool:
    """A mapping, or a pandas series such as `frame.iloc[0]`."""
    return isinstance(value, dict | Mapping) or (hasattr(value, "items") and value.ndim == 1)


def rows_body(rows: Iterable[bytes], fields: Json) -> Body:
    return Body(dump_json({"rows": orjson.Fragment(b"[%b]" % b",".join(rows)), **fields}))
