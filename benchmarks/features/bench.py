"""One input on one running service, and the ways of reaching that service."""

import json
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import pyarrow as pa
from pyarrow import csv

from annealed import Client
from annealed.client import Dataset, Model
from benchmarks.data import TARGET
from benchmarks.features.inputs import Input
from tests.server import ANNEALED, Server

WAIT = {"wait": 300}
_MEMBERS = [{"kind": "trees", "trees": 50, "depth": 6}, {"kind": "maxent", "l2": 1}]


@dataclass(frozen=True)
class Case:
    """One piece of work, and a call that does it for each interface."""

    name: str
    calls: dict[str, Callable[[], Any]]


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
        path = self.folder / f"{self.input.name}.csv"
        table = pa.Table.from_pandas(self.input.train, preserve_index=False)
        csv.write_csv(table, path, csv.WriteOptions(quoting_style="none"))
        return path

    @cached_property
    def dataset(self) -> Dataset:
        return self.client.upload(self.csv)

    @cached_property
    def model(self) -> Model:
        """The one that is served: a committee, as a job makes by default, but quick to train."""
        return self.client.train(
            self.dataset,
            TARGET,
            model_name=f"served-{self.input.name}",
            algorithm={"kind": "committee", "members": _MEMBERS},
            validation={"method": "holdout"},
            progress=False,
        )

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
def serving() -> Iterator[tuple[Server, Client]]:
    with TemporaryDirectory() as folder, Server(folder) as server, Client(server.url) as client:
        yield server, client
