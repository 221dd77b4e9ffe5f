"""What a job optimises, and how its costs and class weights bear on a decision."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from annealed_engine.classifier.calibration import Calibration
from annealed_engine.classifier.costs import balancing_weights, class_weights, cost_matrix
from annealed_engine.errors import InvalidSettings
from annealed_engine.learners.classes import find_classes, unit_costs
from annealed_engine.learners.kinds import LEARNERS
from annealed_engine.numerics.arrays import Doubles, Floats
from annealed_engine.selection.examples import Examples, LabelledRows
from annealed_engine.settings import CriterionName, TrainingSettings

SKEWED_SHARE = 0.8
"""From this share of the rows in one class, error says little and log loss is the default."""
_UNEVEN = 2
"""Classes whose sizes differ by less than this factor leave no favour worth undoing."""


@dataclass(frozen=True, eq=False)
class Postprocessing:
    """What held-out rows settle about a fit after it is made."""

    calibration: Calibration
    rarity_exponent: float = 0.0
    """A missed row costs its class's rarity to this power: 0 is no favour, and 1 is balance."""
    decides_by_probabilities: bool = False
    """Whether the scores say too little for the highest to be the decision."""


class Criterion:
    """The loss that a search chooses by, with the costs and class weights behind it."""

    def __init__(
        self, settings: TrainingSettings, rows: LabelledRows, allows_committee: bool, has_text: bool
    ) -> None:
        self._has_text = has_text
        self.costs = cost_matrix(settings.costs, rows.classes)
        self.class_weights = class_weights(
            settings.class_weight, rows.classes, rows.labels, rows.weights
        )
        self.weighted_costs = unit_costs(len(rows.classes)) if self.costs is None else self.costs
        if self.class_weights is not None:
            self.weighted_costs = self.class_weights[:, None] * self.weighted_costs
        self._rarities = balancing_weights(rows.labels, rows.weights, len(rows.classes))
        self._has_costs = self.costs is not None or self.class_weights is not None
        totals = np.bincount(rows.labels, rows.weights)
        self.positive = _choose_positive(settings.positive_class, rows)
        # A stored decision draws its own line, so it is the probabilities that must be good.
        draws_line = settings.decision and (settings.decision.has_rule or settings.decision.goal)
        # Error is too coarse to tell short lists of rules apart.
        by_log_loss = bool(allows_committee or settings.algorithm.limits_rules() or draws_line)
        self.name = settings.optimize or default_criterion(self._has_costs, totals, by_log_loss)

    @property
    def rarity_exponents(self) -> tuple[float, ...]:
        """Exponents of class rarity to try. Macro F1 counts a rare class like a common one."""
        is_open = self.name == "macro_f1" and not self._has_costs
        return (0.0, 0.25, 0.5, 0.75, 1.0) if is_open else (0.0,)

    def fit_weights(self, rows: Examples) -> Floats:
        """Each row's weight times its class's."""
        if self.class_weights is None:
            return rows.row_weights
        return rows.row_weights * self.class_weights[rows.labels]

    def tilts(self, kind: str) -> Doubles:
        """The directions in which this kind's scores may favour classes: (directions, classes)."""
        if self.biases_scores(kind):
            return np.eye(len(self._rarities))
        if self.favours_common_classes(kind):
            return np.log(self._rarities[None], dtype=np.float64)
        return np.zeros((0, len(self._rarities)))

    def favours_common_classes(self, kind: str) -> bool:
        """The penalty that a text's many terms need shrinks them, and spares the intercepts."""
        is_uneven = bool(self._rarities.max() > _UNEVEN * self._rarities.min())
        fits_probabilities = kind not in LEARNERS or not LEARNERS[kind].fits_costs
        return self._has_text and is_uneven and fits_probabilities and not self.biases_scores(kind)

    def biases_scores(self, kind: str) -> bool:
        """Whether costs or class weights enter a fit of this kind, or of a committee's member."""
        fits_costs = self.costs is not None and (kind not in LEARNERS or LEARNERS[kind].fits_costs)
        return fits_costs or self.class_weights is not None

    def decision_costs(self, kind: str, postprocessing: Postprocessing | None) -> Floats | None:
        """The costs that a classifier decides by, unless it takes the highest score."""
        if kind not in LEARNERS and self._has_costs and postprocessing is not None:
            # A committee's members heed the costs in different ways.
            return self.weighted_costs
        if self.costs is not None and not (kind in LEARNERS and LEARNERS[kind].fits_costs):
            # Calibration takes the class weights out of the probabilities, so the costs bear them.
            return self.costs if postprocessing is None else self.weighted_costs
        if postprocessing is not None and (
            postprocessing.rarity_exponent or postprocessing.decides_by_probabilities
        ):
            return self._rarities[:, None] ** postprocessing.rarity_exponent * self.weighted_costs
        return None


def default_criterion(
    has_costs: bool, totals: NDArray[Any], by_log_loss: bool = False
) -> CriterionName:
    """What a job optimises unless it says. `totals` are the weights of its classes."""
    if has_costs:
        return "cost"
    return "log_loss" if by_log_loss or totals.max() >= SKEWED_SHARE * totals.sum() else "error"


def _choose_positive(asked: object, rows: LabelledRows) -> int | None:
    """The class that is asked for, or else the rarer of two; the second, if they tie."""
    if len(rows.classes) != 2:
        if asked is not None:
            detail = f"positive_class needs two classes, and there are {len(rows.classes):,}."
            raise InvalidSettings("option_does_not_apply", detail)
        return None
    if asked is not None:
        return find_classes([asked], rows.classes, "positive_class")[0]
    first, second = np.bincount(rows.labels, rows.weights)
    return int(second <= first)
