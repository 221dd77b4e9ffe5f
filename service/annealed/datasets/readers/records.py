"""JSON and JSON Lines, and any other rows that come as objects."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from annealed.datasets.readers.base import (
    Batch,
    RawTable,
    Row,
    as_cells,
    batch_rows,
    count_characters,
    grouped,
    in_batches,
    is_full_batch,
)
from annealed.datasets.readers.flat_json import NotFlat, flat_batches
from annealed.datasets.readers.json_values import Scanner
from annealed.datasets.readers.layout import HEAD_ROWS, find_layout
from annealed.datasets.readers.refusals import check_width, half_a_surrogate, no_rows, too_deep
from annealed.datasets.schemas import DatasetOptions
from annealed.errors import Invalid
from annealed.settings import Settings
from annealed_engine.columns.cells import any_nested, cell_text, flatten
from annealed_engine.columns.names import listing, quote


def read_json(file: IO[str], folder: Path, options: DatasetOptions, settings: Settings) -> RawTable:
    scanner = Scanner(file, settings)
    values = scanner.values()
    head = list(islice(values, HEAD_ROWS))
    if not head:
        raise no_rows()
    if isinstance(head[0], list):
        layout = find_layout(_texts(head), options)
        rows = islice(
            _checked(chain(head, values), len(layout.header)), layout.first_data_row, None
        )
        return RawTable(layout.header, in_batches(rows, as_cells), notices=list(layout.notices))
    if options.header is not None:
        raise Invalid("invalid_options", "In JSON, the option header applies only to lists.")
    if len(head) == 1 and isinstance(head[0], dict) and not scanner.is_list:
        return _read_document(head[0], folder, settings)
    try:
        return spooled(flat_batches(file, head, is_list=scanner.is_list), folder, settings)
    except NotFlat:
        return read_records(Scanner(file, settings).values(), folder, settings)


def _read_document(document: dict[str, Any], folder: Path, settings: Settings) -> RawTable:
    """One object: a list of rows in a wrapper, whole columns by name, or a single row."""
    lists = {key: value for key, value in document.items() if isinstance(value, list) and value}
    rows = lists.get("rows", lists.get("data"))
    if rows and "columns" in lists and isinstance(rows[0], list):
        return read_lists(_texts([lists["columns"]])[0], rows)
    tables = {key: value for key, value in lists.items() if isinstance(value[0], dict)}
    if len(tables) > 1:
        detail = f"The keys {listing(tables)} each hold rows. Upload one of them at a time."
        raise Invalid("ambiguous_table", detail)
    records = next(iter(tables.values()), [document])
    if lists and not tables and len(lists) == len(document):
        if len(set(map(len, lists.values()))) > 1:
            raise Invalid("malformed_file", f"The columns {listing(lists)} differ in length.")
        return read_lists(list(lists), zip(*lists.values(), strict=True))
    if document and all(isinstance(value, dict) for value in document.values()):
        # pandas writes {column: {row number: value}} by default, and on request the reverse.
        inner = list(dict.fromkeys(chain.from_iterable(document.values())))
        if all(key.isdigit() for key in inner):
            records = [{name: cells.get(key) for name, cells in document.items()} for key in inner]
        else:
            records = list(document.values())
    elif not tables and [] in document.values():
        raise no_rows()
    return read_records(records, folder, settings)


def read_lists(columns: Row, rows: Iterable[Any]) -> RawTable:
    return RawTable(columns, in_batches(_checked(rows, len(columns)), as_cells))


def _texts(rows: Iterable[Any]) -> list[Row]:
    return [list(map(cell_text, row)) for row in _checked(rows, None)]


def _checked(rows: Iterable[Any], width: int | None) -> Iterator[Sequence[Any]]:
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list | tuple) or width not in (None, len(row)):
            count = "" if width is None else f"{width} "
            raise Invalid("invalid_rows", f"Row {number} must be a list of {count}values.")
        if any_nested(row):
            detail = f"In row {number}, a list or an object is not a single value."
            raise Invalid("invalid_rows", detail)
        yield row


def read_records(records: Iterable[Any], folder: Path, settings: Settings) -> RawTable:
    return spooled(_record_batches(records, settings), folder, settings)


def spooled(batches: Iterable[pa.RecordBatch], folder: Path, settings: Settings) -> RawTable:
    """A table of batches whose columns differ, which wait in `folder` until the last is read."""
    names: dict[str, None] = {}
    spool = str(folder / "records")
    with pa.OSFile(spool, "wb") as file:
        for batch in batches:
            for name, count in Counter(batch.schema.names).items():
                if count > 1:
                    raise Invalid("invalid_rows", f"The rows have two values for {quote(name)}.")
                names[name] = None
            check_width(len(names), settings)
            with pa.ipc.new_stream(file, batch.schema) as stream:
                stream.write_batch(batch)

    def widened() -> Iterator[Batch]:
        with pa.OSFile(spool) as file:
            while file.tell() < file.size():
                (batch,) = pa.ipc.open_stream(file)
                found = dict(zip(batch.schema.names, batch.columns, strict=True))
                absent = pa.nulls(len(batch), pa.string())
                # The batch was sized for its own columns, which may be far fewer.
                step = len(batch) if len(names) <= 2 * len(found) else batch_rows(len(names))
                for start in range(0, len(batch), step):
                    yield Batch([found.get(name, absent).slice(start, step) for name in names])

    return RawTable(list(names), widened())


def _record_batches(records: Iterable[Any], settings: Settings) -> Iterator[pa.RecordBatch]:
    names: dict[str, Any] = {}

    def flat_records() -> Iterator[dict[str, Any]]:
        for number, record in enumerate(records, 1):
            names.update(flat := _flattened(record, number, settings))
            check_width(len(names), settings)
            yield flat

    for group in grouped(
        flat_records(),
        lambda flat: count_characters(flat.values()),
        lambda group, characters: is_full_batch(len(group), len(names), characters),
    ):
        try:
            columns = [(name, as_cells([r.get(name) for r in group], name)) for name in names]
            batch = record_batch(columns, len(group))
        except UnicodeEncodeError:
            raise half_a_surrogate() from None
        yield batch


def record_batch(columns: Sequence[tuple[str, pa.Array]], rows: int) -> pa.RecordBatch:
    """A batch that keeps its number of rows even if it has no columns."""
    if not columns:
        return pa.RecordBatch.from_struct_array(pa.array([{}] * rows, pa.struct([])))
    return pa.record_batch([cells for _, cells in columns], [name for name, _ in columns])


def _flattened(record: object, number: int, settings: Settings) -> dict[str, Any]:
    if not isinstance(record, dict):
        raise Invalid("invalid_rows", f"Row {number} must be an object of values by column name.")
    try:
        return flatten(record, settings.max_json_depth)
    except RecursionError:
        raise too_deep(f"Row {number}", settings) from None
    except KeyError as error:
        detail = f"Row {number} has two values for {quote(error.args[0])}."
        raise Invalid("invalid_rows", detail) from None
