"""The table of kinds. The settings, the search and the service's schemas all follow from it."""

from typing import Any

from annealed_engine.learners.annealing.learners import MlpLearner, PrototypeLearner, RbfLearner
from annealed_engine.learners.base import Context, Fit, Learner, Problem
from annealed_engine.learners.maxent.learner import MaxEntLearner
from annealed_engine.learners.trees.learner import TreeLearner
from annealed_engine.options import KindOptions

# The cheapest and safest is first, since that is the model if time allows no other.
LEARNERS: dict[str, Learner[Any]] = {
    "maxent": MaxEntLearner(),
    "trees": TreeLearner(),
    "mlp": MlpLearner(),
    "prototype": PrototypeLearner(),
    "rbf": RbfLearner(),
}


def learner_for(options: KindOptions) -> Learner[Any]:
    """The learner that answers for these options, open or settled."""
    return LEARNERS[options.kind].variant(options)


def fit_model(
    problem: Problem, options: KindOptions, context: Context, start: Fit | None = None
) -> Fit:
    """A fit with these settled options, unless their learner declines the problem."""
    learner = learner_for(options)
    learner.check_encoded(options, problem)
    return learner.fit(problem, options, context, start)
