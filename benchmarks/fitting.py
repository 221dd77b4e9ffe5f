"""Training on a frame: the engine as a job runs it, and scikit-learn's usual encoding for peers."""

import time
from collections.abc import Callable
from typing import Any

import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.columns.inference.memory import as_source
from annealed_engine.columns.table import TableSource
from annealed_engine.metrics.evaluation import evaluate
from annealed_engine.settings import TrainingSettings
from annealed_engine.training import Outcome, Study, train
from benchmarks.data import TARGET
from benchmarks.report import require_skill


def cpu_seconds(work: Callable[[], Any]) -> tuple[float, Any]:
    """The processor time that `work` takes, and its result."""
    started = time.process_time()
    result = work()
    return time.process_time() - started, result


def source_of(frame: pd.DataFrame) -> TableSource:
    return as_source({name: column.to_numpy() for name, column in frame.items()})


def fit(frame: pd.DataFrame, **settings: Any) -> Outcome:
    return train(Study(source_of(frame), TrainingSettings(target=TARGET, **settings)))


def our_error_pct(classifier: Classifier, test: pd.DataFrame) -> float:
    return 100 * evaluate(classifier, source_of(test))[0]["error"]


def peer_error_pct(peer: str, predicted: Any, labels: Any) -> float:
    """A peer's test error, which must be better than that of always naming the commonest class."""
    labels = pd.Series(labels)
    accuracy = (labels == predicted).mean()
    require_skill(peer, accuracy, labels.value_counts(normalize=True).max())
    return 100 * (1 - accuracy)


def encoded(model: Any) -> Pipeline:
    """`model` behind standardised numbers and one-hot categories."""
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    categories = OneHotEncoder(handle_unknown="ignore")
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        (categories, make_column_selector(dtype_exclude="number")),
    )
    return make_pipeline(columns, model)
