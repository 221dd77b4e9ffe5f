"""Load from `wrk`, and what it costs the server."""

import json
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import httpx
import psutil

SERVER_CORE, CLIENT_CORE = sorted(psutil.Process().cpu_affinity())[-2:]

_SCRIPT = """
wrk.method = "POST"
wrk.body = io.open("body", "rb"):read("*a")
function done(summary, latency)
  local errors = summary.errors
  io.write(string.format("[%d, %d, %d, %d, %d]\\n", summary.requests, summary.duration,
    latency:percentile(50), latency:percentile(99),
    errors.connect + errors.read + errors.write + errors.status))
end
"""


@dataclass(frozen=True)
class Load:
    """One request, sent over and over to a server that the benchmark started."""

    url: str
    body: bytes
    connections: int
    server: psutil.Process
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Round:
    rate: float
    p50_ms: float
    p99_ms: float
    cpu_us: float
    """The server's processor time per request."""


def family(process: psutil.Process) -> list[psutil.Process]:
    return [process, *process.children(recursive=True)]


def pin(process: psutil.Process) -> None:
    """Confine a server to one core: its threads, its children and whatever they start later."""
    for member in family(process):
        command = ["taskset", "--all-tasks", "--cpu-list", "--pid", SERVER_CORE, member.pid]
        subprocess.run(list(map(str, command)), check=True, capture_output=True)


def cpu_seconds(process: psutil.Process) -> float:
    return sum(sum(member.cpu_times()[:2]) for member in family(process))


def warm_up(load: Load) -> None:
    """Enough calls to load the model, and for Python to specialise the code that answers."""
    headers = {"Content-Type": "application/json", **load.headers}
    with httpx.Client(headers=headers, timeout=60, trust_env=False) as client:
        for _ in range(10):
            client.post(load.url, content=load.body).raise_for_status()


def run(load: Load, seconds: int) -> Round:
    command = ["taskset", "--cpu-list", str(CLIENT_CORE), "wrk", "--script=post.lua"]
    command += ["--threads=1", f"--connections={load.connections}", f"--duration={seconds}"]
    # wrk leaves answers that time out off its percentiles.
    command += [f"--timeout={2 * seconds}"]
    for name, value in {"Content-Type": "application/json", **load.headers}.items():
        command += ["--header", f"{name}: {value}"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "body").write_bytes(load.body)
        Path(folder, "post.lua").write_text(_SCRIPT)
        before = cpu_seconds(load.server)
        report = subprocess.check_output([*command, load.url], cwd=folder, text=True)
        spent = cpu_seconds(load.server) - before
    requests, microseconds, p50, p99, failures = json.loads(report.splitlines()[-1])
    if failures or not requests:
        raise RuntimeError(f"{load.url} failed {failures} of {requests} requests")
    return Round(requests / microseconds * 1e6, p50 / 1e3, p99 / 1e3, spent / requests * 1e6)
