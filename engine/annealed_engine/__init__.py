"""Small, explainable classifiers by deterministic annealing and maximum entropy, with no server.

The names below are imported on first use, so that a process that only predicts never pays for
scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from annealed_engine.errors import EngineError
    from annealed_engine.estimators import (
        AutoClassifier,
        CommitteeClassifier,
        MaxEntClassifier,
        MLPClassifier,
        ModelWarning,
        PrototypeClassifier,
        RBFClassifier,
        TreeClassifier,
    )
    from annealed_engine.model import Model, load

__all__ = [
    "AutoClassifier",
    "CommitteeClassifier",
    "EngineError",
    "MLPClassifier",
    "MaxEntClassifier",
    "Model",
    "ModelWarning",
    "PrototypeClassifier",
    "RBFClassifier",
    "TreeClassifier",
    "load",
]

_BESIDES_ESTIMATORS = {"EngineError": "errors", "Model": "model", "load": "model"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_BESIDES_ESTIMATORS.get(name, 'estimators')}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
