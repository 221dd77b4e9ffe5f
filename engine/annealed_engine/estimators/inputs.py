"""Checks of `X`, `y` and `sample_weight`, as scikit-learn expects them."""

from collections.abc import Collection
from math import isnan
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from annealed_engine.columns.inference.memory import as_source
from annealed_engine.columns.labels import read_labels
from annealed_engine.columns.names import listing
from annealed_engine.columns.table import Table
from annealed_engine.errors import InvalidData
from annealed_engine.settings import TrainingSettings


def as_text_column(X: Any) -> NDArray[Any] | None:
    """A flat sequence of texts and gaps as a matrix of one column, and anything else as `None`."""
    is_flat = isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1
    if not is_flat or issparse(X) or not len(X):
        return None
    # As objects, since an array of strings would pad every text to the longest.
    cells = np.fromiter(X, dtype=object, count=len(X))
    if hasattr(X, "isna"):
        cells[X.isna().to_numpy()] = None
    is_text = (
        c is None or isinstance(c, str) or (isinstance(c, float) and isnan(c)) for c in cells
    )
    return cells[:, None] if all(is_text) else None


def checked_array(X: Any, estimator: BaseEstimator) -> Any:
    """Numbers, sparse or not; or, if there is a word among them, cells for the engine to read."""
    X = check_array(
        X, accept_sparse="csr", dtype=None, ensure_all_finite=False, estimator=estimator
    )
    if X.dtype.kind in "UM" or (X.dtype == object and any(isinstance(c, str) for c in X.flat)):
        return X
    floats = [np.float64, np.float32]
    return check_array(X, accept_sparse="csr", dtype=floats, ensure_all_finite="allow-nan")


def checked_labels(y: Any, table: Table) -> NDArray[Any]:
    labels: NDArray[Any] = column_or_1d(check_array(y, ensure_2d=False, dtype=None), warn=True)
    check_consistent_length(range(len(table)), labels)
    # The check sorts the labels twice, which for texts takes longer than a small fit.
    if not _holds_texts(labels):
        check_classification_targets(labels)
    return labels


def sorted_classes(labels: NDArray[Any]) -> NDArray[Any]:
    return np.array(sorted(set(labels)), object) if _holds_texts(labels) else np.unique(labels)


def _holds_texts(labels: NDArray[Any]) -> bool:
    return labels.dtype == object and set(map(type, labels)) == {str}


def checked_weights(weights: Any, row_count: int) -> NDArray[np.float64]:
    """One for each row. The engine checks their range."""
    if weights is None or isinstance(weights, Real):
        weights = np.full(row_count, 1 if weights is None else weights)
    checked: NDArray[np.float64] = check_array(
        weights, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if checked.shape != (row_count,):
        detail = f"sample_weight has the shape {checked.shape}, for {row_count:,} rows."
        raise InvalidData("invalid_weight", detail)
    if not checked.any():
        raise InvalidData("invalid_weight", "Every sample_weight is zero.")
    return checked


def unused_name(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name


def class_positions(classes: NDArray[Any], settings: TrainingSettings) -> NDArray[Any]:
    """Where each class stands among the model's, which are sorted as text."""
    if len(classes) < 2:
        raise InvalidData("too_few_classes", "y holds one class, but training needs two or more.")
    source = as_source({settings.target: classes})
    positions = read_labels(source, settings.target, settings.labels).codes
    repeats = (positions[:, None] == positions).sum(axis=1) > 1
    if (unclear := repeats | (positions < 0)).any():
        raise InvalidData(
            "ambiguous_labels",
            f"In y, {listing(classes[unclear].tolist())} would be read as no label or as another "
            "class. Rename such a class, or drop its rows.",
        )
    return positions
