"""The learner for each kind of model."""

from collections.abc import Mapping
from typing import Any

from annealed_engine.learners.annealing.learners import MlpLearner, PrototypeLearner, RbfLearner
from annealed_engine.learners.base import Learner
from annealed_engine.learners.maxent.learner import MaxEntLearner
from annealed_engine.settings import Kind

LEARNERS: Mapping[Kind, Learner[Any]] = {
    "prototype": PrototypeLearner(),
    "rbf": RbfLearner(),
    "mlp": MlpLearner(),
    "maxent": MaxEntLearner(),
}
