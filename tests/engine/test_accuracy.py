"""Each kind's error and log loss on unseen rows, held to stored values."""

import numpy as np
import pytest
from sklearn import datasets

from annealed_engine.columns.inference.memory import as_source
from annealed_engine.metrics.evaluation import evaluate
from tests.engine.fitted import MIXED, fit, table

ALGORITHMS = {
    "maxent": {"kind": "maxent"},
    "rules": {"kind": "maxent", "induce": {}},
    "prototype": {"kind": "prototype"},
    "rbf": {"kind": "rbf"},
    "mlp": {"kind": "mlp"},
}
# (error, log loss). Lower a pair when a change improves it.
STORED = {
    ("cancer", "maxent"): (0.046, 0.644),
    ("cancer", "rules"): (0.081, 0.304),
    ("cancer", "prototype"): (0.039, 0.153),
    ("cancer", "rbf"): (0.046, 0.143),
    ("cancer", "mlp"): (0.056, 0.234),
    ("moons", "maxent"): (0.156, 0.337),
    ("moons", "rules"): (0.088, 0.258),
    ("moons", "prototype"): (0.086, 0.227),
    ("moons", "rbf"): (0.094, 0.235),
    ("moons", "mlp"): (0.092, 0.225),
    ("mixed", "maxent"): (0.138, 0.359),
    ("mixed", "rules"): (0.17, 0.386),
    ("mixed", "prototype"): (0.147, 0.367),
    ("mixed", "rbf"): (0.195, 0.517),
    ("mixed", "mlp"): (0.14, 0.35),
}


def columns_of(numbers, labels):
    columns = {f"x{n}": column.tolist() for n, column in enumerate(numbers.T)}
    return columns | {"label": labels.tolist()}


TABLES = {
    "cancer": lambda: columns_of(*datasets.load_breast_cancer(return_X_y=True)),
    "moons": lambda: columns_of(*datasets.make_moons(1_000, noise=0.3, random_state=0)),
    "mixed": lambda: {name: table(800)[name] for name in (*MIXED, "label")},
}


def measured(name, kind):
    cells = TABLES[name]()
    training, unseen = ({key: each[half::2] for key, each in cells.items()} for half in (0, 1))
    classifier = fit(training, ALGORITHMS[kind], validation={"method": "holdout"})
    metrics = evaluate(classifier, as_source(unseen))[0]
    return metrics["error"], metrics["log_loss"]


@pytest.mark.parametrize(("name", "kind"), STORED)
def test_no_kind_gets_worse(name, kind):
    # Another BLAS rounds otherwise, and the search may then take another turn.
    allowed = np.array(STORED[name, kind]) * 1.1 + 0.01
    np.testing.assert_array_less(measured(name, kind), allowed)
