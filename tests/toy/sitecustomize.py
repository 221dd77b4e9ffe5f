"""The toys' lines in the tables, for every process that has this folder on its path."""

from toy_kind import ToyLearner

from annealed_engine.learners.kinds import LEARNERS

LEARNERS["toy"] = ToyLearner()

# These import the settings, which are built from the table of kinds as it stands then.
from toy_export import WeightList  # noqa: E402

from annealed_engine.export.formats import EXPORTS  # noqa: E402

EXPORTS["weights"] = WeightList()
