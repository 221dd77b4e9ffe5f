"""The cores and the memory that this process may use, within the limits of its control groups.

Containers and systemd units set their limits there. A limit on any ancestor of a group binds it
too. Reservations, such as `memory.low` from Compose's `mem_reservation`, are not limits.
"""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

PROC = Path("/proc/self")
MEMORY_LIMITS = ("memory.max", "memory.high", "memory.limit_in_bytes")
"""Past `memory.high` nothing is killed, but everything is slowed to a crawl."""
CPU_QUOTAS = (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"))
"""The files that hold a quota and its period, in version 2 and in version 1 of cgroups."""


@cache
def count_cores(proc: Path = PROC) -> int:
    has_affinity = hasattr(os, "sched_getaffinity")
    counts = [len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1]
    for group in _list_groups(proc, "cpu"):
        for names in CPU_QUOTAS:
            if numbers := _read_limit(group, *names):
                quota, period = numbers
                counts.append(math.ceil(quota / period))
    return min(counts)


@cache
def measure_total_memory(proc: Path = PROC) -> int:
    """The bytes that all processes of this container, unit or machine share."""
    limits = [psutil.virtual_memory().total]
    for group in _list_groups(proc, "memory"):
        for name in MEMORY_LIMITS:
            limits += _read_limit(group, name)
    return min(limits)


def measure_anonymous_memory(process: psutil.Process | None = None) -> int:
    """A process's resident bytes, less the mapped files that the system can page out again.

    They include the pages inherited from the fork server, so only their growth is its own.
    """
    memory = (process or psutil.Process()).memory_info()
    return int(memory.rss - getattr(memory, "shared", 0))


def _read_limit(group: Path, *names: str) -> list[int]:
    """The numbers in these files, or none if a file is absent or says `max` or -1."""
    with suppress(OSError, ValueError):
        numbers = [int(word) for name in names for word in (group / name).read_text().split()]
        return numbers if min(numbers) > 0 else []
    return []


def _list_groups(proc: Path, controller: str) -> Iterator[Path]:
    """The folders of the process's group and its visible ancestors. See cgroups(7) and proc(5)."""
    mounts = _read_lines(proc / "mountinfo")
    for membership in _read_lines(proc / "cgroup"):
        _, controllers, group = membership.split(":", 2)
        for mount in mounts:
            _, _, _, root, folder, *_, kind, _, options = mount.split(" ")
            is_version_1 = kind == "cgroup" and all(
                controller in names.split(",") for names in (controllers, options)
            )
            if is_version_1 or (kind == "cgroup2" and not controllers):
                # In a container, the root of the mount may be the container's own group.
                inside = Path(os.path.relpath(group, root))
                levels = [Path()] if ".." in inside.parts else [inside, *inside.parents]
                yield from (folder / level for level in levels)


def _read_lines(path: Path) -> list[str]:
    return list(map(os.fsdecode, path.read_bytes().splitlines())) if path.exists() else []
