"""What every estimator shares: fitting by the service's training, and using the fitted model."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Integral
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from annealed_engine.classifier.fitted import Prediction
from annealed_engine.classifier.predictions import LabelledPredictions
from annealed_engine.columns.cells import cell_text
from annealed_engine.columns.frames import (
    frame_names,
    is_categorical,
    is_frame,
    named_table,
    with_named_index,
)
from annealed_engine.columns.inference.memory import as_source
from annealed_engine.columns.reading import ColumnType
from annealed_engine.columns.table import Table, TableSource
from annealed_engine.columns.values import Values
from annealed_engine.errors import InvalidSettings
from annealed_engine.estimators.inputs import (
    as_text_column,
    checked_array,
    checked_labels,
    checked_weights,
    class_positions,
    sorted_classes,
    unused_name,
)
from annealed_engine.explanations import column_effects, explain, find_reasons
from annealed_engine.learners.base import Context
from annealed_engine.metrics.drift import find_drift
from annealed_engine.model import Model
from annealed_engine.numerics.arrays import Floats, Indices
from annealed_engine.numerics.blocks import block_threads
from annealed_engine.selection.encoders import AvailableEncoders
from annealed_engine.sentences.reading import read_encoder
from annealed_engine.settings import TrainingSettings
from annealed_engine.training import Study, train

TEXT_COLUMN = "text"


class ModelWarning(UserWarning):
    """What a job would list under `warnings`."""


# As a dataclass each gets an `__init__` that names every parameter, as scikit-learn requires.
@dataclass(eq=False, repr=False, kw_only=True)
class Estimator(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A training job's settings as parameters. A subclass adds its kind's options."""

    _kind: ClassVar[str]

    features: Mapping[str, Any] | None = None
    validation: str | Mapping[str, Any] = "auto"
    costs: Mapping[Any, Mapping[Any, float]] | None = None
    class_weight: str | Mapping[Any, float] | None = None
    weight_column: str | None = None
    optimize: str | None = None
    positive_class: Any = None
    segment_by: Sequence[str] = ()
    decision: Mapping[str, Any] | None = None
    time_limit_s: float | None = None
    random_state: int | np.random.RandomState | None = 0
    threads: int = 1

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Train. The arguments that end in `_val` are a second dataset to validate on."""
        if not isinstance(self.threads, Integral) or self.threads < 1:
            raise InvalidSettings("invalid_settings", "threads must be a whole number above 0.")
        table = self._table(X, y=y, reset=True)
        target = unused_name(str(getattr(y, "name", None) or "target"), table.cells)
        weight_column = self.weight_column
        is_weighted = sample_weight is not None or sample_weight_val is not None
        if is_weighted:
            if weight_column is not None:
                detail = "Give sample_weight or weight_column, not both."
                raise InvalidSettings("invalid_settings", detail)
            weight_column = unused_name("sample_weight", [*table.cells, target])

        def source(rows: Table, labels: NDArray[Any], weights: Any) -> TableSource:
            added = {target: labels}
            if is_weighted and weight_column is not None:
                added[weight_column] = checked_weights(weights, len(rows))
            return as_source({**rows.cells, **added}, rows.sparse, types=self._types(rows))

        y = checked_labels(y, table)
        settings = self._settings(target, weight_column, has_second=X_val is not None)
        second = None
        if X_val is not None or y_val is not None or sample_weight_val is not None:
            if X_val is None or y_val is None:
                raise InvalidSettings("invalid_settings", "A second dataset needs X_val and y_val.")
            held_out = self._table(X_val)
            second = source(held_out, checked_labels(y_val, held_out), sample_weight_val)
        classes = sorted_classes(y)
        positions = class_positions(classes, settings)
        settings, available = _with_encoders(settings)
        study = Study(
            source(table, y, sample_weight), settings, validation_source=second, encoders=available
        )
        # With BLAS on one thread, as on a worker, the sums come out the same to the last bit.
        with block_threads(1):
            outcome = train(study, Context(threads=self.threads))

        self.classes_: NDArray[Any] = classes
        self._positions: NDArray[Any] = positions
        self.model_: Model = Model(outcome.classifier)
        self.decision_ = self.model_.decision
        self._held_out: LabelledPredictions | None = outcome.held_out
        self.metrics_, self.trace_ = outcome.metrics, outcome.trace
        self.algorithm_ = outcome.classifier.algorithm.model_dump(exclude_none=True)
        for notice in outcome.notices:
            warnings.warn(notice.detail, ModelWarning, stacklevel=2)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """The most probable class, unless `decision`, costs, class weights or macro F1 move it.

        If `decision` may abstain, the array holds objects, with `None` where it did.
        """
        return self._labels(self._predict(X).decisions)

    def held_out(self) -> dict[str, NDArray[Any]]:
        """Columns of the held-out rows, least likely label first. `row` is a position in X."""
        check_is_fitted(self)
        if (rows := self._held_out) is None:
            raise InvalidSettings("no_held_out_rows", "No row was held out of this fit.")
        order = rows.least_likely(len(rows))
        decisions = rows.decided(self.model_.classifier.decision_rule())
        return {
            "row": rows.rows[order],
            "label": self.classes_[np.argsort(self._positions)[rows.labels[order]]],
            "predicted": self._labels(decisions[order]),
            "probability": rows.of_label[order],
        }

    def predict_proba(self, X: Any) -> Floats:
        return self._predict(X).probabilities[:, self._positions]

    def explain(self, X: Any) -> list[dict[str, Any]]:
        values = self._values(X)
        return explain(self.model_.classifier, values)

    def drift(self, X: Any) -> dict[str, Any]:
        """How the rows differ from those of training."""
        values = self._values(X)
        return find_drift(self.model_.classifier, values)

    def effects(self, X: Any) -> list[dict[str, Any]]:
        """Each column's effect across its range in these rows, which may be the training rows."""
        values = self._values(X)
        return column_effects(self.model_.classifier, values)

    def reasons(self, X: Any, count: int = 3) -> list[list[dict[str, Any]]]:
        """For each row, the columns that speak most for its label: `{column, value, effect}`."""
        values, classifier = self._values(X), self.model_.classifier
        return find_reasons(classifier, values, count, classifier.predict(values)).as_lists()

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        check_is_fitted(self)
        names, shares = (
            self.model_.features if self._sparse else self._names,
            self.model_.importance,
        )
        return np.array([shares.get(name, 0.0) for name in names])

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _labels(self, decisions: Indices) -> NDArray[Any]:
        labels = self.classes_[np.argsort(self._positions)]
        if self.model_.classifier.decision_rule().may_abstain:
            labels = np.array([*labels, None], object)
        return np.asarray(labels[decisions])

    def _predict(self, X: Any) -> Prediction:
        values = self._values(X)
        prediction = self.model_.classifier.predict(values)
        for notice in prediction.notices:
            warnings.warn(notice.detail, ModelWarning, stacklevel=3)
        return prediction

    def _values(self, X: Any) -> Values:
        check_is_fitted(self)
        return self.model_.classifier.schema.parse(self._table(X))

    def _table(self, X: Any, *, y: Any = "no_validation", reset: bool = False) -> Table:
        """The rows in the form, sparse or named, that the first of them had."""
        texts = as_text_column(X)
        if texts is not None:
            X = texts
        elif not is_frame(X):
            X = checked_array(X, self)
        elif not reset and frame_names(X) != self._names:
            indexed = with_named_index(X)
            X = indexed[self._names] if indexed is not X and {*self._names} <= {*indexed} else X
        validate_data(self, X, y, reset=reset, skip_check_array=True)
        if reset:
            self._sparse, self._is_text = issparse(X), texts is not None
            numbered = (f"column{n + 1}" for n in range(0 if self._sparse else X.shape[1]))
            unnamed = [TEXT_COLUMN] if self._is_text else numbered
            self._names: list[str] = list(getattr(self, "feature_names_in_", unnamed))
        if self._sparse:
            return Table({}, csr_array(check_array(X, accept_sparse=True, ensure_all_finite=False)))
        return named_table(X, self._names)

    def _types(self, table: Table) -> dict[str, ColumnType]:
        """The types that the form of `X` settles, whatever its cells look like."""
        if self._is_text:
            return {TEXT_COLUMN: "text"}
        return {name: "categorical" for name, cells in table.cells.items() if is_categorical(cells)}

    def _settings(
        self, target: str, weight_column: str | None, *, has_second: bool
    ) -> TrainingSettings:
        shared = {field.name for field in fields(Estimator)}
        options = {
            name: value
            for name, value in self.get_params().items()
            if name not in shared and value is not None
        }
        asked = self.validation
        validation = {**asked} if isinstance(asked, Mapping) else {"method": asked}
        if "dataset_id" in validation or (validation.get("method") == "dataset" and not has_second):
            raise InvalidSettings(
                "invalid_settings", "To validate on a second dataset, give fit X_val and y_val."
            )
        seed, features = self.random_state, dict(self.features or {})
        if not isinstance(seed, Integral):
            seed = int(check_random_state(seed).randint(2**31))
        if isinstance(paths := features.get("encoders"), Mapping):
            features["encoders"] = {column: path and str(path) for column, path in paths.items()}
        return TrainingSettings.model_validate(
            {
                "target": target,
                "algorithm": {"kind": self._kind, **options},
                "features": features,
                # Every value of y is a class, as scikit-learn expects.
                "labels": {"case": "keep", "missing": []},
                "validation": validation | ({"dataset_id": "X_val"} if has_second else {}),
                "costs": _by_label(self.costs),
                "class_weight": _by_label(self.class_weight),
                "weight_column": weight_column,
                "optimize": self.optimize,
                "positive_class": np.asarray(self.positive_class).item(),
                "segment_by": self.segment_by,
                "decision": _by_label(self.decision),
                "time_limit_s": self.time_limit_s,
                "seed": seed,
            }
        )


