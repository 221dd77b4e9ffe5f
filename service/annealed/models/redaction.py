"""A model's description for a key that may learn nothing of any one training row."""

from annealed.models.schemas import Json
from annealed.models.tables import LISTED_METRICS

_QUOTING_NO_CELL = {
    "class_never_predicted",
    "goal_out_of_reach",
    "iteration_limit",
    "no_better_than_guessing",
    "not_measured",
    "not_refitted",
    "optimistic_validation",
    "possible_leak",
    "rare_classes",
    "settings_left_out",
    "time_limit",
    "too_small_to_validate",
}
"""Any other warning, one of a later release included, is taken to quote cells."""
_WITHHELD = "A key with the role train can read the details."


def redact(model: Json) -> Json:
    """The fields of a `ListedModel` or a `Model`."""
    settings = model["settings"]
    is_weighted = settings["weight_column"] is not None
    return model | {
        "metrics": {
            split: metrics and _without_single_rows(metrics, is_weighted)
            for split, metrics in model["metrics"].items()
        },
        "warnings": [
            each if each["code"] in _QUOTING_NO_CELL else each | {"detail": _WITHHELD}
            for each in model["warnings"]
        ],
        "settings": settings | {"algorithm": _without_indicators(settings["algorithm"])},
        "algorithm": _without_indicators(model["algorithm"]),
    }


def _without_single_rows(metrics: Json, is_weighted: bool) -> Json:
    if is_weighted:
        # A cell of the confusion matrix that holds one row would be that row's weight.
        return {name: metrics[name] for name in LISTED_METRICS}
    # A small segment gives its rows' labels away, and so would the totals less the large ones.
    return {name: value for name, value in metrics.items() if name != "segments"}


def _without_indicators(algorithm: Json) -> Json:
    kept = {name: value for name, value in algorithm.items() if name != "indicators"}
    if members := kept.get("members"):
        kept["members"] = list(map(_without_indicators, members))
    return kept
