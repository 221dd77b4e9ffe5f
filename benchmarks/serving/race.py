"""Servers taking turns under the same load."""

import statistics

from benchmarks.report import table
from benchmarks.serving import load
from benchmarks.serving.load import Load, Round

Contest = dict[str, Load]


def race(contests: dict[str, Contest], rounds: int, seconds: int) -> str:
    lines = []
    for work, contest in contests.items():
        for each in contest.values():
            load.run(each, 1)
        played = [[load.run(each, seconds) for each in contest.values()] for _ in range(rounds)]
        results = dict(zip(contest, zip(*played, strict=True), strict=True))
        rates = {name: _median(found, "rate") for name, found in results.items()}
        others = [name for name in contest if not name.startswith("annealed")]
        for name, found in results.items():
            spread = f"{min(r.rate for r in found):,.0f} to {max(r.rate for r in found):,.0f}"
            ratios = "; ".join(f"{rates[name] / rates[other]:.1f}" for other in others)
            costs = f"{_median(found, 'p99_ms'):.1f}", f"{_median(found, 'cpu_us'):,.0f}"
            shown = "" if name in others else ratios
            lines.append([work, name, f"{rates[name]:,.0f}", spread, *costs, shown])
    headers = ["work", "server", "requests/s", "range", "p99, ms", "CPU, µs", "times each peer"]
    return table(headers, lines)


def _median(rounds: tuple[Round, ...], figure: str) -> float:
    return statistics.median(getattr(each, figure) for each in rounds)
