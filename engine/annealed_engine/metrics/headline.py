"""The headline: the metric that a model was optimised for, beside the best that a guess can do.

A guess knows the shares of the classes in the rows that are measured, and nothing of any row.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from scipy.special import entr

from annealed_engine.classifier.costs import balancing_weights, class_weights, cost_matrix
from annealed_engine.columns.names import quote
from annealed_engine.errors import Notice
from annealed_engine.learners.classes import unit_costs
from annealed_engine.metrics.confusion import Confusion
from annealed_engine.metrics.intervals import (
    Z_95,
    Interval,
    bounded,
    effective_rows,
    mean_and_variance,
    skewed,
)
from annealed_engine.metrics.probabilities import ProbabilityMetrics
from annealed_engine.numerics.arrays import Doubles, Floats
from annealed_engine.settings import ClassWeights, Costs, CriterionName

HeadlineMetric: TypeAlias = Literal[
    "error",
    "mean_cost",
    "weighted_cost",
    "log_loss",
    "balanced_accuracy",
    "macro_f1",
    "auc",
    "average_precision",
]
GUESSING = "no_better_than_guessing"
_COSTS = ("error", "mean_cost", "weighted_cost")
_LOSSES = (*_COSTS, "log_loss")
_FEWEST_ROWS = 30
"""On fewer rows, even a good model is seldom clearly better than a guess."""


@dataclass(frozen=True, eq=False)
class HeadlineSpec:
    """The metric of a headline and, for a cost, what each error costs."""

    metric: HeadlineMetric = "error"
    costs: Floats | None = None
    """(true, predicted), with any class weights that were given as numbers."""
    is_balanced: bool = False
    """Whether every class of the measured rows is to weigh the same."""

    @classmethod
    def of(
        cls,
        criterion: CriterionName,
        classes: Sequence[str],
        costs: Costs | None = None,
        class_weight: Literal["balanced"] | ClassWeights | None = None,
    ) -> "HeadlineSpec":
        if criterion != "cost":
            return cls(criterion)
        matrix = cost_matrix(costs, classes)
        if class_weight == "balanced":
            return cls("balanced_accuracy" if matrix is None else "weighted_cost", matrix, True)
        if (weights := class_weights(class_weight, classes, np.zeros(0, np.intp), None)) is None:
            return cls("error" if matrix is None else "mean_cost", matrix)
        return cls("weighted_cost", weights[:, None] * _or_unit(matrix, len(classes)))

    @property
    def by_decisions(self) -> bool:
        """Whether the metric is one of the labels given, and not of the probabilities."""
        return self.metric in (*_COSTS, "balanced_accuracy", "macro_f1")

    def costs_given(self, support: Doubles, class_count: int) -> Doubles:
        """The cost matrix for rows of this `support`, which may end with an unknown class."""
        costs = np.ones((len(support), class_count))
        costs[:class_count] = _or_unit(self.costs, class_count)
        if self.is_balanced:
            count = len(support)
            costs *= balancing_weights(np.arange(count), support.astype("f4"), count)[:, None]
        return costs


def measure_headline(
    spec: HeadlineSpec,
    classes: Sequence[str],
    confusion: Confusion,
    answered_mass: Doubles,
    scored: ProbabilityMetrics,
) -> dict[str, Any] | None:
    """The headline of some rows, unless they leave its metric undefined."""
    metric = spec.metric
    by_decisions = spec.by_decisions
    support = confusion.support if by_decisions else scored.support
    rows = effective_rows(answered_mass if by_decisions else scored.mass)
    if not rows:
        return None
    baseline, guess = _best_guess(spec, support, len(classes), scored.positive)
    if metric in _COSTS:
        costs = spec.costs_given(support, len(classes))
        losses, mass = costs[confusion.true, confusion.predicted], confusion.mass
        value, variance = mean_and_variance(losses, mass, rows)
        most = float(costs[support > 0].max()) or 1.0
        interval = [most * end for end in bounded(value / most, variance / most**2, rows) or ()]
        is_clear = _is_clear_gain(costs[confusion.true, guess] - losses, mass, rows)
    elif metric == "log_loss":
        losses, mass = scored.log_losses, scored.mass
        value, variance = mean_and_variance(losses, mass, rows)
        interval = skewed(value, variance) or []
        guessed = -np.log(support[scored.labels] / support.sum())
        is_clear = _is_clear_gain(guessed - losses, mass, rows)
    else:
        found = getattr(confusion, metric) if by_decisions else scored.over_classes(metric)
        if found is None:
            return None
        value = found
        interval = (confusion if by_decisions else scored).interval(metric, rows) or []
        is_clear = interval[0] > baseline
    headline = _headline(metric, value, interval or None, baseline, guess, classes, support)
    if headline["beats_baseline"] is None and _is_mixed(support) and rows >= _FEWEST_ROWS:
        headline["beats_baseline"] = bool(is_clear)
    return headline


def recover_headline(
    spec: HeadlineSpec, classes: Sequence[str], metrics: dict[str, Any]
) -> dict[str, Any] | None:
    """The headline of metrics that were stored without one. Only `error` has an interval."""
    support = np.array([each["support"] for each in metrics["per_class"]], np.float64)
    metric, matrix = spec.metric, metrics["confusion_matrix"]
    value = metrics.get(metric)
    if metric == "weighted_cost" and matrix["complete"] and support.any():
        counts = np.array(matrix["counts"])[:, : len(classes)]
        value = float((spec.costs_given(support, len(classes)) * counts).sum() / counts.sum())
    if value is None or not support.any():
        return None
    named = metrics.get("positive_class")
    positive = classes.index(named) if named in classes else None
    baseline, guess = _best_guess(spec, support, len(classes), positive)
    interval = metrics.get(f"{metric}_interval")
    return _headline(metric, value, interval, baseline, guess, classes, support)


def warn_if_guessing(metrics: dict[str, Any], rows: str) -> list[Notice]:
    """A warning if the model does not beat a guess on these `rows`, such as `held-out rows`."""
    headline = metrics["headline"]
    if headline is None or headline["beats_baseline"] is not False:
        return []
    value, baseline, guess = headline["value"], headline["baseline"], headline["guess"]
    is_better = _is_better(headline["metric"], value, baseline)
    detail = (
        f"On {metrics['rows']:,} {rows} the model is {'not clearly' if is_better else 'no'} "
        f"better than a guess: its {headline['metric']} is {value:.4g}, against {baseline:.4g} "
        + ("for a guess." if guess is None else f"for always answering {quote(guess)}.")
    )
    if (metrics["auc_interval"] or [0])[0] > 0.5:
        detail += (
            f" It does rank the rows, with an auc of {metrics['auc']:.2f}, so it may still tell "
            "which to look at first."
        )
    return [Notice(GUESSING, detail)]


def _best_guess(
    spec: HeadlineSpec, support: Doubles, class_count: int, positive: int | None
) -> tuple[float, int | None]:
    """What the best guess scores, and its class if it always gives the same one."""
    shares = support / support.sum()
    if spec.metric in _COSTS:
        means = shares @ spec.costs_given(support, class_count)
        return float(means.min()), int(means.argmin())
    if spec.metric == "log_loss":
        return float(entr(shares).sum()), None
    if spec.metric == "auc":
        return 0.5, None
    if spec.metric == "average_precision" and positive is not None:
        return float(shares[positive]), None
    # Drawing each class by its share scores that share in recall, precision and F1 alike.
    return 1 / int(np.count_nonzero(support)), None


def _headline(
    metric: HeadlineMetric,
    value: float,
    interval: Interval,
    baseline: float,
    guess: int | None,
    classes: Sequence[str],
    support: Doubles,
) -> dict[str, Any]:
    is_beaten = _is_mixed(support) and not _is_better(metric, value, baseline)
    return {
        "metric": metric,
        "value": value,
        "interval": interval,
        "baseline": baseline,
        "guess": None if guess is None else classes[guess],
        "higher_is_better": metric not in _LOSSES,
        "beats_baseline": False if is_beaten else None,
    }


def _is_mixed(support: Doubles) -> bool:
    """Whether several classes have rows. With one, a guess is perfect and tells nothing."""
    return bool(np.count_nonzero(support) > 1)


def _is_better(metric: HeadlineMetric, value: float, baseline: float) -> bool:
    gain = baseline - value if metric in _LOSSES else value - baseline
    return gain > 1e-9 * baseline


def _is_clear_gain(gains: Doubles, mass: Doubles, rows: float) -> bool:
    """Whether the gain is beyond chance, row by row: model and guess fail on the same rows."""
    mean, variance = mean_and_variance(gains, mass, rows)
    return bool(mean > Z_95 * variance**0.5)


def _or_unit(costs: Floats | None, class_count: int) -> Floats:
    return unit_costs(class_count) if costs is None else costs
