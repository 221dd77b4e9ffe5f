"""Training each kind, beside the bare engine on a table that it has already profiled."""

from collections.abc import Iterator
from typing import Any

import annealed_engine
from annealed_engine import Model
from annealed_engine.learners.base import Context
from annealed_engine.settings import TrainingSettings
from annealed_engine.training import Study, train
from benchmarks.data import TARGET
from benchmarks.features import peers
from benchmarks.features.bench import Bench, Case

THREADS = 2
AUTO_LIMIT_S = 3
ALGORITHMS: dict[str, dict[str, Any]] = {
    "maxent": {"kind": "maxent", "l2": 1},
    "induce": {"kind": "maxent", "l2": 1, "induce": {"max_features": 30}},
    "prototype": {"kind": "prototype", "prototypes_per_class": 3, "growth": False, "distil": False},
    "rbf": {"kind": "rbf", "units": peers.UNITS},
    "mlp": {"kind": "mlp", "units": peers.UNITS},
    "auto": {"kind": "auto"},
}
_ESTIMATORS = {
    "maxent": "MaxEntClassifier",
    "prototype": "PrototypeClassifier",
    "rbf": "RBFClassifier",
    "mlp": "MLPClassifier",
    "auto": "AutoClassifier",
}
_FOR_FASHION = ("maxent", "mlp")


def settings_of(name: str) -> dict[str, Any]:
    held_out = (
        {"time_limit_s": AUTO_LIMIT_S} if name == "auto" else {"validation": {"method": "none"}}
    )
    return {"target": TARGET, "algorithm": ALGORITHMS[name], **held_out}


def cases(bench: Bench) -> Iterator[Case]:
    for name in _FOR_FASHION if bench.input.name == "fashion" else ALGORITHMS:
        yield _case(bench, name)


def _case(bench: Bench, name: str) -> Case:
    frame, test, settings = bench.input.train, bench.input.test, settings_of(name)
    rows, labels, dataset = bench.input.features, frame[TARGET], bench.dataset
    source = bench.input.source
    options = settings["algorithm"].copy()
    estimator = getattr(annealed_engine, _ESTIMATORS[options.pop("kind")])(
        **options,
        validation=settings.get("validation", "auto"),
        time_limit_s=settings.get("time_limit_s"),
        threads=THREADS,
    )
    calls = {
        "engine": lambda: train(
            Study(source, TrainingSettings(**settings)), Context(threads=THREADS)
        ),
        "estimator": lambda: estimator.fit(rows, labels),
        "HTTP": lambda: bench.run_job("/v1/jobs", dataset_id=dataset.id, **settings),
        "client": lambda: bench.client.train(dataset, progress=False, **settings),
        "command": lambda: bench.command("train", bench.csv, "--settings", settings),
    }
    if name != "maxent" and bench.input.name not in ("tiny", "usual"):
        # These fits are long, and what an interface adds to them does not depend on the kind.
        calls = {interface: calls[interface] for interface in ("engine", "HTTP")}
    if name in peers.PEERS:
        calls["peer"] = lambda: peers.fit(name, rows, labels)

    def errors(results: dict[str, Any]) -> dict[str, str]:
        answers = {"error, %": Model(results["engine"].classifier).predict(test).labels}
        if "peer" in results:
            answers["peer's"] = results["peer"].predict(test)
        return {who: f"{100 * (test[TARGET] != said).mean():.1f}" for who, said in answers.items()}

    return Case(name, calls, errors)