def _with_encoders(settings: TrainingSettings) -> tuple[TrainingSettings, AvailableEncoders]:
    """Here `features.encoders` holds paths. The model keeps names in their place."""
    asked, encoders = settings.features.encoders or {}, {}
    names: dict[str | None, str] = {}
    for path in dict.fromkeys(filter(None, asked.values())):
        if not (found := Path(path).expanduser()).exists():
            raise InvalidSettings(
                "unknown_encoder",
                f"features.encoders needs the path of an encoder, and there is no {path!r}. "
                "`annealed encoders fetch` saves one from Hugging Face.",
            )
        stem = (
            "-".join(re.findall("[A-Za-z0-9]+", found.name.removesuffix(".zip")))[:90] or "encoder"
        )
        name = names[path] = f"{stem}-{len(names) + 1}" if stem in encoders else stem
        encoders[name], notices = read_encoder(found, name)
        for notice in notices:
            warnings.warn(notice.detail, ModelWarning, stacklevel=3)
    if not names:
        return settings, AvailableEncoders()
    named = {column: names.get(path) for column, path in asked.items()}
    features = settings.features.model_copy(update={"encoders": named})
    return settings.model_copy(update={"features": features}), AvailableEncoders(encoders)


def _by_label(setting: Any) -> Any:
    """A setting keyed by the values of y, keyed by their text."""
    if not isinstance(setting, Mapping):
        return setting
    return {cell_text(label): _by_label(value) for label, value in setting.items()}
