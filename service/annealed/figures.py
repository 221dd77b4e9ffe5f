"""Metrics in words, for the command line and the report alike."""

from collections.abc import Mapping, Sequence
from typing import Any

_TITLES = {"auc": "AUC", "macro_f1": "Macro F1", "f1": "F1", "brier_score": "Brier score"}
_DECIMALS = {"log_loss", "brier_score", "auc", "average_precision"}
_COSTS = {"mean_cost", "weighted_cost"}


def metric_title(metric: str) -> str:
    return _TITLES.get(metric, metric.replace("_", " ").capitalize())


def metric_text(value: float | None, metric: str = "share") -> str:
    """A metric's value as it is usually written. Most are shares, in percent."""
    if value is None:
        return "-"
    if metric in _COSTS:
        return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"
    if metric == "lift":
        return f"{value:.1f}×"
    return f"{value:.3f}" if metric in _DECIMALS else f"{value:.1%}"


def interval_text(interval: Sequence[float] | None, metric: str = "share") -> str:
    return " to ".join(metric_text(end, metric) for end in interval or ())


def guess_text(headline: Mapping[str, Any]) -> str:
    """How a headline's baseline is reached."""
    if headline["guess"] is not None:
        return f"by always answering {headline['guess']}"
    if headline["metric"] == "log_loss":
        return "by giving every row the shares of the classes"
    return "by guessing at random"
