"""A log as a table, from which `POST /v1/datasets` makes a dataset.

Its columns take the types and readings of the versions that served the rows. So a model that is
trained on it reads its callers' decimal marks, dates and words as they are read today.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict

import numpy as np
import pyarrow as pa

from annealed.datasets.cases import NO_CASE
from annealed.datasets.readers.base import Batch, RawTable, column_names, sparse_lists
from annealed.datasets.schemas import LogSource
from annealed.errors import Invalid
from annealed.models.references import references_to
from annealed.monitoring.log import log_files
from annealed.monitoring.log.formats import SPARSE_FIELDS, Header, unpack, word_field
from annealed.monitoring.log.join import JoinedRows, LatestLabels
from annealed.monitoring.log.log_files import LogFile
from annealed.store.backend import Backend
from annealed_engine.columns.labels import UNKNOWN_CLASS, UNLABELLED
from annealed_engine.columns.names import listing, match_names, quote
from annealed_engine.columns.options import CONVENTION_OPTIONS
from annealed_engine.columns.reading import Column, Reading
from annealed_engine.columns.schema import Schema
from annealed_engine.columns.writing import write_dates, write_levels, write_quantities
from annealed_engine.errors import Notice
from annealed_engine.numerics.arrays import Sparse

ANSWERS = (
    Column("log.id", "text"),
    Column("log.at", "datetime"),
    Column("log.version", "numeric"),
    Column("log.label", "categorical"),
    Column("log.probability", "numeric"),
)


@contextmanager
def open_table(backend: Backend, source: LogSource) -> Iterator[RawTable]:
    with log_files.reading(backend, source.model, source) as (files, warnings):
        headers = _read_headers(backend, source.model, files)
        if not headers:
            raise _no_rows(source, "no rows")
        main, labels = next(iter(headers.values())), LatestLabels(files)
        served = [file for file in files if file.version in headers]
        rows: Iterable[tuple[LogFile, pa.Table]]
        if source.labelled:
            if not (labelled := JoinedRows(served, labels, main)):
                raise _no_rows(source, "no rows with feedback")
            rows = labelled.read()
        else:
            rows = ((file, table) for file in served for table in file.read() if len(table))
        raw = _Table(headers, labels, has_answers=source.answers).fill(rows)
        raw.notices += warnings
        yield raw


def _read_headers(
    backend: Backend, name: str, files: Sequence[LogFile]
) -> dict[int | None, Header]:
    """The header of the version that the name means, then those with its target, highest first."""
    with backend.database.read() as session:
        serving = references_to(session, name).get(name)
    samples = {file.version: file for file in files if file.version is not None}
    order = sorted(samples, key=lambda v: (serving is None or v != serving.version, -v))
    headers = [samples[version].read_header() for version in order]
    return {
        version: header
        for version, header in zip(order, headers, strict=True)
        if match_names([header.target], [headers[0].target])
    }


def _no_rows(source: LogSource, what: str) -> Invalid:
    when = " in that period" if source.since or source.until else ""
    detail = f"The log of {quote(source.model)} has {what}{when}. Rows show within ten seconds."
    return Invalid("empty_table", detail)


class _Table:
    """The columns that any of the versions read, then the label, and the answers if asked for."""

    def __init__(
        self, headers: Mapping[int | None, Header], labels: LatestLabels, *, has_answers: bool
    ) -> None:
        self._headers, self._labels, self._has_answers = headers, labels, has_answers
        self._main = main = next(iter(headers.values()))
        self._features: list[Column] = []
        for header in headers.values():
            names = [column.name for column in self._features]
            known = set(match_names(names, header.schema.names).values())
            self._features += [each for each in header.schema.columns if each.name not in known]
        self._is_sparse = any(header.schema.sparse_width for header in headers.values())
        self._gaps: Counter[str] = Counter()
        # A known class is spelt as the model spells it, and any other label as it was sent.
        self._classes = labels.classes_by(main)
        spelt = [
            main.classes[code] if code >= 0 else spelling if code == UNKNOWN_CLASS else None
            for code, spelling in zip(self._classes, [*labels.spellings, None], strict=True)
        ]
        self._spelt = pa.array(spelt, pa.string())

    def fill(self, rows: Iterable[tuple[LogFile, pa.Table]]) -> RawTable:
        target = Column(self._main.target, "categorical")
        columns = [*self._features, target, *(ANSWERS if self._has_answers else ())]
        header = [column.name for column in columns]
        named = list(zip(column_names(header), columns, strict=True))
        raw = RawTable(
            header,
            (),
            types={index: column.type for index, column in enumerate(columns)},
            conventions={
                option: {name: c.convention for name, c in named if c.type == kind and c.convention}
                for option, kind in CONVENTION_OPTIONS.items()
            },
            readings={
                # Which number a word stands for is for training to find.
                index: asdict(column.reading) | {"stand_ins": ()}
                for index, column in enumerate(self._features)
            },
        )
        raw.batches = self._batches(rows, raw)
        return raw

    def _batches(self, rows: Iterable[tuple[LogFile, pa.Table]], raw: RawTable) -> Iterator[Batch]:
        for file, table in rows:
            header, codes = self._headers[file.version], self._labels.look_up(table)
            is_labelled = self._classes[codes] != UNLABELLED
            raw.cases.append(np.where(is_labelled, table["case"].to_numpy(), NO_CASE))
            cells = [*self._cells(header.schema, table), self._spelt.take(codes % len(self._spelt))]
            if self._has_answers:
                cells += _answers(file, header, table)
            yield Batch(cells, _sparse(header.schema, table) if self._is_sparse else None)
        if self._gaps:
            detail = (
                f"Up to {max(self._gaps.values()):,} rows were served by a version that did not "
                f"read {listing(self._gaps)}, or read it as another type. Those cells are missing."
            )
            raw.notices.append(Notice("columns_differ", detail))

    def _cells(self, schema: Schema, table: pa.Table) -> Iterator[pa.Array]:
        found = match_names([column.name for column in self._features], schema.names)
        types = {column.name: column.type for column in schema.quantities}
        fields = {column.name: word_field(index) for index, column in enumerate(schema.words)}
        numbers = unpack(table["quantities"], np.float64) if types else np.empty((0, 0))
        for column in self._features:
            name = found.get(column.name, "")
            if types.get(name) == column.type:
                yield write_quantities(numbers[:, schema.positions[name]], column)
            elif name in fields and not column.is_quantity:
                yield write_levels(table[fields[name]].combine_chunks(), column)
            else:
                self._gaps[column.name] += len(table)
                yield pa.nulls(len(table), pa.string())


def _answers(file: LogFile, header: Header, table: pa.Table) -> list[pa.Array]:
    """The cells of `ANSWERS`. Where the version abstained there is no label or probability."""
    decisions = table["decision"].to_numpy()
    chosen = unpack(table["probabilities"], np.float32)[np.arange(len(table)), decisions]
    return [
        table["id"].combine_chunks(),
        write_dates(table["at"].to_numpy() / 1e6, Reading()),
        pa.array(np.full(len(table), file.version)),
        pa.array(header.classes).take(pa.array(decisions, mask=decisions < 0)),
        pa.array(chosen, mask=decisions < 0),
    ]


def _sparse(schema: Schema, table: pa.Table) -> tuple[pa.ListArray, pa.ListArray]:
    if not schema.sparse_width:
        return sparse_lists(Sparse((len(table), 1), dtype=np.float32), 1)
    numbers, values = (table[field].combine_chunks() for field in SPARSE_FIELDS)
    return numbers, values
