"""Training a classifier from a study, and measuring it."""

from annealed_engine.selection.study import Study
from annealed_engine.training.pipeline import Outcome, check, train

__all__ = ["Outcome", "Study", "check", "train"]
