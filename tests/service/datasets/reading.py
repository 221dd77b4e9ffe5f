"""Reading a file as an upload does, without a server."""

import tempfile
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

from annealed.datasets.ingest import ingest
from annealed.datasets.readers.formats import open_table
from annealed.datasets.rows import read_rows
from annealed.datasets.schemas import DatasetOptions
from annealed.datasets.stored import StoredSource
from annealed.errors import ServiceError
from annealed.settings import Settings
from annealed_engine.columns.loading import read_values
from annealed_engine.columns.schema import Schema
from annealed_engine.errors import EngineError

SETTINGS = Settings()


@dataclass
class Read:
    rows: list
    types: dict
    read_as: dict
    warnings: list
    numbers: dict = field(compare=False)
    """Each column of numbers or dates, as training gets it."""

    def column(self, name):
        return [row[name] for row in self.rows]


@contextmanager
def ingested(content, limits=None, **options):
    """What is known of the stored table, and the path of its file."""
    settings = SETTINGS.model_copy(update=limits)
    options = DatasetOptions(**options)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        upload, target = folder / "upload", folder / "stored"
        upload.write_bytes(content.encode() if isinstance(content, str) else content)
        with open_table(upload, folder, options, settings) as raw:
            draft = SimpleNamespace(key="stored", path=target, seal=lambda: None)
            yield ingest(raw, options, draft, settings), target


def read(content, limits=None, **options):
    with ingested(content, limits, **options) as (table, target):
        source = StoredSource(
            partial(target.open, "rb"),
            {column["name"]: column["field"] for column in table.columns},
            table.row_count,
            table.profiles(),
            table.sparse_width,
            table.sparse_start,
        )
        values = read_values(source, Schema(tuple(source.columns)))
        return Read(
            read_rows(source, range(table.row_count)),
            {column.name: column.type for column in source.columns},
            table.read_as,
            [warning["code"] for warning in table.warnings],
            {name: values.column(name) for name in values.positions},
        )


def refusal(content, limits=None, **options):
    with pytest.raises((ServiceError, EngineError)) as caught:
        read(content, limits, **options)
    return caught.value
