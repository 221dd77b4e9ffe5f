"""Training each kind, beside the bare engine on a table that it has already profiled."""

from collections.abc import Iterator
from typing import Any

import annealed_engine
from annealed_engine.learners.base import Context
from annealed_engine.settings import TrainingSettings
from annealed_engine.training import Outcome, Study, train
from benchmarks.data import TARGET
from benchmarks.features.bench import Bench, Case
from benchmarks.features.inputs import Input

THREADS, UNITS, TREES = 2, 32, 100
ALGORITHMS: dict[str, dict[str, Any]] = {
    "maxent": {"kind": "maxent", "l2": 1},
    "rules": {"kind": "maxent", "l2": 1, "induce": {"max_features": 30}, "distil": False},
    "prototype": {"kind": "prototype", "prototypes_per_class": 3, "growth": False, "distil": False},
    "rbf": {"kind": "rbf", "units": UNITS},
    "mlp": {"kind": "mlp", "units": UNITS},
    "trees": {"kind": "trees", "trees": TREES},
    "auto": {"kind": "auto"},
}
_ESTIMATORS = {
    "maxent": annealed_engine.MaxEntClassifier,
    "prototype": annealed_engine.PrototypeClassifier,
    "rbf": annealed_engine.RBFClassifier,
    "mlp": annealed_engine.MLPClassifier,
    "trees": annealed_engine.TreeClassifier,
    "auto": annealed_engine.AutoClassifier,
}


def settings_of(name: str) -> dict[str, Any]:
    """`auto` has every default. The others have fixed options, and hold nothing out."""
    validation = {"method": "auto" if name == "auto" else "none"}
    return {"target": TARGET, "algorithm": ALGORITHMS[name], "validation": validation}


def train_in_engine(input: Input, name: str) -> Outcome:
    study = Study(input.source, TrainingSettings(**settings_of(name)))
    return train(study, Context(threads=THREADS))


def cases(bench: Bench) -> Iterator[Case]:
    # What an interface adds depends on the table and not on the kind, so the quickest kind,
    # in which it shows most, is the one that is trained on every table.
    for name in ALGORITHMS if bench.input.name == "small" else ["maxent"]:
        yield from _cases(bench, name)


def _cases(bench: Bench, name: str) -> Iterator[Case]:
    input, dataset, settings = bench.input, bench.dataset, settings_of(name)
    options = settings["algorithm"].copy()
    estimator = _ESTIMATORS[options.pop("kind")](
        **options, validation=settings["validation"], threads=THREADS
    )
    assert input.source.row_count, "profiled before the clock starts"
    calls = {
        "engine": lambda: train_in_engine(input, name),
        "estimator": lambda: estimator.fit(input.features, input.train[TARGET]),
        "HTTP": lambda: bench.run_job("/v1/jobs", dataset_id=dataset.id, **settings),
        "client": lambda: bench.client.train(dataset, progress=False, **settings),
        "command": lambda: bench.command("train", bench.csv, "--settings", settings),
    }
    if name == "auto":  # A search takes as long as all the other fits together.
        yield Case("train auto", {interface: calls[interface] for interface in ("engine", "HTTP")})
        return
    yield Case(f"train {name}", calls)
    if name == "maxent":
        calls = {
            "engine": lambda: estimator.model_.predict(input.features),
            "estimator": lambda: estimator.predict_proba(input.features),
        }
        yield Case("predict_proba", calls)
