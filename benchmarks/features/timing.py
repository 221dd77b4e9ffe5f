"""The time of each call, and what an interface adds to the engine's."""

import time
from collections.abc import Callable, Iterator, Sequence
from statistics import median
from typing import Any

import pandas as pd

from benchmarks.features.bench import Case
from benchmarks.report import Row

ALLOWED_SHARE, ALLOWED_S = 0.2, 0.05
_MOST_RUNS, _ENOUGH_S, _LONG_RUN_S = 3, 0.3, 1


def measure(call: Callable[[], Any]) -> tuple[float, Any]:
    """The seconds that a call takes, and its result. A short first run only warms up."""
    first, result = _timed(call)
    times: list[float] = []
    while first < _LONG_RUN_S and len(times) < _MOST_RUNS and sum(times) < _ENOUGH_S:
        times.append(_timed(call)[0])
    return median(times or [first]), result


def _timed(call: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    result = call()
    return time.perf_counter() - began, result


def time_case(case: Case, input: str) -> Iterator[Row]:
    times = {interface: measure(call)[0] for interface, call in case.calls.items()}
    for interface, seconds in times.items():
        row = {"feature": case.name, "input": input, "interface": interface, "seconds": seconds}
        if "engine" in times and interface != "engine":
            added = seconds - times["engine"]
            allowed = max(ALLOWED_SHARE * times["engine"], ALLOWED_S)
            row |= {"added_ms": 1000 * added, "within": int(added <= allowed)}
        yield row


def summarise(rows: Sequence[Row]) -> list[Row]:
    """For each interface, how often it stays within the allowance, and where it adds the most."""
    pairs = pd.DataFrame([row for row in rows if "within" in row])
    return [
        {
            "interface": interface,
            "pairs": len(own),
            "within": own["within"].sum(),
            "median_added_ms": own["added_ms"].median(),
            "worst": "{feature}, {input}".format_map(own.loc[own["added_ms"].idxmax()]),
            "worst_added_ms": own["added_ms"].max(),
        }
        for interface, own in (pairs.groupby("interface") if len(pairs) else ())
    ]
