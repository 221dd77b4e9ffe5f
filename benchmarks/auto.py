"""`auto` beside a grid search over the SVM and beside FLAML, on one thread; and on rare classes.

python -m benchmarks.auto --data DIR [--only tables|limited|rare]
"""

import argparse
import pickle
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from annealed_engine.columns.inference.memory import as_source
from annealed_engine.export import native
from annealed_engine.metrics.evaluation import evaluate
from annealed_engine.settings import TrainingSettings
from annealed_engine.training import Study, train
from benchmarks.business.boosters import Booster
from benchmarks.data import TARGET, read_frame
from benchmarks.report import table

SETS = "ripley pima vowel finnish-phonemes satimage letter shuttle titanic adult".split()  # noqa: SIM905
MOST_SVM_ROWS = 20_000
MISSED_POSITIVE_COST = 50
CHANCE_PRECISION = 0.01


class Run(NamedTuple):
    error: float
    size: int
    seconds: float

    def __str__(self) -> str:
        return f"{100 * self.error:.2f} / {self.size / 1000:,.0f} / {self.seconds:.1f}"


def run_annealed(
    training: pd.DataFrame, test: pd.DataFrame, **settings: Any
) -> tuple[Run, str, dict[str, Any]]:
    def source(frame: pd.DataFrame) -> Any:
        return as_source({name: column.to_numpy() for name, column in frame.items()})

    began = time.perf_counter()
    asked = TrainingSettings(target=TARGET, labels={"case": "keep"}, **settings)
    outcome = train(Study(source(training), asked))
    seconds = time.perf_counter() - began
    model = outcome.classifier
    metrics = evaluate(model, source(test))[0] | {"validation": outcome.metrics["validation"]}
    run = Run(metrics["error"], len(native.dump(model)), seconds)
    return run, model.kind, metrics


def encoded(model: Any) -> Any:
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    categories = OneHotEncoder(handle_unknown="ignore")
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        (categories, make_column_selector(dtype_exclude="number")),
    )
    return make_pipeline(columns, model)


def run_peer(fit: Callable[..., Any], training: pd.DataFrame, test: pd.DataFrame) -> Run:
    began = time.perf_counter()
    model, saved = fit(training.drop(columns=TARGET), training[TARGET])
    seconds = time.perf_counter() - began
    error = np.mean(model.predict(test.drop(columns=TARGET)) != test[TARGET])
    return Run(float(error), len(pickle.dumps(saved)), seconds)


def fit_svm(features: pd.DataFrame, labels: pd.Series) -> tuple[Any, Any]:
    grid = GridSearchCV(encoded(SVC()), {"svc__C": [1, 10, 100]}, cv=3).fit(features, labels)
    return grid, grid.best_estimator_


def flaml_within(seconds: float) -> Callable[..., Any]:
    from flaml import AutoML

    def fit(features: pd.DataFrame, labels: pd.Series) -> tuple[Any, Any]:
        automl = AutoML(time_budget=seconds, metric="accuracy", n_jobs=1, verbose=0, seed=0)
        automl.fit(features, labels.astype(object), task="classification")
        return automl, automl.model

    return fit


