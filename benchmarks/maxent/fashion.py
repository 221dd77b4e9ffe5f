"""Maximum entropy with `l2` of 1 on Fashion-MNIST, beside scikit-learn's solvers, on one thread.

    python -m benchmarks.maxent.fashion

Our jobs start from the raw pixels. The default one fits twice: without a holdout, and then on all
the rows. The peers get the matrix as a job encodes it, in float32, which suits them best. None
converges in minutes, so each runs once to a limit, and our solver alone is timed to the loss that
it reached. Every loss is computed here, from the weights. It needs Debian's
`dataset-fashion-mnist`.
"""

import time
import warnings
from bisect import bisect_left
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.learners.maxent.likelihood import Prior
from annealed_engine.learners.maxent.sample import Sample
from annealed_engine.learners.maxent.solver import Effort, solve
from benchmarks.data import TARGET
from benchmarks.fitting import cpu_seconds, fit, source_of
from benchmarks.maxent.speed import Task, scikit_learn
from benchmarks.report import Row, publish
from benchmarks.uploads import fashion

JOBS = {"annealed": "auto", "annealed without validation": "none"}
PEER_ITERATIONS = {"newton-cg": 16, "lbfgs": 1_000, "sag": 20, "saga": 15}
"""The first two get several times as long as our job. The others are far behind, and get less."""


def job(frame: Any, method: str) -> Classifier:
    return fit(
        frame, algorithm={"kind": "maxent", "l2": 1}, validation={"method": method}
    ).classifier


def encoded(classifier: Classifier, frame: Any) -> Any:
    batches = map(classifier.schema.parse, classifier.schema.batches(source_of(frame)))
    return np.vstack([classifier.encoding.transform(values) for values in batches], dtype=float)


def solver_path(task: Task) -> list[tuple[float, Any]]:
    """The seconds spent and the weights reached, after each iteration of our solver."""
    path, started = [], time.process_time()
    effort = Effort(
        1e-9, on_step=lambda _, __, table: path.append((time.process_time() - started, table()))
    )
    solve(Sample(task.matrix.astype(np.float32), task.labels, task.classes), Prior(task.l2), effort)
    return path


def race() -> Iterator[Row]:
    frame = fashion().to_pandas()
    jobs = {name: cpu_seconds(partial(job, frame, method)) for name, method in JOBS.items()}
    matrix = np.ascontiguousarray(encoded(jobs["annealed"][1], frame))
    task = Task(matrix, frame[TARGET].to_numpy(int), l2=1.0)
    path = solver_path(task)
    least = task.objective(path[-1][1])

    def row(contender: str, seconds: float, loss: float) -> Row:
        return {
            "contender": contender,
            "seconds": seconds,
            "excess_loss_pct": 100 * (loss / least - 1),
        }

    def seconds_to(loss: float) -> float:
        return path[
            bisect_left(path, True, hi=len(path) - 1, key=lambda at: task.objective(at[1]) <= loss)
        ][0]

    for name, (seconds, classifier) in jobs.items():
        linear = classifier.members[0].structure
        yield row(name, seconds, task.objective(np.vstack([linear.weights, linear.bias])))
    for name, limit in PEER_ITERATIONS.items():
        seconds, weights = cpu_seconds(partial(scikit_learn(task, name, np.float32), limit))
        loss = task.objective(weights)
        yield {**row(name, seconds, loss), "our_solver_seconds": seconds_to(loss)}


def main() -> None:
    warnings.simplefilter("ignore")  # the peers are stopped short on purpose
    with threadpool_limits(1):
        publish("maxent-fashion", race())


if __name__ == "__main__":
    main()
