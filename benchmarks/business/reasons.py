"""What a prediction with three reasons costs, as a multiple of one without, in processor time."""

import time
from argparse import Namespace
from collections.abc import Callable
from functools import partial

import numpy as np

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.columns.values import Values
from annealed_engine.explanations import find_reasons
from annealed_engine.settings import TrainingSettings
from annealed_engine.training import Study, train
from benchmarks.data import TARGET, read_source
from benchmarks.report import publish

TABLES = ("home-equity-default", "telco-churn", "students-dropout")
KINDS = {
    "default": {"kind": "auto"},
    "trees": {"kind": "trees", "depth": 8, "trees": 300},
    "maxent": {"kind": "maxent"},
    "rules": {"kind": "maxent", "induce": {"max_features": 40}},
    "layers": {"kind": "mlp", "layers": 3, "passes": 3},
    "mlp": {"kind": "mlp", "units": 16, "anneal": False},
    "rbf": {"kind": "rbf", "units": 16, "anneal": False},
    "prototype": {"kind": "prototype", "prototypes_per_class": 8, "anneal": False},
}
CALLS_BY_ROWS = {1: 100, 100_000: 1}


def _with_reasons(classifier: Classifier, values: Values) -> None:
    find_reasons(classifier, values, 3, classifier.predict(values))


def _seconds(call: Callable[[], object], times: int) -> float:
    began = time.process_time()
    for _ in range(times):
        call()
    return (time.process_time() - began) / times


def ratios(classifier: Classifier, values: Values) -> dict[int, float]:
    """By the rows in a call. They are parsed already, which would add the same to both sides."""
    _with_reasons(classifier, values.take(slice(1)))
    found = {}
    for count, calls in CALLS_BY_ROWS.items():
        rows = values.take(np.arange(count) % len(values))
        plain = _seconds(partial(classifier.predict, rows), calls)
        found[count] = _seconds(partial(_with_reasons, classifier, rows), calls) / plain
    return found


def run(options: Namespace) -> None:
    rows = []
    for name in options.tables or TABLES:
        source = read_source(options.data, name, "train")
        for kind, algorithm in KINDS.items():
            validation = {"method": "auto" if kind == "default" else "none"}
            settings = TrainingSettings(target=TARGET, algorithm=algorithm, validation=validation)
            study = Study(source, settings)
            for count, ratio in ratios(train(study).classifier, study.examples.values).items():
                rows.append({"table": name, "kind": kind, "rows": count, "times_plain": ratio})
    publish("business-reasons", rows)
