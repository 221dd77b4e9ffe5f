"""Pages of 10,000 jobs and models, beside the bare SQL query."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from typing import Any

from benchmarks.features.bench import Bench, Case
from benchmarks.features.training import settings_of

COUNT, PAGE = 10_000, 100


def cases(bench: Bench) -> Iterator[Case]:
    bench.client.train(bench.dataset, progress=False, **settings_of("maxent"))
    with closing(sqlite3.connect(bench.server.data_dir / "annealed.db")) as database:
        database.row_factory = sqlite3.Row
        _multiply(database)
        for resource in ("jobs", "models"):
            yield from _pages(bench, database, resource)


def _pages(bench: Bench, database: sqlite3.Connection, resource: str) -> Iterator[Case]:
    def select(count: int) -> list[Any]:
        return database.execute(f"SELECT * FROM {resource} ORDER BY id LIMIT {count}").fetchall()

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
        yield Case(f"{count:,} {resource}", calls)


def _multiply(database: sqlite3.Connection) -> None:
    """Copy the one job and its model, since training them all would take many minutes."""
    ids = [f"{number:032x}" for number in range(COUNT)]
    copies = {
        "jobs": [{"id": each} for each in ids],
        "models": [{"id": each, "name": f"copy-{each[-4:]}"} for each in ids],
        "metrics": [{"id": each, "model_id": each} for each in ids],
    }
    with database:
        for table, changes in copies.items():
            row = dict(database.execute(f"SELECT * FROM {table}").fetchone())
            insert = f"INSERT INTO {table} VALUES ({', '.join(f':{name}' for name in row)})"
            database.executemany(insert, (row | each for each in changes))
