"""Times every feature through every interface that offers it. Cells are milliseconds / MB.

python -m benchmarks.features [--only PART ...] [--inputs NAME ...] [--work NAME ...]
"""

import argparse
import sys
import warnings
from collections.abc import Callable, Collection, Iterator

from benchmarks.features import inputs, journeys, listings, scoring, targets, training, uploads
from benchmarks.features.bench import Bench, Case, serving
from benchmarks.features.meter import measure
from benchmarks.features.targets import Row
from benchmarks.report import records

PARTS: dict[str, Callable[[Bench], Iterator[Case]]] = {
    "uploads": uploads.cases,
    "training": training.cases,
    "scoring": scoring.cases,
    "listings": listings.cases,
}
JOURNEYS = {"start": journeys.first_prediction, "fashion": journeys.fashion}


def run(part: str, input: inputs.Input, works: Collection[str] | None) -> Iterator[Row]:
    """On a service of its own, so that no part finds the memory that another left."""
    with serving(input) as bench:
        journeys.warm_up(bench)
        for case in PARTS[part](bench):
            if works and case.name not in works:
                continue
            measures = {name: measure(call) for name, call in case.calls.items()}
            notes = case.describe({name: each.result for name, each in measures.items()})
            row = Row(part, input.name, case.name, measures, notes)
            print(
                *(f"{key}: {cell}" for key, cell in row.cells().items()), sep=" | ", file=sys.stderr
            )
            yield row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="+", choices=[*PARTS, *JOURNEYS], default=[*PARTS, *JOURNEYS]
    )
    parser.add_argument("--inputs", nargs="+", choices=inputs.INPUTS, default=list(inputs.INPUTS))
    parser.add_argument("--work", nargs="+", help="such as csv, mlp or batch")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")

    rows: list[Row] = []
    for part in filter(arguments.only.__contains__, PARTS):
        names = ["tiny"] if part == "listings" else arguments.inputs
        found = [row for name in names for row in run(part, inputs.load(name), arguments.work)]
        works = list(dict.fromkeys(row.work for row in found))
        found.sort(key=lambda row: works.index(row.work))
        print(f"### {part}\n\n{records(row.cells() for row in found)}", flush=True)
        rows += found
    for name in filter(arguments.only.__contains__, JOURNEYS):
        print(f"### {name}\n\n{records(JOURNEYS[name]())}", flush=True)
    if rows:
        print(records(targets.overheads(rows)), records(targets.growth(rows)), sep="\n")
        print(targets.spread(rows))


if __name__ == "__main__":
    main()
