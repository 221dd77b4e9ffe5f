"""Time to come within 0.1% of the optimum, on one thread, beside other solvers of the same model.

    python -m benchmarks.maxent.speed --data DIR

Every solver gets the same matrix, a free intercept and l2 = 1 / C. Each is stopped at the first
iteration limit that is close enough, so none pays for its own stopping rule, and is timed at its
best of several runs, with whichever of float32 and float64 suits it better. A peer that is
clearly slower than another is given up, and has no time. `fashion` races on a larger table.
"""

import argparse
import gzip
import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from glum import GeneralizedLinearRegressor
from liblinear import liblinearutil
from scipy import sparse
from scipy.special import logsumexp
from sklearn.datasets import load_svmlight_file
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from annealed_engine.learners.maxent.likelihood import Prior
from annealed_engine.learners.maxent.sample import Sample
from annealed_engine.learners.maxent.solver import Effort, solve
from benchmarks.data import TARGET, read_frame
from benchmarks.fitting import cpu_seconds
from benchmarks.report import Row, publish

SETS = ("letter", "satimage", "shuttle", "a9a", "banking77", "20newsgroups")
CLOSE_ENOUGH = 1e-3
MAX_NEWTON_PARAMETERS = 5_000
REPEATS = 3

Fitter = Callable[[int], Any]
"""From a limit on effort to the weights, with the intercepts as their last row."""


@dataclass(frozen=True)
class Task:
    matrix: Any
    labels: Any
    l2: float

    @property
    def classes(self) -> int:
        return int(self.labels.max()) + 1

    def objective(self, weights: Any) -> float:
        weights = np.asarray(weights, np.float64)
        scores = self.matrix @ weights[:-1] + weights[-1]
        scores = np.pad(scores, ((0, 0), (self.classes - scores.shape[1], 0)))
        losses = logsumexp(scores, axis=1) - scores[np.arange(len(scores)), self.labels]
        return float(losses.sum() + self.l2 / 2 * np.sum(weights[:-1] ** 2))


def load(folder: Path, name: str, l2: float) -> Task:
    if name == "a9a":
        with gzip.open(folder / name / "train.libsvm.gz") as file:
            matrix, labels = load_svmlight_file(file)
        matrix.indices, matrix.indptr = matrix.indices.astype("i"), matrix.indptr.astype("i")
    else:
        frame = read_frame(folder, name, "train")
        labels = frame.pop(TARGET)
        if "text" in frame:
            matrix = TfidfVectorizer(sublinear_tf=True).fit_transform(frame["text"].fillna(""))
        else:
            matrix = np.ascontiguousarray(StandardScaler().fit_transform(frame))
    matrix = sparse.csr_array(matrix) if sparse.issparse(matrix) else matrix
    return Task(matrix, np.unique(labels, return_inverse=True)[1], l2)


def ours(task: Task) -> Fitter:
    matrix = task.matrix.astype(np.float32)

    def fit(limit: int) -> Any:
        sample = Sample(matrix, task.labels, task.classes)
        return solve(sample, Prior(l2=task.l2), Effort(1e-9, limit)).table

    return fit


def scikit_learn(task: Task, solver: str, dtype: type) -> Fitter:
    matrix = task.matrix.astype(dtype)

    def fit(limit: int) -> Any:
        model = LogisticRegression(
            C=1 / task.l2, solver=solver, max_iter=limit, tol=1e-12, random_state=0
        ).fit(matrix, task.labels)
        return np.vstack([model.coef_.T, model.intercept_])

    return fit


def glum(task: Task) -> Fitter:
    matrix = sparse.csc_matrix(task.matrix)

    def fit(limit: int) -> Any:
        model = GeneralizedLinearRegressor(
            family="binomial",
            alpha=task.l2 / len(task.labels),
            l1_ratio=0,
            max_iter=limit,
            gradient_tol=1e-12,
        ).fit(matrix, task.labels)
        return np.append(model.coef_, model.intercept_)[:, None]

    return fit


def liblinear(task: Task) -> Fitter:
    """It has no limit on iterations, so its tolerance is tightened instead."""
    problem = liblinearutil.problem(task.labels, sparse.csr_matrix(task.matrix))
    problem.set_bias(1)

    def fit(limit: int) -> Any:
        settings = f"-s 0 -c {1 / task.l2} -e {2.0**-limit:.15f} -B 1 -R -q"
        model = liblinearutil.train(problem, settings)
        weights, intercept = model.get_decfun(model.get_labels().index(1))
        return np.append(weights, intercept)[:, None]

    return fit


def peers(task: Task) -> Iterator[tuple[str, Callable[[], Fitter]]]:
    """Likely winners first, so that the others can be given up early."""
    is_narrow = task.matrix.shape[1] * task.classes <= MAX_NEWTON_PARAMETERS
    if task.classes == 2:
        yield "liblinear", partial(liblinear, task)
        yield "glum", partial(glum, task)
    narrow, wide = ["newton-cg", "lbfgs", "newton-cholesky"], ["sag", "saga"]
    for solver in [*narrow, *wide] if is_narrow else [*wide, *narrow[:2]]:
        for dtype in (np.float32, np.float64):
            yield solver, partial(scikit_learn, task, solver, dtype)


def time_to_reach(task: Task, fit: Fitter, goal: float, patience: float) -> float:
    """Infinite if a run takes longer than `patience` without getting there."""

    def attempt(limit: int) -> tuple[float, bool]:
        seconds, weights = cpu_seconds(partial(fit, limit))
        return seconds, task.objective(weights) <= goal

    failing, limit = 0, 1
    while not (outcome := attempt(limit))[1]:
        if outcome[0] > patience or limit > 10_000:
            return math.inf
        failing, limit = limit, 2 * limit
    seconds = outcome[0]
    if seconds > 2.5 * patience:
        return math.inf
    while limit - failing > max(1, limit // 20):
        middle = (failing + limit) // 2
        if (outcome := attempt(middle))[1]:
            limit, seconds = middle, outcome[0]
        else:
            failing = middle
    if seconds > 1.5 * patience:
        return seconds
    return min(seconds, *(attempt(limit)[0] for _ in range(REPEATS)))


def race(name: str, task: Task) -> Iterator[Row]:
    goal = task.objective(ours(task)(1_000)) * (1 + CLOSE_ENOUGH)
    own = time_to_reach(task, ours(task), goal, math.inf)
    times: dict[str, float] = {}
    for peer, prepare in peers(task):
        seconds = time_to_reach(task, prepare(), goal, min(times.values(), default=math.inf))
        times[peer] = min(seconds, times.get(peer, math.inf))
    rows, columns = task.matrix.shape
    for solver, seconds in ({"annealed": own} | times).items():
        ms = 1e3 * seconds if seconds < math.inf else None
        yield {"set": name, "rows": rows, "columns": columns, "solver": solver, "ms": ms}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--l2", type=float, default=1.0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # every run is stopped short on purpose
    with threadpool_limits(1):
        races = (race(name, load(arguments.data, name, arguments.l2)) for name in arguments.sets)
        publish("maxent-speed", (row for each in races for row in each))


if __name__ == "__main__":
    main()
