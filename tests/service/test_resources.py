"""Limits are read from control groups as the kernel lays them out, and size the workers."""

import os

import psutil
import pytest

from annealed import resources
from annealed.settings import GIBIBYTE, MEBIBYTE, Settings

UNLIMITED_IN_V1 = 9223372036854771712
LIMIT = 300 * MEBIBYTE
UNIT = "/machine.slice/app.slice/annealed.service"


def lay_out(folder, memberships, mounts, files):
    """A stand-in for /proc/self. `mounts` gives each hierarchy's controllers, or "" for v2."""
    lines = ["22 1 254:0 / / rw,relatime shared:1 - ext4 /dev/vda rw"]
    for controllers, root in mounts.items():
        kind = f"cgroup cgroup rw,{controllers}" if controllers else "cgroup2 cgroup2 rw"
        lines.append(f"30 22 0:26 {root} {folder / 'sys' / controllers} ro shared:9 - {kind}")
    (folder / "mountinfo").write_text("\n".join(lines) + "\n")
    (folder / "cgroup").write_text(memberships + "\n")
    for name, content in files.items():
        path = folder / "sys" / name.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{content}\n")
    return folder


LAYOUTS = {
    "a container, v2": (
        "0::/",
        {"": "/"},
        {"memory.max": LIMIT, "memory.low": 1000, "memory.high": "max", "cpu.max": "50000 100000"},
    ),
    "a container, v1": (
        "4:memory:/docker/ab\n3:cpu,cpuacct:/docker/ab\n0::/",
        {"memory": "/docker/ab", "cpu,cpuacct": "/docker/ab"},
        {
            "memory/memory.limit_in_bytes": LIMIT,
            "memory/memory.soft_limit_in_bytes": 1000,
            "cpu,cpuacct/cpu.cfs_quota_us": 100000,
            "cpu,cpuacct/cpu.cfs_period_us": 100000,
        },
    ),
    "a unit, v2": (
        f"0::{UNIT}",
        {"": "/"},
        {
            f"{UNIT}/memory.high": LIMIT,
            f"{UNIT}/cpu.max": "100000 100000",
            "other.slice/memory.max": 1000,
        },
    ),
    "a slice above the unit, v2": (
        f"0::{UNIT}",
        {"": "/"},
        {
            f"{UNIT}/memory.max": "max",
            f"{UNIT}/cpu.max": "max 100000",
            "machine.slice/app.slice/memory.max": 2 * LIMIT,
            "machine.slice/memory.max": LIMIT,
            "machine.slice/cpu.max": "100000 100000",
        },
    ),
    "a slice above the unit, v1": (
        f"4:memory:{UNIT}\n1:cpu:{UNIT}",
        {"memory": "/", "cpu": "/"},
        {
            f"memory{UNIT}/memory.limit_in_bytes": UNLIMITED_IN_V1,
            "memory/machine.slice/memory.limit_in_bytes": LIMIT,
            f"cpu{UNIT}/cpu.cfs_quota_us": -1,
            f"cpu{UNIT}/cpu.cfs_period_us": 100000,
            "cpu/machine.slice/cpu.cfs_quota_us": 100000,
            "cpu/machine.slice/cpu.cfs_period_us": 100000,
        },
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_tightest_limit_is_found_and_reservations_are_not_limits(tmp_path, layout):
    proc = lay_out(tmp_path, *LAYOUTS[layout])
    assert (resources.measure_total_memory(proc), resources.count_cores(proc)) == (LIMIT, 1)


def test_without_control_groups_the_whole_machine_is_used(tmp_path):
    assert resources.measure_total_memory(tmp_path) == psutil.virtual_memory().total
    assert resources.count_cores(tmp_path) == len(os.sched_getaffinity(0))


@pytest.mark.parametrize(
    ("cores", "gibibytes", "given", "workers", "mebibytes_each"),
    [
        (8, 0.5, {}, 1, 256),
        (8, 1, {}, 1, 576),
        (8, 1, {"workers": 8}, 8, 256),
        (8, 2, {}, 3, 533),
        (8, 8, {}, 8, 819),
        (2, 10, {}, 2, 4096),
        (64, 80, {}, 8, 8192),
    ],
)
def test_workers_are_sized_by_cores_and_memory(
    monkeypatch, cores, gibibytes, given, workers, mebibytes_each
):
    monkeypatch.setattr("annealed.settings.count_cores", lambda: cores)
    monkeypatch.setattr("annealed.settings.measure_total_memory", lambda: int(gibibytes * GIBIBYTE))
    settings = Settings(**given)
    assert settings.workers == workers
    assert settings.choose_worker_memory() // MEBIBYTE == mebibytes_each
