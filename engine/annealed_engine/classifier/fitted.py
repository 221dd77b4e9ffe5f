"""The fitted whole: how columns are read, encoded and scored, and how a label is decided.

Training, evaluation, batches and online prediction all go through `Classifier.predict`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat

from annealed_engine.classifier.calibration import Calibration
from annealed_engine.classifier.costs import cost_matrix, decide
from annealed_engine.classifier.decision import DecisionRule, check_decision, overrule, threshold_of
from annealed_engine.classifier.familiarity.scale import Familiarity
from annealed_engine.classifier.members import Ensemble, Members
from annealed_engine.classifier.profile import TrainingProfile
from annealed_engine.classifier.ranges import Finding, Ranges
from annealed_engine.classifier.typical import TypicalExample
from annealed_engine.columns.names import listing
from annealed_engine.columns.schema import Schema
from annealed_engine.columns.values import Values
from annealed_engine.errors import InvalidSettings, Notice
from annealed_engine.features.encoding import Encoding
from annealed_engine.learners.classes import unit_costs
from annealed_engine.numerics.arrays import Floats, Indices
from annealed_engine.numerics.precision import Bits
from annealed_engine.options import KindOptions
from annealed_engine.settings import (
    CriterionName,
    Decision,
    ModelOptions,
    SettledDecision,
    TrainingSettings,
)
from annealed_engine.structures.base import Points

_BLOCK_ROWS = 2048
"""Rows that are encoded and scored at a time, which bounds the memory of a long request."""
_NO_FAMILIARITY = (
    "decision.min_familiarity needs to know how familiar held-out rows are, and this model does "
    "not. If it was trained by an earlier release or with no rows held out, train a version `like` "
    "it, with validation. If its file left the training profile out to keep to max_bytes, export "
    "the original with `profile=true`."
)


class Prediction(NamedTuple):
    """A classifier's answer for some rows."""

    decisions: Indices
    """Positions in `classes`, or `ABSTAINED`."""
    probabilities: Floats
    notices: list[Notice]


