"""Compiling the learners' code ahead of the first job, whose time limit it would use up."""

from annealed_engine.columns.inference.memory import as_source
from annealed_engine.learners.kinds import LEARNERS
from annealed_engine.selection.study import Study
from annealed_engine.settings import TrainingSettings
from annealed_engine.training.pipeline import train


def warm_up() -> None:
    """Train each compiled kind on a tiny table, so that this process has its code loaded."""
    source = as_source({"x": [0.5, 1.5] * 4, "y": ["a", "b"] * 4})
    for kind, learner in LEARNERS.items():
        if learner.is_compiled:
            asked = {"target": "y", "algorithm": {"kind": kind}, "validation": {"method": "none"}}
            train(Study(source, TrainingSettings.model_validate(asked)))
