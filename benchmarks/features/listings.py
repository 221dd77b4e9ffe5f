"""Pages of 10,000 jobs and models, beside the bare SQL query."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from typing import Any

from annealed.client import Model
from benchmarks.features.bench import Bench, Case

COUNT, PAGE = 10_000, 100


def cases(bench: Bench) -> Iterator[Case]:
    model = bench.model
    with closing(sqlite3.connect(bench.server.data_dir / "annealed.db")) as database:
        database.row_factory = sqlite3.Row
        _multiply(database, model)
        for resource in ("jobs", "models"):
            yield from _pages(bench, database, resource)


def _pages(bench: Bench, database: sqlite3.Connection, resource: str) -> Iterator[Case]:
    def select(count: int) -> list[Any]:
        return database.execute(
            f"SELECT * FROM {resource} ORDER BY id DESC LIMIT {count}"
        ).fetchall()

    def get(count: int) -> None:
        page: dict[str, Any] = {"limit": min(count, 1_000)}
        for _ in range(count // page["limit"]):
            page["after"] = bench.request("GET", f"/v1/{resource}", params=page).json()["next"]

    def iterate(count: int) -> None:
        assert len(list(islice(getattr(bench.client, resource).list(), count))) == count

    for count in (PAGE, COUNT):
        calls = {
            "SQL": partial(select, count),
            "HTTP": partial(get, count),
            "client": partial(iterate, count),
            "command": partial(bench.command, resource, "list", "--limit", count),
        }
        yield Case(f"list {count} {resource}", calls)


def _multiply(database: sqlite3.Connection, model: Model) -> None:
    """Copy a model and its job, since training them all would take many minutes."""
    ids = [f"f{number:031x}" for number in range(COUNT)]
    originals = {
        "jobs": f"id = '{model.job_id}'",
        "models": f"id = '{model.id}'",
        "metrics": f"model_id = '{model.id}' AND split = 'validation'",
    }
    copies = {
        "jobs": [{"id": each} for each in ids],
        "models": [{"id": each, "name": f"copy-{each[-4:]}"} for each in ids],
        "metrics": [{"id": each, "model_id": each} for each in ids],
    }
    with database:
        for table, changes in copies.items():
            row = dict(
                database.execute(f"SELECT * FROM {table} WHERE {originals[table]}").fetchone()
            )
            insert = f"INSERT INTO {table} VALUES ({', '.join(f':{name}' for name in row)})"
            database.executemany(insert, (row | each for each in changes))
