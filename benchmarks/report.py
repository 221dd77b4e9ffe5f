"""Benchmark results: printed as Markdown and, with `RECORD=1` set, kept as data files.

`results/NAME.csv` holds a table, and `results/runs.csv` the command, commit and date of each.
"""

import csv
import os
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

RESULTS = Path(__file__).with_name("results")
DIGITS = 5
"""Significant digits of a result: more than any page shows."""
LEAST_SKILL = 0.1
"""Of the way from chance to a perfect score. On the hardest table, sound models go a quarter."""
Row = Mapping[str, object]


def publish(name: str, rows: Iterable[Row]) -> None:
    """Print a table of plain numbers, and replace its data file if `RECORD=1` is set."""
    rows = list(rows)
    if not rows:
        raise RuntimeError(f"{name} measured nothing")
    print(f"{name}\n\n{_markdown(rows)}", flush=True)
    if os.environ.get("RECORD") == "1":
        today = datetime.now(UTC).date()
        run = {"name": name, "command": _command(), "commit": _commit(), "date": today}
        runs = {each["name"]: each for each in read("runs")} | {name: run}
        _write(name, rows)
        _write("runs", [runs[each] for each in sorted(runs)])


def read(name: str) -> list[dict[str, str]]:
    with (RESULTS / f"{name}.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def require_skill(peer: str, score: float, chance: float) -> None:
    """Fail if a peer scores at chance: it was set up wrongly, and would flatter the others.

    A perfect score is 1. Chance is 0.5 for an AUC, and the commonest class's share for accuracy.
    """
    if not score > chance + LEAST_SKILL * (1 - chance):
        raise RuntimeError(f"{peer} scores {score:.3f} where chance is {chance:.3f}: a broken run")


def _cells(rows: Sequence[Row]) -> tuple[list[str], list[list[object]]]:
    """The headers and the lines of a table with a column for every key that some row has."""
    headers = list(dict.fromkeys(key for row in rows for key in row))
    return headers, [[_cell(row.get(key)) for key in headers] for row in rows]


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{float(f'{value:.{DIGITS}g}'):.12g}"
    return "" if value is None else value


def _markdown(rows: Sequence[Row]) -> str:
    headers, cells = _cells(rows)
    lines = [headers, ["---"] * len(headers), *cells]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def _write(name: str, rows: Sequence[Row]) -> None:
    headers, lines = _cells(rows)
    with (RESULTS / f"{name}.csv").open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([headers, *lines])


def _command() -> str:
    """This run's command line, with a placeholder for each path."""
    module = sys.modules["__main__"].__spec__.name.removesuffix(".__main__")
    return " ".join(["python -m", module, *map(_without_path, sys.argv[1:])])


def _without_path(argument: str) -> str:
    path = Path(argument)
    if os.sep not in argument:
        return argument
    if path.is_dir():
        return "DIR/business" if path.name == "business" else "DIR"
    return f"ENV/bin/{path.name}" if path.parent.name == "bin" else "FILE"


def _commit() -> str:
    command = ["git", "rev-parse", "--short", "HEAD"]
    return subprocess.check_output(command, cwd=RESULTS.parent, text=True).strip()
