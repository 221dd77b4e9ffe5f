"""Starting the peers, each on the core that our server is given."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple

import httpx
import psutil

from benchmarks.serving.load import pin
from benchmarks.serving.peers import mlserver_settings
from tests.backends import free_ports
from tests.server import wait_until


class Endpoint(NamedTuple):
    url: str
    process: psutil.Process


def fastapi(kind: str, folder: Path) -> AbstractContextManager[Endpoint]:
    return script([sys.executable, "-m", "benchmarks.serving.peers", kind, folder])


@contextmanager
def script(command: Sequence[object]) -> Iterator[Endpoint]:
    """A FastAPI server whose last argument is its port."""
    (port,) = free_ports(1)
    with _running([*command, port], f"http://127.0.0.1:{port}/docs") as process:
        yield Endpoint(f"http://127.0.0.1:{port}/predict", process)


@contextmanager
def mlserver(program: Path, folder: Path) -> Iterator[Endpoint]:
    ports = free_ports(3)
    (folder / "settings.json").write_text(json.dumps(mlserver_settings(*ports)))
    model = f"http://127.0.0.1:{ports[0]}/v2/models/peer"
    with _running([program.absolute(), "start", folder], f"{model}/ready", folder) as process:
        yield Endpoint(f"{model}/infer", process)


@contextmanager
def _running(
    command: Sequence[object], ready_url: str, cwd: Path | None = None
) -> Iterator[psutil.Process]:
    def is_ready() -> bool:
        if process.poll() is not None:
            raise RuntimeError(f"{command} exited with {process.returncode}")
        try:
            return httpx.get(ready_url, trust_env=False, timeout=60).is_success
        except httpx.TransportError:
            return False

    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    process = psutil.Popen(
        list(map(str, command)), env=environment, cwd=cwd, stdout=subprocess.DEVNULL
    )
    try:
        wait_until(is_ready, interval=0.5)
        pin(process)
        yield process
    finally:
        process.kill()
        process.wait()
