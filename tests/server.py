"""A real `annealed serve` process, for tests and benchmarks.

with Server(folder) as server:
    server.client.get("/v1/jobs")
"""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

from tests.backends import free_ports

ANNEALED = (sys.executable, "-m", "annealed")
TIMEOUT_S = 180
FULL_PRIORITY = {"ANNEALED_WORKER_NICENESS": 0}
"""Workers that yielded the processor would starve on a busy machine."""
NUMBA_CACHE = Path(__file__).with_name("__pycache__") / "numba"


def wait_until(condition, timeout=TIMEOUT_S, interval=0.05):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {condition.__qualname__}")
        time.sleep(interval)
    return value


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Command:
    """One `annealed` command in a process group of its own, with its log in a file."""

    def __init__(self, folder, *arguments, environment=None, command=ANNEALED, cwd=None):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.data_dir = self.folder / "data"
        self.log_path = self.folder / "log.jsonl"
        self.command = [*map(str, command), *map(str, arguments)]
        self.cwd = cwd
        self.environment = {
            **{name: text for name, text in os.environ.items() if not name.startswith("ANNEALED_")},
            "ANNEALED_DATA_DIR": str(self.data_dir),
            "PYTHONDONTWRITEBYTECODE": "",  # or every start would compile the service again
            "NUMBA_CACHE_DIR": str(NUMBA_CACHE),  # and the trees
            **{name: str(value) for name, value in (environment or {}).items()},
        }
        self.process = None

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self.launch()

    def launch(self):
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                self.command,
                env=self.environment,
                cwd=self.cwd,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
            )

    def stop(self):
        """Stop as an operator would, and return the exit status."""
        try:
            self.process.terminate()
            return self.process.wait(TIMEOUT_S)
        finally:
            self.kill()

    def kill(self):
        """`kill -9` the command and everything that it started."""
        if self.process is not None and self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def restart(self):
        self.stop()
        self.start()

    @property
    def log(self):
        return self.log_path.read_text()

    def records(self, event):
        mark = f'"event": "{event}"'
        lines = self.log.splitlines(keepends=True)
        return [json.loads(line) for line in lines if mark in line and line.endswith("}\n")]

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def children(self, role):
        """The living processes of a role: `http`, `pool`, `scheduler` or `worker`."""
        started = self.records("process started")
        pids = {record["pid"] for record in started if record["process"].startswith(role)}
        return [child for child in self.descendants() if child.pid in pids and is_alive(child)]


def refusal_of(folder, *arguments, **environment):
    """The output of a command that must fail, without a traceback."""
    with Command(folder, *arguments, environment=environment) as command:
        assert command.process.wait() == 1
    assert "Traceback" not in command.log
    return command.log


class Server(Command):
    """`annealed serve` with extra `arguments`. It keeps its port and its data across restarts."""

    def __init__(self, folder, *arguments, **options):
        (self.port,) = free_ports(1)
        super().__init__(folder, "serve", "--port", self.port, *arguments, **options)
        self.url = f"http://127.0.0.1:{self.port}"
        self.api_key = self.environment.get("ANNEALED_API_KEY")
        headers = {"Authorization": f"Bearer {self.api_key}"} if self.api_key else {}
        self.client = httpx.Client(
            base_url=self.url, headers=headers, timeout=2 * TIMEOUT_S, trust_env=False
        )

    def __exit__(self, *_):
        self.client.close()
        self.stop()

    def start(self):
        self.launch()
        wait_until(self.is_ready)

    def is_ready(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"the service exited with {self.process.returncode}:\n{self.log}")
        with suppress(httpx.TransportError):
            return self.client.get("/readyz").status_code == 200
        return False

    def upload(self, content, filename="table.csv", **fields):
        """Upload a file's text or bytes, and return the dataset."""
        response = self.client.post(
            "/v1/datasets", files={"file": (filename, content)}, data=fields
        )
        assert response.status_code == 201, response.text
        return response.json()

    def submit(self, dataset_id, target="label", **settings):
        request = {"dataset_id": dataset_id, "target": target, **settings}
        response = self.client.post("/v1/jobs", json=request)
        assert response.status_code == 202, response.text
        return response.json()

    def job(self, job_id, wait=0):
        response = self.client.get(f"/v1/jobs/{job_id}", params={"wait": wait})
        assert response.status_code == 200, response.text
        return response.json()

    def finish(self, job):
        """Wait for a job to succeed, and return it."""
        job = self.job(job["id"], wait=TIMEOUT_S)
        assert job["status"] == "succeeded", f"{job}\n{self.log[-4000:]}"
        return job

    def train(self, dataset_id, target="label", **settings):
        """Train to the end, and return the model."""
        job = self.finish(self.submit(dataset_id, target, **settings))
        return self.client.get(f"/v1/models/{job['result']['model_id']}").json()
