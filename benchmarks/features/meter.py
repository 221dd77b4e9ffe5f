"""The time and the memory that a call takes, in this process and in all that it started."""

import ctypes
import gc
import statistics
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import psutil
import pyarrow as pa

from benchmarks.sampling import repeating

MEGABYTE = 10**6
_MOST_RUNS = 3
_ENOUGH_S = 0.5
_SAMPLE_INTERVAL_S = 0.02


@dataclass(frozen=True)
class Measure:
    times: list[float]
    megabytes: float
    result: Any
    """What the last run returned."""

    @property
    def seconds(self) -> float:
        return statistics.median(self.times)

    @property
    def spread(self) -> float | None:
        """The range of the runs, as a share of their median."""
        return (max(self.times) - min(self.times)) / self.seconds if self.times[1:] else None

    def __str__(self) -> str:
        milliseconds = 1000 * self.seconds
        return f"{milliseconds:,.{int(milliseconds < 10)}f} / {self.megabytes:,.0f}"


def measure(call: Callable[[], Any]) -> Measure:
    """The first run gives the memory. If it was short, later ones, unwatched, give the time."""
    _release_freed_memory()
    before = _resident_size()
    with repeating(_resident_size, _SAMPLE_INTERVAL_S) as sizes:
        first, result = _timed(call)
    peak = max([before, *sizes, _resident_size()])
    times: list[float] = []
    while first < 2 * _ENOUGH_S and len(times) < _MOST_RUNS and sum(times) < _ENOUGH_S:
        seconds, result = _timed(call)
        times.append(seconds)
    return Measure(times or [first], (peak - before) / MEGABYTE, result)


def _timed(call: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    result = call()
    return time.perf_counter() - began, result


def _release_freed_memory() -> None:
    """Or a call would seem to need none, by reusing what the one before it freed."""
    gc.collect()
    pa.default_memory_pool().release_unused()
    ctypes.CDLL(None).malloc_trim(0)


def _resident_size() -> int:
    total, me = 0, psutil.Process()
    for process in (me, *me.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total
