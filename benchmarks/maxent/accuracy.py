"""Test error and whole-job time of maximum entropy, with default settings, beside its peers.

python -m benchmarks.maxent.accuracy --data DIR
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.columns.inference.memory import as_source
from annealed_engine.columns.table import TableSource
from annealed_engine.export import native
from annealed_engine.metrics.evaluation import evaluate
from annealed_engine.settings import TrainingSettings
from annealed_engine.training import Study, train
from benchmarks.data import TARGET, read_frame, read_source
from benchmarks.report import table

RARE_SHARE = 0.01
RARE_DRAWS = 5


def ngram_vectoriser() -> Any:
    return make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True),
    )


def ngram_svm(training: pd.DataFrame, test: pd.DataFrame) -> Any:
    model = make_pipeline(ngram_vectoriser(), LinearSVC())
    return model.fit(training["text"].fillna(""), training[TARGET]).predict(test["text"].fillna(""))


def one_hot_logistic(training: pd.DataFrame, test: pd.DataFrame) -> Any:
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression(max_iter=500))
    model.fit(training.drop(columns=TARGET), training[TARGET])
    return model.predict(test.drop(columns=TARGET))


def lightgbm(training: pd.DataFrame, test: pd.DataFrame, method: str = "predict") -> Any:
    def features(frame: pd.DataFrame) -> pd.DataFrame:
        frame = frame.drop(columns=TARGET)
        return frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))

    model = LGBMClassifier(n_jobs=1, verbose=-1).fit(features(training), training[TARGET])
    return getattr(model, method)(features(test))


Peer = Callable[[pd.DataFrame, pd.DataFrame], Any]
CASES: dict[str, tuple[str, dict[str, Any], str, Peer]] = {
    "adult": ("adult", {}, "LightGBM", lightgbm),
    "adult-60": ("adult", {"induce": {"max_features": 60}}, "LightGBM", lightgbm),
    "adult-rules": ("adult", {"induce": {}}, "LightGBM", lightgbm),
    "ppattach": ("ppattach", {"induce": {}, "use_columns": True}, "logistic", one_hot_logistic),
    "sms-spam": ("sms-spam", {}, "n-gram SVM", ngram_svm),
    "banking77": ("banking77", {}, "n-gram SVM", ngram_svm),
    "20newsgroups": ("20newsgroups", {}, "n-gram SVM", ngram_svm),
}


def fit(source: TableSource, options: dict[str, Any]) -> Classifier:
    settings = {"target": TARGET, "algorithm": {"kind": "maxent", **options}}
    return train(Study(source, TrainingSettings.model_validate(settings))).classifier


def compare(folder: Path, case: str, with_peer: bool) -> list[object]:
    name, options, peer_name, peer = CASES[case]
    source = read_source(folder, name, "train")
    started = time.process_time()
    classifier = fit(source, options)
    seconds = time.process_time() - started
    metrics, _ = evaluate(classifier, read_source(folder, name, "test"))
    row: list[object] = [
        name,
        f"`{options}`" if options else "",
        f"{100 * metrics['error']:.2f}",
        f"{seconds:.1f}",
        f"{classifier.size['units']:,}",
        f"{len(native.dump(classifier)) / 1e3:,.0f}",
    ]
    if not with_peer:
        return [*row, "", "", ""]
    training, test = read_frame(folder, name, "train"), read_frame(folder, name, "test")
    started = time.process_time()
    error = np.mean(peer(training, test) != test[TARGET])
    return [*row, peer_name, f"{100 * error:.2f}", f"{time.process_time() - started:.1f}"]


def compare_on_rare_class(folder: Path) -> list[list[object]]:
    """Average precision on adult, with positives dropped at random from both halves."""
    scores = []
    for seed in range(RARE_DRAWS):
        training, test = (_thin(read_frame(folder, "adult", s), seed) for s in ("train", "test"))
        classifier = fit(_as_source(training), {"induce": {}})
        own = evaluate(classifier, _as_source(test))[0]["average_precision"]
        chances = lightgbm(training, test, "predict_proba")[:, 1]
        scores.append((own, average_precision_score(test[TARGET] == test[TARGET].max(), chances)))
    rows = [*enumerate(scores), ("mean", np.mean(scores, axis=0))]
    return [[draw, *(f"{score:.3f}" for score in pair)] for draw, pair in rows]


def _thin(frame: pd.DataFrame, seed: int) -> pd.DataFrame:
    is_rare = frame[TARGET] == frame[TARGET].max()
    count = round((~is_rare).sum() * RARE_SHARE / (1 - RARE_SHARE))
    return pd.concat(
        [frame[~is_rare], frame[is_rare].sample(count, random_state=seed)]
    ).sort_index()


def _as_source(frame: pd.DataFrame) -> TableSource:
    return as_source({name: frame[name].fillna("").astype(str).tolist() for name in frame})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--cases", nargs="+", choices=[*CASES, "rare"], default=[*CASES, "rare"])
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()
    headers = ["set", "options", "error, %", "job, s", "units", "kB", "peer", "error, %", "fit, s"]
    with threadpool_limits(1):
        cases = [case for case in arguments.cases if case in CASES]
        print(table(headers, [compare(arguments.data, c, not arguments.no_peers) for c in cases]))
        if "rare" in arguments.cases:
            headers = ["adult with 1% positives, draw", "induced rules", "LightGBM"]
            print(table(headers, compare_on_rare_class(arguments.data)))


if __name__ == "__main__":
    main()
