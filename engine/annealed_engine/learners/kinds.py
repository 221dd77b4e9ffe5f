"""The table of kinds. The settings, the search and the service's schemas all follow from it."""

from typing import Any

from annealed_engine.learners.annealing.layered_learner import LayeredMlpLearner
from annealed_engine.learners.annealing.learners import RbfLearner
from annealed_engine.learners.annealing.neighbours import NeighboursLearner
from annealed_engine.learners.base import Learner
from annealed_engine.learners.maxent.learner import MaxEntLearner
from annealed_engine.learners.trees.learner import TreeLearner

# The cheapest and safest is first, since that is the model if time allows no other.
LEARNERS: dict[str, Learner[Any]] = {
    "maxent": MaxEntLearner(),
    "trees": TreeLearner(),
    "mlp": LayeredMlpLearner(),
    "prototype": NeighboursLearner(),
    "rbf": RbfLearner(),
}
