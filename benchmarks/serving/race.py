"""Servers taking turns under the same load."""

import statistics
from collections.abc import Iterator

from benchmarks.report import Row
from benchmarks.serving import load
from benchmarks.serving.load import Load

Contest = dict[str, Load]


def race(work: str, contest: Contest, rounds: int, seconds: int) -> Iterator[Row]:
    """Each server's medians over the rounds."""
    for each in contest.values():
        load.warm_up(each)
    played = [[load.run(each, seconds) for each in contest.values()] for _ in range(rounds)]
    for (server, each), found in zip(contest.items(), zip(*played, strict=True), strict=True):
        rates = [one.rate for one in found]
        yield {
            "work": work,
            "connections": each.connections,
            "server": server,
            "requests_per_s": statistics.median(rates),
            "least_per_s": min(rates),
            "most_per_s": max(rates),
            **{
                figure: statistics.median(getattr(one, figure) for one in found)
                for figure in ("p50_ms", "p99_ms", "cpu_us")
            },
        }
