"""Times every feature through every interface that offers it, on four shapes of table.

An interface is within its allowance if it adds at most 20% to the engine's time, or 50 ms. The
engine is given a profiled table or a loaded model, and the service a stored one. An estimator is
given a frame and a command a file, so they pay for reading it, and a command for starting Python.
A time is the median of up to three runs after a first, or the first alone if that took a second.
"""

import argparse
import sys
import warnings
from collections.abc import Callable, Collection, Iterator

from annealed_engine.training.warm_up import warm_up
from benchmarks.features import inputs, listings, peers, registry, scoring, start, training
from benchmarks.features.bench import Bench, Case, serving
from benchmarks.features.timing import summarise, time_case
from benchmarks.report import Row, publish

PARTS: dict[str, Callable[[Bench], Iterator[Case]]] = {
    "training": training.cases,
    "scoring": scoring.cases,
    "registry": registry.model_cases,
    "monitoring": registry.log_cases,
}


def time_features(parts: Collection[str], tables: list[inputs.Input]) -> Iterator[Row]:
    with serving() as (server, client):
        # Its model is trained first, so that no cell waits for a worker to start.
        small = Bench(inputs.load("small"), server, client)
        small.model  # noqa: B018
        for table in tables:
            bench = Bench(table, server, client)
            for part in filter(parts.__contains__, PARTS):
                print(part, table.name, file=sys.stderr)
                for case in PARTS[part](bench):
                    yield from time_case(case, table.name)
        if "listings" in parts:
            for case in listings.cases(small):
                yield from time_case(case, "small")


def main() -> None:
    every = [*PARTS, "listings", "peers", "start"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=every, default=every)
    parser.add_argument("--inputs", nargs="+", choices=inputs.INPUTS, default=list(inputs.INPUTS))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    warm_up()

    tables = [inputs.load(name) for name in options.inputs]
    if parts := {*options.only} - {"peers", "start"}:
        rows = list(time_features(parts, tables))
        publish("features", rows)
        if overhead := summarise(rows):
            publish("features-overhead", overhead)
    if "peers" in options.only:
        publish("features-peers", (row for table in tables for row in peers.compare(table)))
    if "start" in options.only:
        publish("features-start", start.first_prediction())


if __name__ == "__main__":
    main()