def halves(folder: Path, name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    return read_frame(folder, name, "train"), read_frame(folder, name, "test")


def mean_error(runs: list[Run]) -> str:
    return f"{100 * np.mean([run.error for run in runs]):.2f}"


def tables(arguments: argparse.Namespace) -> str:
    rows, ours = [], []
    for name in arguments.sets:
        training, test = halves(arguments.data, name)
        algorithm = {"kind": "auto", "max_bytes": arguments.max_bytes}
        run, model, metrics = run_annealed(training, test, algorithm=algorithm)
        svm = run_peer(fit_svm, training, test) if len(training) <= MOST_SVM_ROWS else "not run"
        validation = f"{100 * metrics['validation']['error']:.2f}"
        rows.append([name, run, model, validation, f"{metrics['calibration_error']:.3f}", svm])
        ours.append(run)
    headers = ["set", "auto", "model", "validation error", "calibration error", "tuned SVM"]
    return table(headers, [*rows, ["mean error", mean_error(ours), "", "", "", ""]])


def limited(arguments: argparse.Namespace) -> str:
    ours, theirs = [], []
    for name in arguments.sets:
        training, test = halves(arguments.data, name)
        ours.append(run_annealed(training, test, time_limit_s=arguments.time_limit)[0])
        theirs.append(run_peer(flaml_within(arguments.time_limit), training, test))
    rows = zip(arguments.sets, ours, theirs, strict=True)
    headers = ["set", *(f"{who}, {arguments.time_limit:g} s limit" for who in ("auto", "FLAML"))]
    return table(headers, [*rows, ["mean error", mean_error(ours), mean_error(theirs)]])


def rare(arguments: argparse.Namespace) -> str:
    """Adult with 1% positives. Test positives are down-weighted, not dropped, to cut the noise."""
    full, test = halves(arguments.data, "adult")
    positive, negative = ">50K", "<=50K"
    truth = (test[TARGET] == positive).to_numpy()
    weights = np.where(truth, (~truth).sum() / 99 / truth.sum(), 1)
    costs = {positive: {negative: MISSED_POSITIVE_COST}}

    def precision(probabilities: np.ndarray) -> float:
        return average_precision_score(truth, probabilities[:, 1], sample_weight=weights)

    def cost(flagged: np.ndarray) -> float:
        return np.average(
            np.where(truth, MISSED_POSITIVE_COST * ~flagged, flagged), weights=weights
        )

    def ours(training: pd.DataFrame, **settings: Any) -> Any:
        source = as_source({name: column.to_numpy() for name, column in training.items()})
        model = train(Study(source, TrainingSettings(target=TARGET, **settings))).classifier
        return model.predict(model.schema.parse_rows(test.to_dict("records")))

    def peer(model: Any, training: pd.DataFrame) -> np.ndarray:
        fitted = encoded(model).fit(training.drop(columns=TARGET), training[TARGET])
        return fitted.predict_proba(test.drop(columns=TARGET))

    def booster(library: str, training: pd.DataFrame) -> np.ndarray:
        fitted = Booster(library, training.drop(columns=TARGET), training[TARGET])
        return fitted.probabilities(test)

    test = test.astype(object).where(test.notna(), None).infer_objects()
    rows = []
    for seed in range(arguments.draws):
        negatives = full[full[TARGET] == negative]
        positives = full[full[TARGET] == positive].sample(len(negatives) // 99, random_state=seed)
        training = pd.concat([negatives, positives]).sort_index()
        logistic = peer(LogisticRegression(max_iter=1000), training)
        rows.append(
            [
                precision(ours(training).probabilities),
                precision(booster("catboost", training)),
                precision(booster("lightgbm", training)),
                cost(ours(training, costs=costs).decisions == 1),
                cost(logistic[:, 1] > 1 / (1 + MISSED_POSITIVE_COST)),
            ]
        )
    if np.min(rows, axis=0)[1:3].min() < 2 * CHANCE_PRECISION:
        raise RuntimeError(f"a peer is at chance: {rows}")
    headers = ["draw", "average precision: auto", "CatBoost", "LightGBM"]
    headers += ["mean cost: auto", "logistic"]
    named = [*enumerate(rows, start=1), ("mean", np.mean(rows, axis=0))]
    return table(headers, [[name, *(f"{each:.3f}" for each in row)] for name, row in named])


def main() -> None:
    parts = {"tables": tables, "limited": limited, "rare": rare}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--time-limit", type=float, default=10)
    parser.add_argument("--max-bytes", type=int, help="for tables")
    parser.add_argument("--draws", type=int, default=3)
    arguments = parser.parse_args()
    print("Cells are test error in percent / kB / seconds.\n")
    with threadpool_limits(1):
        for name in [arguments.only] if arguments.only else parts:
            print(parts[name](arguments), flush=True)


if __name__ == "__main__":
    main()
