"""Each kind's fit, beside what a scikit-learn user would fit in its place, encoding included."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.extmath import row_norms
from threadpoolctl import threadpool_limits

from annealed_engine import Model
from benchmarks.data import TARGET
from benchmarks.features.inputs import Input
from benchmarks.features.timing import measure
from benchmarks.features.training import TREES, UNITS, train_in_engine
from benchmarks.fitting import peer_error_pct
from benchmarks.report import Row

_MANY_ROWS, _COLUMNS_PER_TREE = 10_000, 300


def _logistic(matrix: Any) -> Any:
    return LogisticRegression(max_iter=300)


def _lightgbm(matrix: Any) -> Any:
    """On a wide table, each tree sees a sample of the columns, or a fit would take minutes."""
    share = min(1, max(_COLUMNS_PER_TREE / matrix.shape[1], 0.1))
    return LGBMClassifier(
        n_estimators=TREES, colsample_bytree=share, max_bin=63, min_child_weight=1, verbose=-1
    )


def _nystroem(matrix: Any) -> Any:
    """The kernel's width follows the rows' length. The default suits only standardised columns."""
    gamma = 1 / row_norms(matrix, squared=True).mean()
    # The default of 100 is too few for texts, and more would be slow on a large table.
    landmarks = 100 if matrix.shape[0] >= _MANY_ROWS else 300
    kernel = Nystroem(gamma=gamma, n_components=landmarks, random_state=0)
    return make_pipeline(kernel, LogisticRegression(C=10, max_iter=300))


def _mlp(matrix: Any) -> Any:
    """Stopping early, a small table would be given up after a few dozen steps."""
    is_large = matrix.shape[0] >= _MANY_ROWS
    alpha = 1e-4 if is_large else 0.1
    return MLPClassifier((UNITS,), alpha=alpha, early_stopping=is_large, tol=1e-3, random_state=0)


PEERS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "maxent": ("LogisticRegression", _logistic),
    "trees": ("LightGBM", _lightgbm),
    "rbf": ("Nystroem", _nystroem),
    "mlp": ("MLPClassifier", _mlp),
}


def compare(input: Input) -> Iterator[Row]:
    truth = input.test[TARGET]
    assert input.source.row_count, "profiled before the clock starts"
    for kind, (peer, make) in PEERS.items():
        seconds, outcome = measure(partial(train_in_engine, input, kind))
        peer_seconds, fitted = measure(partial(_fit, make, input))
        labels = Model(outcome.classifier).predict(input.test).labels
        yield {
            "kind": kind,
            "input": input.name,
            "seconds": seconds,
            "error_pct": 100 * (truth != labels).mean(),
            "peer": peer,
            "peer_seconds": peer_seconds,
            "peer_error_pct": peer_error_pct(peer, fitted.predict(input.test), truth),
        }


def _fit(make: Callable[[Any], Any], input: Input) -> Pipeline:
    rows = input.features
    words = [name for name in rows.select_dtypes(exclude=np.number) if name != "text"]
    encoder = make_column_transformer(
        (StandardScaler(), list(rows.select_dtypes(np.number))),
        (OneHotEncoder(handle_unknown="infrequent_if_exist", min_frequency=20), words),
        *([(TfidfVectorizer(sublinear_tf=True, min_df=5), "text")] if "text" in rows else []),
    )
    # BLAS's threads fight OpenMP's, which makes scikit-learn several times slower on two cores.
    with threadpool_limits(1, "blas"):
        matrix = encoder.fit_transform(rows)
        model = make(matrix).fit(matrix, input.train[TARGET].to_numpy(object))
    return make_pipeline(encoder, model)