@dataclass(frozen=True, eq=False)
class Classifier:
    """A fitted model: from typed values to calibrated probabilities and a decision."""

    schema: Schema
    members: Members
    classes: tuple[str, ...]
    calibration: Calibration
    decision_costs: Floats | None
    """If set, the fit's own decision has the least expected cost, and not the highest score."""
    settings: TrainingSettings
    """As the user asked."""
    algorithm: ModelOptions
    """With every open option settled."""
    summary: dict[str, Any] = field(default_factory=dict)
    importance: dict[str, float] = field(default_factory=dict)
    positive: int | None = None
    """Of two classes, the position of the one that is looked for."""
    ranges: Ranges | None = None
    shares: tuple[PositiveFloat, ...] = ()
    """The members' weights on their calibrated scores. Their own also correct for scale."""
    criterion: CriterionName | None = None
    """What training optimised. Earlier files do not say."""
    weight_bits: Bits | None = None
    """What the weights may be rounded to, if held-out rows showed that this loses nothing."""
    profile: Annotated[TrainingProfile | None, Field(exclude=True)] = None
    """A file holds it apart from the rest, so that it can be left out or read alone."""
    decision: SettledDecision | None = None
    """If set, it overrules the fit's own."""
    typical: tuple[TypicalExample, ...] = ()

    def __post_init__(self) -> None:
        count = len(self.classes)
        if self.calibration.bias.shape != (count,):
            raise ValueError("the calibration needs one bias per class")
        if self.decision_costs is not None and self.decision_costs.shape != (count, count):
            raise ValueError("the costs need one row and one column per class")
        if self.positive is not None and not 0 <= self.positive < count == 2:
            raise ValueError("the positive class must be one of two")
        if self.ranges is not None and self.ranges.low.shape != (len(self.schema.quantities),):
            raise ValueError("the ranges need one bound per numeric or datetime column")
        if len(self.shares) not in (0, len(self.members)):
            raise ValueError("every member needs a share")
        if any(each.label >= count for each in self.typical):
            raise ValueError("a typical example belongs to no class")
        if len(self.ensemble.absent) == count:
            raise ValueError("no class has an output")

    @property
    def kind(self) -> str:
        return self.algorithm.kind

    @property
    def positive_class(self) -> str | None:
        return None if self.positive is None else self.classes[self.positive]

    @property
    def size(self) -> dict[str, int]:
        return {
            "units": sum(each.structure.units for each in self.members),
            "parameters": sum(each.structure.parameter_count for each in self.members),
        }

    @property
    def prototypes(self) -> Points | None:
        """Those of its member, if it has only one. Of several, no one point decides a row."""
        return self.members[0].structure.prototypes if len(self.members) == 1 else None

    def describe_members(self) -> list[dict[str, Any]]:
        """Each member's kind, size and weight in the pool. The weights add up to 1."""
        shares = self.shares or [each.weight for each in self.members]
        models = self.algorithm.models()
        if len(models) != len(self.members):
            models = tuple(KindOptions(kind=each.structure.kind) for each in self.members)
        return [
            {
                "kind": options.kind,
                "weight": share / sum(shares),
                "unit": options.unit_name,
                "size": {
                    "units": each.structure.units,
                    "parameters": each.structure.parameter_count,
                },
            }
            for each, options, share in zip(self.members, models, shares, strict=True)
        ]

    def rounded(self, bits: Bits) -> "Classifier":
        members = (replace(each, structure=each.structure.rounded(bits)) for each in self.members)
        return replace(self, members=tuple(members), weight_bits=None)

    @cached_property
    def ensemble(self) -> Ensemble:
        return Ensemble(self.members, len(self.classes))

    @cached_property
    def encoding(self) -> Encoding:
        """The distinct parts of all the members."""
        return self.ensemble.encoding

    def cost_matrix(self, decision: Decision | None = None) -> Floats | None:
        """The costs to measure by: the request's, the stored decision's or those of training."""
        sources = decision, self.settings.decision, self.settings
        given = (each.costs for each in sources if each is not None and each.costs is not None)
        return cost_matrix(next(given, None), self.classes)

    def decision_rule(self, decision: Decision | None = None) -> DecisionRule:
        """The stored decision, as overruled by that of a request."""
        stored = self._stored_decision_rule
        if decision is None:
            return stored
        check_decision(decision, self.classes)
        if decision.min_familiarity:
            self.require_familiarity()
        return replace(stored, decision=overrule(stored.decision, decision))

    def require_familiarity(self) -> Familiarity:
        if self.profile is None or self.profile.familiarity is None:
            raise InvalidSettings("no_familiarity", _NO_FAMILIARITY)
        return self.profile.familiarity

    def describe_decision(self) -> dict[str, Any] | None:
        """The stored decision, with the threshold that it comes to."""
        if self.decision is None:
            return None
        return self.decision.model_dump(mode="json") | {"threshold": self.decision_rule().threshold}

    def predict(self, values: Values, decision: Decision | None = None) -> Prediction:
        return Prediction(*self.answer(values, decision), self._notices(values))

    def answer(self, values: Values, decision: Decision | None = None) -> tuple[Indices, Floats]:
        """The decisions and the probabilities, without looking for anything to warn of."""
        rule = self.decision_rule(decision)
        if len(values) <= _BLOCK_ROWS:
            return self._answer_block(values, rule)
        decisions = np.empty(len(values), dtype=np.intp)
        probabilities = np.empty((len(values), len(self.classes)), dtype=np.float32)
        for rows in values.slices(_BLOCK_ROWS):
            decisions[rows], probabilities[rows] = self._answer_block(values.take(rows), rule)
        return decisions, probabilities

    def findings(self, values: Values) -> list[tuple[Finding, Indices]]:
        """What is strange in the values, and in which rows."""
        unknown = self.encoding.unknown(values)
        found = [(Finding("unknown_value", name), rows) for name, rows in unknown if len(rows)]
        if self.ranges is not None:
            found += [pair for pair in self.ranges.check(self.schema, values) if len(pair[1])]
        return found

    def predict_apart(self, values: Values, parts: Sequence[slice]) -> list[Prediction]:
        """What `predict` gives for each part of the rows, to the last bit.

        Only the products are taken apart, since a product's rounding depends on its shape.
        """
        scores = self.ensemble.score_apart(self.ensemble.encode(values), parts)
        probabilities, rule = self.calibration.apply(scores), self._stored_decision_rule
        if self.decision_costs is None and rule.costs is None and not rule.decision.min_familiarity:
            together = self._decide(values, scores, probabilities, rule)
            decisions = [together[part] for part in parts]
        else:
            decisions = [
                self._decide(values.take(p), scores[p], probabilities[p], rule) for p in parts
            ]
        odd = {row for _, rows in self.findings(values) for row in rows.tolist()}
        predictions = []
        for part, own in zip(parts, decisions, strict=True):
            is_odd = odd and not odd.isdisjoint(range(len(values))[part])
            notices = self._notices(values.take(part)) if is_odd else []
            predictions.append(Prediction(own, probabilities[part], notices))
        return predictions

    def familiarity(self, values: Values, probabilities: Floats) -> Floats:
        """For each row, the share of held-out rows that are no more familiar."""
        return self.require_familiarity().of(values, probabilities, self.encoding)

    def labels(self, decisions: Indices) -> list[str | None]:
        labels: list[str | None] = self._labels.take(decisions).tolist()
        return labels

    def scores(self, values: Values) -> Floats:
        """(rows, classes), before calibration."""
        return self.ensemble.scores(self.ensemble.encode(values))

    def conclude(self, scores: Floats, costs: Floats | None) -> tuple[Indices, Floats]:
        """Decisions and calibrated probabilities, from the scores of the classes."""
        probabilities = self.calibration.apply(scores)
        return decide(scores, probabilities, costs), probabilities

    def _answer_block(self, values: Values, rule: DecisionRule) -> tuple[Indices, Floats]:
        scores = self.scores(values)
        probabilities = self.calibration.apply(scores)
        return self._decide(values, scores, probabilities, rule), probabilities

    def _decide(
        self, values: Values, scores: Floats, probabilities: Floats, rule: DecisionRule
    ) -> Indices:
        familiarity = (
            self.familiarity(values, probabilities) if rule.decision.min_familiarity else None
        )
        return rule.decide(
            probabilities, decide(scores, probabilities, self.decision_costs), familiarity
        )

    def _notices(self, values: Values) -> list[Notice]:
        return [each.notice(_name_rows(rows)) for each, rows in self.findings(values)]

    @cached_property
    def _stored_decision_rule(self) -> DecisionRule:
        decision, threshold = self.decision or Decision(), None
        check_decision(decision, self.classes)
        if self.positive is not None:
            costs = self.decision_costs
            if costs is None:
                # The highest score is the least cost, once costs undo the calibration's bias.
                bias = self.calibration.bias
                costs = np.exp(bias.min() - bias)[:, None] * unit_costs(2)
            threshold = threshold_of(costs, self.positive)
        return DecisionRule(decision, self.classes, self.positive, threshold, self.ensemble.absent)

    @cached_property
    def _labels(self) -> NDArray[np.object_]:
        """`ABSTAINED` finds the last."""
        return np.array([*self.classes, None], object)


def _name_rows(rows: Indices) -> str:
    return f"{'row' if len(rows) == 1 else 'rows'} {listing((rows + 1).tolist())}"
