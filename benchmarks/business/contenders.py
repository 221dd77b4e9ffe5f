"""One contender's fit to one table, as a process of its own that prints its figures as JSON.

python -m benchmarks.business.contenders CONTENDER DIR TABLE

Libraries are imported where they are used, since AutoGluon's environment has none of ours.
"""

import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks.business import generated
from benchmarks.data import TARGET, halves

AUTOGLUON_S = 60
WARM_UP_ROWS = 300
NETWORK = {"kind": "mlp", "layers": 3, "units": 64, "dropout": 0.15, "regularization": 0.5}
SMALLEST_PROBABILITY = 1e-15


class Fitted(NamedTuple):
    classes: Sequence[str]
    probabilities: Callable[[pd.DataFrame], np.ndarray]
    count_bytes: Callable[[], int]


def fit_annealed(training: pd.DataFrame, folder: Path, **settings: Any) -> Fitted:
    from annealed_engine.export import native
    from annealed_engine.model import load
    from benchmarks.fitting import fit

    model = fit(training, **settings).classifier
    return Fitted(
        model.classes,
        lambda rows: load(native.dump(model)).predict(rows).probabilities,
        lambda: len(native.dump(model)),
    )


def fit_booster(library: str, training: pd.DataFrame, folder: Path) -> Fitted:
    from benchmarks.business.boosters import Booster

    booster = Booster(library, training.drop(columns=TARGET), training[TARGET])

    def count_bytes() -> int:
        getattr(booster.model, "booster_", booster.model).save_model(str(folder / "model"))
        return (folder / "model").stat().st_size

    return Fitted(booster.classes, booster.probabilities, count_bytes)


def fit_autogluon(training: pd.DataFrame, folder: Path) -> Fitted:
    from autogluon.tabular import TabularPredictor

    kind = "binary" if training[TARGET].nunique() == 2 else "multiclass"
    predictor = TabularPredictor(TARGET, kind, "log_loss", path=str(folder / "fit"), verbosity=0)
    predictor.fit(training, presets="medium", time_limit=AUTOGLUON_S, num_cpus=1, num_gpus=0)

    def count_bytes() -> int:
        deployed = Path(predictor.clone_for_deployment(str(folder / "deployed")))
        return sum(path.stat().st_size for path in deployed.rglob("*") if path.is_file())

    classes = predictor.class_labels
    return Fitted(
        classes, lambda rows: predictor.predict_proba(rows)[classes].to_numpy(), count_bytes
    )


CONTENDERS = {
    "catboost": partial(fit_booster, "catboost"),
    "default": fit_annealed,
    "small": partial(fit_annealed, algorithm={"kind": "auto", "max_bytes": 32_000}),
    "quick": partial(fit_annealed, time_limit_s=3),
    "rules": partial(fit_annealed, algorithm={"kind": "maxent", "induce": {"max_features": 60}}),
    "trees": partial(fit_annealed, algorithm={"kind": "trees"}, optimize="log_loss"),
    "network": partial(fit_annealed, algorithm=NETWORK | {"anneal": False}),
    "cooled": partial(fit_annealed, algorithm=NETWORK | {"anneal": True}),
    "autogluon": fit_autogluon,
    "lightgbm": partial(fit_booster, "lightgbm"),
}


def score(fitted: Fitted, test: pd.DataFrame) -> dict[str, float]:
    """Test figures by one formula for all. AUC is the mean of each class's against the rest."""
    if not set(fitted.classes) & set(test[TARGET]):
        raise RuntimeError(f"no test row has one of the model's classes, {fitted.classes}")
    probabilities = np.asarray(fitted.probabilities(test.drop(columns=TARGET)), float)
    truth = test[TARGET].to_numpy(object)[:, None] == np.array(fitted.classes, object)
    present = truth.any(axis=0)
    of_truth = np.maximum((probabilities * truth).sum(axis=1), SMALLEST_PROBABILITY)
    return {
        "log_loss": -np.log(of_truth).mean(),
        "error": 1 - truth[np.arange(len(test)), probabilities.argmax(axis=1)].mean(),
        "auc_gap": 1 - roc_auc_score(truth[:, present], probabilities[:, present]),
    }


def _cpu_seconds() -> float:
    """This process's processor time, with that of the children that it has waited for."""
    return sum(os.times()[:4])


def measure(contender: str, training: pd.DataFrame, test: pd.DataFrame) -> dict[str, float]:
    fit = CONTENDERS[contender]
    # A first fit pays for imports and compilation. Some code is compiled only for many classes.
    sample = generated.draw(WARM_UP_ROWS)[["number0", "number3", "category5", "category50", TARGET]]
    if training[TARGET].nunique() > 2:
        sample.loc[sample["number0"] > 0.5, TARGET] = "maybe"
    with tempfile.TemporaryDirectory() as folder:
        fit(sample, Path(folder))
    with tempfile.TemporaryDirectory() as folder:
        cpu, wall = _cpu_seconds(), time.perf_counter()
        fitted = fit(training, Path(folder))
        times = {"cpu_s": _cpu_seconds() - cpu, "wall_s": time.perf_counter() - wall}
        return score(fitted, test) | times | {"bytes": fitted.count_bytes()}


if __name__ == "__main__":
    contender, data, name = sys.argv[1:]
    print(json.dumps(measure(contender, *halves(Path(data), name))))
