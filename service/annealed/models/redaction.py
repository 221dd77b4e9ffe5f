"""A model's description for a key that may learn nothing of any one training row."""

from annealed.models.schemas import Json
from annealed.models.tables import HEADLINE_METRICS

_QUOTING_NO_CELL = {
    "class_never_predicted",
    "iteration_limit",
    "not_refitted",
    "optimistic_validation",
    "possible_leak",
    "rare_classes",
    "time_limit",
    "too_small_to_validate",
}
"""Any other warning, one of a later release included, is taken to quote cells."""
_WITHHELD = "A key with the role train can read the details."


def redact(model: Json) -> Json:
    """The fields of a `ListedModel` or a `Model`."""
    settings = model["settings"]
    redacted = model | {
        "warnings": [
            each if each["code"] in _QUOTING_NO_CELL else each | {"detail": _WITHHELD}
            for each in model["warnings"]
        ],
        "settings": settings | {"algorithm": _without_indicators(settings["algorithm"])},
        "algorithm": _without_indicators(model["algorithm"]),
    }
    if settings["weight_column"] is not None:
        # A cell of the confusion matrix that holds one row would be that row's weight.
        redacted["metrics"] = {
            split: metrics and {name: metrics[name] for name in HEADLINE_METRICS}
            for split, metrics in model["metrics"].items()
        }
    return redacted


def _without_indicators(algorithm: Json) -> Json:
    kept = {name: value for name, value in algorithm.items() if name != "indicators"}
    if members := kept.get("members"):
        kept["members"] = list(map(_without_indicators, members))
    return kept
