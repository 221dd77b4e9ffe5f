"""One fit of prototypes under fixed defaults, timed beside sklvq's GLVQ on one thread.

    python -m benchmarks.annealing.speed --data DIR --sklvq ENV/bin/python

Both sides give medians of the same three seeds. Our time includes encoding the rows.
"""

from pathlib import Path
from statistics import median

from threadpoolctl import threadpool_limits

from benchmarks.annealing.common import Table, command_line, fit_and_test, fit_sklvq
from benchmarks.report import Row, publish

PER_CLASS = {"finnish-phonemes": 2, "satimage": 4, "letter": 4, "shuttle": 3}
SEEDS = 3
SKLVQ_ITERATIONS = 100
"""By then its test error has settled on every set. With no limit it runs many times as long."""


def compare(folder: Path, sklvq: Path, name: str) -> Row:
    table, per_class = Table.read(folder, name), PER_CLASS[name]
    algorithm = {"kind": "prototype", "prototypes_per_class": per_class}
    ours = [fit_and_test(table, algorithm, seed) for seed in range(SEEDS)]
    theirs = fit_sklvq(sklvq, table.standardised(), per_class, SEEDS, SKLVQ_ITERATIONS)
    return {
        "set": name,
        "per_class": per_class,
        "seconds": median(run.seconds for run in ours),
        "error_pct": median(run.error for run in ours),
        "sklvq_seconds": median(run["seconds"] for run in theirs),
        "sklvq_error_pct": median(run["error"] for run in theirs),
    }


def main() -> None:
    options = command_line(__doc__, sklvq=True).parse_args()
    with threadpool_limits(1):
        publish("annealing-speed", (compare(options.data, options.sklvq, n) for n in PER_CLASS))


if __name__ == "__main__":
    main()
