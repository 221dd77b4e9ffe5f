"""A decision as arithmetic: which label a row gets from its probabilities, and when it gets none.

With two classes, costs come to a threshold on the positive class's probability p (Elkan, 2001):

    positive if p >= a / (a + b)        a: what a false positive costs more than a true negative
                                        b: what a false negative costs more than a true positive
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from annealed_engine.classifier.costs import cost_matrix
from annealed_engine.errors import InvalidSettings
from annealed_engine.learners.classes import unit_costs
from annealed_engine.numerics.arrays import Floats, Indices
from annealed_engine.settings import Decision

ABSTAINED = -1
_OF_TWO_CLASSES = ("threshold", "goal", "abstain_within")
_NEVER_ABSTAINING = {"min_confidence": 0.0, "abstain_within": 0.0, "min_familiarity": 0.0}


@dataclass(frozen=True, eq=False)
class DecisionRule:
    """A decision, bound to the classes of one model."""

    decision: Decision
    classes: Sequence[str]
    positive: int | None
    own_threshold: float | None
    """Of two classes, where the fit changes its label if left to itself."""
    absent: Indices
    """The classes that the model never gives."""

    @cached_property
    def costs(self) -> Floats | None:
        if self.decision.costs is None:
            return None
        matrix = cost_matrix(self.decision.costs, self.classes)
        return unit_costs(len(self.classes)) if matrix is None else matrix

    @cached_property
    def threshold(self) -> float | None:
        """Of two classes, the probability of the positive one at which the label changes."""
        if self.positive is None or self.decision.threshold is not None:
            return self.decision.threshold
        return self.own_threshold if self.costs is None else threshold_of(self.costs, self.positive)

    @property
    def may_abstain(self) -> bool:
        return any(getattr(self.decision, name) for name in _NEVER_ABSTAINING)

    def decide(
        self, probabilities: Floats, decisions: Indices, familiarity: Floats | None
    ) -> Indices:
        """The decisions under this rule, given those that the fit makes by itself.

        The rows' `familiarity` is needed only for `min_familiarity`.
        """
        asked, positive = self.decision, self.positive
        if self.costs is not None:
            expected = probabilities @ self.costs
            expected[:, self.absent] = np.inf
            decisions = expected.argmin(axis=1)
        elif asked.threshold is not None and positive is not None:
            is_positive = probabilities[:, positive] >= np.float32(asked.threshold)
            decisions = np.where(is_positive, positive, 1 - positive)
        if asked.min_confidence:
            confidence = probabilities[np.arange(len(decisions)), decisions]
            decisions = np.where(confidence < asked.min_confidence, ABSTAINED, decisions)
        if asked.abstain_within:
            distance = np.abs(probabilities[:, positive] - np.float32(self.threshold))
            decisions = np.where(distance < asked.abstain_within, ABSTAINED, decisions)
        if asked.min_familiarity:
            assert familiarity is not None, "the caller has found what the rule asks for"
            is_strange = familiarity < np.float32(asked.min_familiarity)
            decisions = np.where(is_strange, ABSTAINED, decisions)
        return decisions


def check_decision(decision: Decision, classes: Sequence[str]) -> None:
    """Refuse a decision that does not suit these classes."""
    for name in _OF_TWO_CLASSES:
        is_unset = getattr(decision, name, None) in (None, _NEVER_ABSTAINING.get(name))
        if len(classes) != 2 and not is_unset:
            raise InvalidSettings(
                "option_does_not_apply",
                f"decision.{name} needs two classes, and there are {len(classes):,}. "
                "With more, decide by costs and abstain by min_confidence.",
            )
    cost_matrix(decision.costs, classes)


def overrule(stored: Decision, asked: Decision) -> Decision:
    """The stored decision with a request's fields. Costs and a threshold replace each other."""
    changes = {name: value for name, value in asked if value is not None}
    if asked.has_rule:
        changes = {"costs": None, "threshold": None} | changes
    return stored.model_copy(update=changes)


def without_abstention(asked: Decision | None) -> Decision:
    """The request that gives every row the label that it would get if it got one."""
    return (asked or Decision()).model_copy(update=_NEVER_ABSTAINING)


def threshold_of(costs: Floats, positive: int) -> float:
    """The threshold that the costs of two classes come to."""
    negative = 1 - positive
    a = float(costs[negative, positive] - costs[negative, negative])
    b = float(costs[positive, negative] - costs[positive, positive])
    return min(max(a / (a + b), 0.0), 1.0) if a + b else float(a > 0)
