"""The toy's line in the table of kinds, for every process that has this folder on its path."""

from toy_kind import ToyLearner

from annealed_engine.learners.kinds import LEARNERS

LEARNERS["toy"] = ToyLearner()
