"""What a job optimises, and how its costs and class weights bear on a decision."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from annealed_engine.classifier.calibration import Calibration
from annealed_engine.classifier.costs import balancing_weights, class_weights, cost_matrix, decide
from annealed_engine.errors import InvalidSettings
from annealed_engine.learners.classes import find_classes, unit_costs
from annealed_engine.learners.kinds import LEARNERS
from annealed_engine.numerics.arrays import Doubles, Floats, Indices
from annealed_engine.selection.examples import Examples, LabelledRows
from annealed_engine.settings import CriterionName, ModelOptions, TrainingSettings

SKEWED_SHARE = 0.8
"""From this share of the rows in one class, error says little and log loss is the default."""
_UNEVEN = 2
"""Classes whose sizes differ by less than this factor leave no favour worth undoing."""
_RARITY_POWERS = (0.25, 0.5, 0.75, 1.0)
"""Macro F1 counts a rare class like a common one, so a missed row may cost its class's rarity to
one of these powers. They step evenly from no favour to full balance."""


@dataclass(frozen=True, eq=False)
class Postprocessing:
    """How a fit's scores become probabilities and decisions. Held-out rows settle it."""

    calibration: Calibration
    decision_costs: Floats | None
    """(true, predicted). Without them, the decision is the class of the highest score."""

    def apply(self, scores: Floats) -> tuple[Indices, Floats]:
        """Decisions and probabilities, as the classifier will give them."""
        probabilities = self.calibration.apply(scores)
        return decide(scores, probabilities, self.decision_costs), probabilities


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

    def fit_weights(self, rows: Examples) -> Floats:
        """Each row's weight times its class's."""
        if self.class_weights is None:
            return rows.row_weights
        return rows.row_weights * self.class_weights[rows.labels]

    def bias_directions(self, options: ModelOptions) -> Doubles:
        """The ways in which calibration may shift a model's scores: (directions, classes)."""
        if self._biases_scores(options):
            return np.eye(len(self._rarities))
        if self._favours_common_classes(options):
            return np.log(self._rarities[None], dtype=np.float64)
        return np.zeros((0, len(self._rarities)))

    def decision_costs(self, options: ModelOptions) -> list[Floats | None]:
        """The costs that a calibrated model may decide by, for held-out rows to choose among."""
        # Calibration takes class weights out of the probabilities, so the costs must bear them.
        needs_costs = self.costs is not None and not _fits_costs(options)
        # A committee's members heed costs and class weights in different ways.
        needs_costs |= options.is_committee and self._has_costs
        needs_costs |= self._favours_common_classes(options)
        choices = [self.weighted_costs if needs_costs else None]
        if self.name == "macro_f1" and not self._has_costs:
            choices += [self._rarities[:, None] ** x * self.weighted_costs for x in _RARITY_POWERS]
        return choices

    def uncalibrated(self, options: ModelOptions) -> Postprocessing:
        """The postprocessing of a model for which no rows were held out."""
        costs = None if _fits_costs(options) else self.costs
        return Postprocessing(Calibration.identity(len(self._rarities)), costs)

    def _biases_scores(self, options: ModelOptions) -> bool:
        """Whether costs or class weights enter the fit, or may enter a committee's member."""
        takes_costs = options.is_committee or _fits_costs(options)
        return (takes_costs and self.costs is not None) or self.class_weights is not None

    def _favours_common_classes(self, options: ModelOptions) -> bool:
        """Whether a text's penalty does so: it shrinks the many terms and spares the intercepts."""
        is_uneven = bool(self._rarities.max() > _UNEVEN * self._rarities.min())
        is_unbiased = not (_fits_costs(options) or self._biases_scores(options))
        return self._has_text and is_uneven and is_unbiased


def _fits_costs(options: ModelOptions) -> bool:
    return not options.is_committee and LEARNERS[options.kind].fits_costs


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
