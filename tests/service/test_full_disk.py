"""A service whose whole data folder is on a small filesystem, which really fills up.

The filesystem is mounted in a namespace of the service's own, which needs Linux but no privilege.
`test_job_limits.py` comes close with a limit on the size of files, where that is not allowed.
"""

import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.server import ANNEALED, wait_until
from tests.service.job_helpers import LONG, QUICK, ROW, await_event, noisy_table

UNSHARE = ["unshare", "--map-root-user", "--mount"]
MOUNT = 'mkdir -p "$ANNEALED_DATA_DIR" && mount -t tmpfs -o size=32m small "$ANNEALED_DATA_DIR"'
LOCAL = {"ANNEALED_DATABASE_URL": "", "ANNEALED_STORAGE_URL": "", "ANNEALED_ABANDONED_AFTER_S": 2}


@pytest.fixture
def server(start_server, tmp_path):
    trial = [*UNSHARE, "mount", "-t", "tmpfs", "small", tmp_path]
    if not shutil.which("unshare") or subprocess.run(trial).returncode != 0:
        pytest.xfail("this machine lets no test mount a filesystem")
    command = [*UNSHARE, "sh", "-c", f'{MOUNT} && exec "$@"', "sh", *ANNEALED]
    return start_server("--workers", 1, command=command, environment=LOCAL)


@contextmanager
def filled(folder):
    with (folder / "ballast").open("wb", buffering=0) as ballast:
        ballast.write(bytes(shutil.disk_usage(folder).total))  # as much of it as fits
    assert shutil.disk_usage(folder).free == 0
    yield
    (folder / "ballast").unlink()


def test_a_full_disk_refuses_writes_and_loses_nothing(server):
    data_dir = Path(f"/proc/{server.process.pid}/root{server.data_dir}")
    dataset = server.upload(noisy_table(5000))
    model = server.train(dataset["id"], **QUICK)
    running = server.submit(dataset["id"], **LONG)
    await_event(server, running, "progress")

    with filled(data_dir):
        refusals = [
            server.client.post("/v1/datasets", files={"file": ("more.csv", noisy_table(100))}),
            server.client.post("/v1/datasets", json={"rows": [ROW]}),
            server.client.post("/v1/jobs", json={"dataset_id": dataset["id"], "target": "label"}),
        ]
        answer = server.client.post(f"/v1/models/{model['id']}/predict", json={"rows": [ROW]})
        assert answer.status_code == server.client.get("/metrics").status_code == 200
        assert [refusal.json()["code"] for refusal in refusals] == ["disk_full"] * 3
        wait_until(lambda: server.records("waiting for an outage to end"), timeout=60)

    assert server.finish(running)["attempt"] == 1
    server.train(server.upload(noisy_table(100))["id"], **QUICK)
    assert not server.records("process ended")
    kept = {"datasets": 2, "models": 3, "traces": 3}
    wait_until(lambda: {name: len(list(data_dir.glob(f"files/{name}/*"))) for name in kept} == kept)
