"""Why a row got its label, and which columns a model leans on."""

from annealed_engine.explanations.effects import column_effects
from annealed_engine.explanations.importance import column_importance
from annealed_engine.explanations.reasons import Reasons, find_reasons
from annealed_engine.explanations.rows import explain

__all__ = ["Reasons", "column_effects", "column_importance", "explain", "find_reasons"]
