"""One input on one running service, and the ways of reaching that service."""

import json
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import pyarrow as pa
from pyarrow import csv

from annealed import Client
from benchmarks.features.inputs import Input
from tests.server import ANNEALED, Server

WAIT = {"wait": 300}


@dataclass(frozen=True)
class Case:
    """One piece of work, and a call that does it for each interface, peer or floor."""

    name: str
    calls: dict[str, Callable[[], Any]]
    describe: Callable[[dict[str, Any]], dict[str, str]] = field(default=lambda results: {})
    """Further cells of the row, from what each call returned."""


@dataclass(frozen=True, eq=False)
class Bench:
    input: Input
    server: Server
    client: Client

    @property
    def folder(self) -> Path:
        return self.server.folder

    @cached_property
    def csv(self) -> Path:
        path = self.folder / "table.csv"
        table = pa.Table.from_pandas(self.input.train, preserve_index=False)
        csv.write_csv(table, path, csv.WriteOptions(quoting_style="none"))
        return path

    @cached_property
    def dataset(self) -> Any:
        return self.client.upload(self.csv)

    def request(self, method: str, route: str, **arguments: Any) -> httpx.Response:
        response = self.server.client.request(method, route, **arguments)
        assert response.is_success, response.text
        return response

    def run_job(self, route: str, **request: Any) -> dict[str, Any]:
        job = self.request("POST", route, params=WAIT, json=request).json()
        assert job["status"] == "succeeded", job
        return job["result"]

    def command(self, *arguments: Any) -> None:
        words = [json.dumps(word) if isinstance(word, dict) else str(word) for word in arguments]
        done = subprocess.run(
            [*ANNEALED, *words],
            env=self.server.environment | {"ANNEALED_URL": self.server.url},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        assert done.returncode == 0, done.stderr


@contextmanager
def serving(input: Input) -> Iterator[Bench]:
    with (
        TemporaryDirectory() as folder,
        Server(folder) as server,
        Client(server.url) as client,
    ):
        yield Bench(input, server, client)
