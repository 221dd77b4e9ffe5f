"""Holds the measures against the targets for overhead and for growth."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median, quantiles

from benchmarks.features.meter import Measure

ALLOWED_SHARE, ALLOWED_S = 0.2, 0.05
ALLOWED_GROWTH = 12


@dataclass(frozen=True)
class Row:
    part: str
    input: str
    work: str
    measures: dict[str, Measure]
    notes: dict[str, str]

    def cells(self) -> dict[str, object]:
        return {"work": self.work, "input": self.input, **self.measures, **self.notes}


def overheads(rows: Sequence[Row]) -> Iterator[dict[str, object]]:
    """For each interface, how often it stays within the allowance, and its worst case."""
    added: dict[tuple[str, str], list[tuple[float, float, Row]]] = {}
    for row in rows:
        if row.part == "training":
            work = "training"
        elif row.work in ("predict", "batch", "evaluate"):
            work = row.work
        else:
            continue
        floor = row.measures["engine"].seconds
        for interface in row.measures.keys() - {"engine", "peer"}:
            extra = row.measures[interface].seconds - floor
            excess = extra / max(ALLOWED_SHARE * floor, ALLOWED_S)
            added.setdefault((work, interface), []).append((excess, extra, row))
    for (work, interface), cases in sorted(added.items()):
        _, extra, worst = max(cases, key=lambda case: case[0])
        yield {
            "work": work,
            "interface": interface,
            "within the allowance": f"{sum(case[0] <= 1 for case in cases)} of {len(cases)}",
            "median added, ms": f"{1000 * median(case[1] for case in cases):,.0f}",
            "worst": f"{worst.work}, {worst.input}: {1000 * extra:,.0f} ms",
        }


def growth(rows: Sequence[Row]) -> Iterator[dict[str, object]]:
    """For each part, the greatest cost of ten times the rows, over every interface."""
    usual = {(row.part, row.work): row for row in rows if row.input == "usual"}
    ratios: dict[str, list[tuple[float, str]]] = {}
    for row in rows:
        if row.input == "tenfold" and (before := usual.get((row.part, row.work))):
            ratios.setdefault(row.part, []).extend(
                (measure.seconds / before.measures[name].seconds, f"{row.work}, {name}")
                for name, measure in row.measures.items()
                if name != "peer"
            )
    for part, cases in ratios.items():
        within = sum(ratio <= ALLOWED_GROWTH for ratio, _ in cases)
        ratio, where = max(cases)
        yield {
            "part": part,
            f"at most {ALLOWED_GROWTH} times": f"{within} of {len(cases)}",
            "worst": f"{where}: {ratio:.1f}",
        }


def spread(rows: Sequence[Row]) -> str:
    spreads = [each.spread for row in rows for each in row.measures.values()]
    deciles = quantiles([each for each in spreads if each is not None], n=10)
    return (
        f"The range of a cell's runs is {deciles[4]:.0%} of its time at the median, and under "
        f"{deciles[8]:.0%} in nine cells of ten. {spreads.count(None)} of {len(spreads)} cells "
        "have one timed run."
    )
