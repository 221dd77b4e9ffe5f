"""The scikit-learn face: the service's training, on arrays, sparse matrices and frames.

Parameters are the settings of a training job, with the algorithm's options beside them. Whatever
is left at `None` is chosen by validation.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from annealed_engine.estimators.base import Estimator, ModelWarning

__all__ = [
    "AutoClassifier",
    "CommitteeClassifier",
    "MLPClassifier",
    "MaxEntClassifier",
    "ModelWarning",
    "PrototypeClassifier",
    "RBFClassifier",
    "TreeClassifier",
]


@dataclass(eq=False, repr=False, kw_only=True)
class _Annealed(Estimator):
    regularization: float | None = None
    anneal: bool | None = None
    max_terms: int | None = None
    schedule: Mapping[str, float] | None = None
    scaling: str | None = None


@dataclass(eq=False, repr=False, kw_only=True)
class PrototypeClassifier(_Annealed):
    """Labels a row by its nearest prototype; the prototypes are placed by annealing."""

    _kind = "prototype"

    prototypes_per_class: int | None = None
    prototypes: int | None = None
    metric: str | None = None
    start: str | None = None
    growth: bool | None = None
    preset: str | None = None
    distil: bool | None = None


@dataclass(eq=False, repr=False, kw_only=True)
class RBFClassifier(_Annealed):
    """A network of radial basis functions, trained by annealing."""

    _kind = "rbf"

    units: int | None = None
    metric: str | None = None


@dataclass(eq=False, repr=False, kw_only=True)
class MLPClassifier(_Annealed):
    """A perceptron trained by annealing: of one hidden layer, or a tabular network of `layers`."""

    _kind = "mlp"

    units: int | None = None
    activation: str | None = None
    layers: int | None = None
    dropout: float | None = None
    passes: int | None = None
    interactions: bool | None = None
    ramps: bool | None = None


@dataclass(eq=False, repr=False, kw_only=True)
class MaxEntClassifier(Estimator):
    """Conditional maximum entropy over the columns, given indicators or induced rules."""

    _kind = "maxent"

    l2: float | None = None
    l1: float | None = None
    intercept: bool = True
    use_columns: bool | None = None
    indicators: Sequence[Mapping[str, Any]] | None = None
    induce: Mapping[str, int] | None = None
    scaling: str | None = None
    max_terms: int | None = None
    text: str | None = None
    tolerance: float | None = None
    max_iterations: int | None = None
    distil: bool | None = None


@dataclass(eq=False, repr=False, kw_only=True)
class TreeClassifier(Estimator):
    """Gradient-boosted oblivious trees."""

    _kind = "trees"

    trees: int | None = None
    depth: int | None = None
    learning_rate: float | None = None
    regularization: float | None = None
    interactions: bool | None = None
    max_terms: int | None = None


@dataclass(eq=False, repr=False, kw_only=True)
class CommitteeClassifier(Estimator):
    """Several models, pooled. Each of `members` is like a job's `algorithm`."""

    _kind = "committee"

    members: Sequence[Mapping[str, Any]] | None = None


@dataclass(eq=False, repr=False, kw_only=True)
class AutoClassifier(Estimator):
    """Searches over every kind of model, and keeps the best one or a committee of several."""

    _kind = "auto"

    kinds: Sequence[str] | None = None
    max_bytes: int | None = None
    export: str | None = None
