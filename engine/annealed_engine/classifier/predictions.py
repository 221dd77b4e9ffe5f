"""A model's answers for labelled rows, from which it can be measured again without the rows."""

from dataclasses import dataclass

import numpy as np

from annealed_engine.classifier.decision import DecisionRule
from annealed_engine.columns.segments import Segmentation
from annealed_engine.numerics.arrays import Doubles, Floats, Indices


@dataclass(frozen=True, eq=False)
class LabelledPredictions:
    """The rows of one split: what each is, and what was predicted for it."""

    rows: Indices
    """Positions in their dataset, from 0, in no particular order."""
    labels: Indices
    probabilities: Floats
    """(rows, classes), calibrated."""
    decisions: Indices
    """The fit's own, whatever decision is stored with a version of it."""
    weights: Floats | None
    segments: tuple[Segmentation, ...] = ()
    familiarity: Floats | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def mass(self) -> Doubles:
        return np.ones(len(self)) if self.weights is None else self.weights.astype(np.float64)

    @property
    def of_label(self) -> Floats:
        """Each row's probability of its own label."""
        return self.probabilities[np.arange(len(self)), self.labels]

    def suits(self, rule: DecisionRule) -> bool:
        return self.familiarity is not None or not rule.decision.min_familiarity

    def decided(self, rule: DecisionRule, places: Indices | slice = slice(None)) -> Indices:
        """The decisions under a rule that they suit."""
        familiarity = None if self.familiarity is None else self.familiarity[places]
        return rule.decide(self.probabilities[places], self.decisions[places], familiarity)

    def least_likely(self, count: int) -> Indices:
        """The places of so many rows, least likely label first; those that tie, by row."""
        of_label = self.of_label
        last = min(count, len(self)) - 1
        chosen = np.flatnonzero(of_label <= np.partition(of_label, last)[last])
        return chosen[np.lexsort((self.rows[chosen], of_label[chosen]))][:count]
