"""The experiments of Miller, Rao, Rose and Gersho (1995), beside LVQ and plain descent.

    python -m benchmarks.annealing.paper --data DIR --sklvq ENV/bin/python [--figure FILE]

Figures are test errors in percent. LVQ is the best of ten GLVQ runs, by training error. Plain
descent minimises the expected error at zero temperature, from the centroid.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from sklearn.neighbors import KNeighborsClassifier

from annealed_engine.explanations.listings import list_prototypes
from benchmarks.annealing.common import (
    MIXTURES,
    Table,
    Trained,
    command_line,
    decide,
    fit_and_test,
    fit_sklvq,
    train_and_test,
)
from benchmarks.report import publish

METHODS = ("LVQ", "plain descent", "preset: paper", "default")
WALL_DRAWS, RIPLEY_SEEDS, SATIMAGE_SEEDS, LVQ_RUNS = 10, 5, 3, 10
LVQ_ITERATIONS = 400
"""Four times as many as its error needs to settle on the tables of `speed.py`."""
# Twenty rounds of descent, at temperatures too low to matter.
FROZEN = {"beta_start": 8e5, "beta_end": 1e6, "factor": 1.012}


class Solution(NamedTuple):
    error: float
    prototypes: Any
    labels: Any
    decide: Any


def solve(table: Table, size: dict[str, int], seed: int, lvq: Solution) -> list[Solution]:
    """One solution for each of `METHODS`."""
    classes = table.train_labels.max() + 1
    per_class = size.get("prototypes_per_class") or size["prototypes"] // classes
    paper = {"kind": "prototype", "preset": "paper", "prototypes_per_class": int(per_class)}
    ours = (
        fit_and_test(table, paper | {"schedule": FROZEN}, seed),
        train_and_test(table, paper, seed),
        train_and_test(table, {"kind": "prototype", **size}, seed),
    )
    return [lvq, *map(_as_solution, ours)]


def best_lvq(python: Path, table: Table, per_class: int) -> Solution:
    runs = fit_sklvq(python, table, per_class, LVQ_RUNS, LVQ_ITERATIONS)
    best = min(runs, key=lambda run: run["train_error"])
    prototypes, labels = np.array(best["prototypes"]), np.array(best["labels"])
    rule = KNeighborsClassifier(1).fit(prototypes, labels)
    return Solution(best["error"], prototypes, labels, rule.predict)


def _as_solution(trained: Trained) -> Solution:
    listed = list_prototypes(trained.classifier)
    return Solution(
        trained.error,
        np.array([list(each["values"].values()) for each in listed]),
        np.array([int(each["label"]) for each in listed]),
        lambda points: decide(trained.classifier, points),
    )


def draw_wall(table: Table, solutions: list[Solution], path: Path) -> None:
    figure = Figure(figsize=(12, 3.3), layout="constrained")
    ticks = np.linspace(-6, 6.5, 300)
    grid = np.stack(np.meshgrid(ticks, ticks), axis=-1).reshape(-1, 2)
    strong, pale = np.array(["#1f6fb2", "#d9730d"]), ListedColormap(["#e3eef8", "#fbecdc"])
    for axes, method, solution in zip(figure.subplots(1, 4), METHODS, solutions, strict=True):
        regions = solution.decide(grid).reshape(len(ticks), -1)
        axes.pcolormesh(ticks, ticks, regions, cmap=pale, vmin=0, vmax=1)
        axes.scatter(*table.train.T, s=2, c=strong[table.train_labels], linewidths=0)
        axes.scatter(*solution.prototypes.T, s=70, c=strong[solution.labels], edgecolors="black")
        limits = ticks[0], ticks[-1]
        title = f"{method}, {solution.error:.1f}% error"
        axes.set(title=title, xlim=limits, ylim=limits, xticks=[], yticks=[], aspect="equal")
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = command_line(__doc__, sklvq=True)
    parser.add_argument("--figure", type=Path, help="where to draw the first wall")
    arguments = parser.parse_args()
    rows = []

    def record(experiment: str, runs: list[list[Solution]]) -> None:
        for number, run in enumerate(runs):
            errors = {method: each.error for method, each in zip(METHODS, run, strict=True)}
            rows.append({"experiment": experiment, "run": number, **errors})

    walls = [Table.wall(seed) for seed in range(WALL_DRAWS)]
    runs = [
        solve(wall, {"prototypes_per_class": 3}, seed, best_lvq(arguments.sklvq, wall, 3))
        for seed, wall in enumerate(walls)
    ]
    if arguments.figure:
        draw_wall(walls[0], runs[0], arguments.figure)
    record("wall", runs)

    ripley = Table.read(arguments.data, "ripley")
    for total in (8, 12):
        lvq = best_lvq(arguments.sklvq, ripley, total // 2)
        runs = [solve(ripley, {"prototypes": total}, seed, lvq) for seed in range(RIPLEY_SEEDS)]
        record(f"ripley-{total}", runs)

    runs = [
        solve(mixture, {"prototypes": 16}, 0, best_lvq(arguments.sklvq, mixture, 4))
        for mixture in map(Table.mixture, range(MIXTURES))
    ]
    record("mixtures", runs)

    satimage = Table.read(arguments.data, "satimage")
    for seed in range(SATIMAGE_SEEDS):
        error = train_and_test(satimage, {"kind": "prototype", "prototypes": 24}, seed).error
        rows.append({"experiment": "satimage-24", "run": seed, "default": error})
    publish("annealing-paper", rows)


if __name__ == "__main__":
    main()
