"""Fits under fixed defaults, timed beside sklvq and scikit-learn's MLP on one thread.

    python -m benchmarks.annealing.speed --data DIR --sklvq /tmp/sklvq/bin/python

`paper.py` says how to make sklvq's environment. `--gmlvq` adds its matrix learner, which takes
minutes. Our times are the best of three, and include encoding the rows.
"""

import argparse
import time
import timeit
import tracemalloc
import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from annealed_engine.learners.annealing.cooling import assess, objective_at
from annealed_engine.learners.annealing.objective import BlockMapper
from annealed_engine.learners.annealing.prototype_design import PrototypeDesign
from annealed_engine.learners.annealing.training_set import TrainingSet
from annealed_engine.numerics.blocks import block_threads, row_blocks
from benchmarks.annealing.accuracy import UNITS, scikit_mlp
from benchmarks.annealing.common import Table, command_line, fit_and_test, fit_sklvq, settle
from benchmarks.report import table as markdown

PER_CLASS = {"finnish-phonemes": 2, "satimage": 4, "letter": 4, "shuttle": 3}
WIDTH, CLASSES, PROTOTYPES = 50, 10, 40
LARGE = {"kind": "prototype", "prototypes": PROTOTYPES}


def beside_peers(arguments: argparse.Namespace) -> str:
    rows = []

    def record(name: str, table: Table, algorithm: Any, peers: dict[str, Any]) -> None:
        ours = min((fit_and_test(table, algorithm) for _ in range(3)), key=lambda run: run.seconds)
        for peer, theirs in peers.items():
            times = f"{theirs['seconds']:.2f}", f"{ours.seconds:.2f}"
            ratio = f"{theirs['seconds'] / ours.seconds:.1f}"
            rows.append([name, peer, *times, ratio, f"{theirs['error']:.2f}", f"{ours.error:.2f}"])

    for name, per_class in PER_CLASS.items():
        table = Table.read(arguments.data, name)
        peers = {
            f"sklvq {model}": fit_sklvq(arguments.sklvq, table.standardised(), model, per_class)[0]
            for model in (("GLVQ", "GMLVQ") if arguments.gmlvq else ("GLVQ",))
        }
        algorithm = {"kind": "prototype", "prototypes_per_class": per_class}
        record(f"{name}, {per_class} per class", table, algorithm, peers)
    for name in ("satimage", "letter"):
        table = Table.read(arguments.data, name)
        scaled, began = table.standardised(), time.perf_counter()
        peer = scikit_mlp(0).fit(scaled.train, scaled.train_labels)
        seconds = time.perf_counter() - began
        theirs = {"seconds": seconds, "error": table.error(peer.predict(scaled.test))}
        algorithm = {"kind": "mlp", "units": UNITS}
        record(f"{name}, {UNITS} units", table, algorithm, {"scikit-learn MLP": theirs})
    headers = ["fit", "peer", "its s", "our s", "times faster", "its error, %", "our error, %"]
    return markdown(headers, rows)


def generate(row_count: int) -> Table:
    """Overlapping Gaussian clouds, four to a class."""
    rng = np.random.default_rng(0)
    means = 0.5 * rng.standard_normal((PROTOTYPES, WIDTH), np.float32)
    parts = []
    for count in (row_count, 20_000):
        clouds = rng.integers(PROTOTYPES, size=count)
        parts += [means[clouds] + rng.standard_normal((count, WIDTH), np.float32), clouds % CLASSES]
    return Table(*parts)


def at_scale(row_count: int) -> str:
    rows = []
    for count, threads in ((row_count // 4, 1), (row_count, 1), (row_count, 2)):
        table = generate(count)
        run = fit_and_test(table, LARGE, threads=threads)
        times = run.encoding_seconds, run.seconds - run.encoding_seconds
        rows.append([f"{count:,}", threads, *(f"{t:.1f}" for t in times), f"{run.error:.2f}"])
    tracemalloc.start()
    fit_and_test(table, LARGE)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return (
        markdown(["rows", "threads", "encoding, s", "annealing, s", "error, %"], rows)
        + f"\nBeside the table in Arrow, parsing and fitting allocate {peak / 1e6:.0f} MB, "
        + f"for a float32 matrix of {table.train.nbytes / 1e6:.0f} MB.\n"
    )


def arithmetic_rate(row_count: int) -> str:
    """The objective's two matrix products, alone and with everything else that it does."""
    options, problem = settle(generate(row_count).study(LARGE, validation={"method": "none"}))
    rng, matrix = np.random.default_rng(0), problem.matrix
    design = PrototypeDesign(TrainingSet.of(matrix, problem.labels, CLASSES, rng), options)
    with block_threads(1) as map_blocks:
        mapper = BlockMapper(map_blocks, lambda: True)
        state = assess(design.seed(rng), design, mapper)
        objective = objective_at(8.0, state, design, mapper, rng)
        centres, blocks = state.structure.centres, row_blocks(row_count, PROTOTYPES)
        passes = {
            "free energy and gradient": lambda: objective(objective.start),
            "bare products": lambda: [centres @ matrix[b].T @ matrix[b] for b in blocks],
        }
        seconds = {name: min(timeit.repeat(run, number=1)) for name, run in passes.items()}
    operations = 4 * row_count * WIDTH * PROTOTYPES
    rows = [[name, f"{operations / taken / 1e9:.1f}"] for name, taken in seconds.items()]
    return markdown(["one pass", "GFLOP/s"], rows)


def main() -> None:
    parser = command_line(__doc__, sklvq=True)
    parser.add_argument("--gmlvq", action="store_true")
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the large fit")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    with threadpool_limits(1):
        print(beside_peers(arguments), flush=True)
        print(at_scale(arguments.rows), flush=True)
        print(arithmetic_rate(arguments.rows // 4))


if __name__ == "__main__":
    main()
