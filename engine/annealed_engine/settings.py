"""What a user may ask of training and of a decision."""

from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, TypeAlias

from pydantic import (
    Field,
    SerializerFunctionWrapHandler,
    field_validator,
    model_serializer,
    model_validator,
)

from annealed_engine.columns.options import FeatureOptions, LabelOptions
from annealed_engine.learners.kinds import LEARNERS
from annealed_engine.options import KindOptions, Options

if TYPE_CHECKING:
    LearnerOptions: TypeAlias = KindOptions
else:
    _ANY_LEARNER = reduce(or_, (learner.options for learner in LEARNERS.values()))
    LearnerOptions = Annotated[_ANY_LEARNER, Field(discriminator="kind", title="Learner Options")]
CriterionName: TypeAlias = Literal[
    "error", "cost", "log_loss", "macro_f1", "auc", "average_precision"
]
OF_PROBABILITIES = ("log_loss", "auc", "average_precision")
"""The criteria that no way of deciding changes."""
SegmentColumns: TypeAlias = Annotated[tuple[str, ...], Field(max_length=10)]
Costs: TypeAlias = dict[str, dict[str, Annotated[float, Field(ge=0, le=1e12)]]]
ClassWeights: TypeAlias = dict[str, Annotated[float, Field(gt=0, le=1e12)]]


class CommitteeOptions(KindOptions):
    """Several models, pooled by weights that held-out rows settle."""

    title = "Committee"
    description = "A committee: several models, whose answers are pooled"

    kind: Literal["committee"] = "committee"
    members: tuple[LearnerOptions, ...] | None = Field(
        None, min_length=1, max_length=16, description="The models to try; by default every kind."
    )
    is_committee: ClassVar[bool] = True

    def models(self) -> tuple[LearnerOptions, ...]:
        return self.members or ()

    @model_validator(mode="after")
    def _refuse_students(self) -> Self:
        if any(each.distils() for each in self.models()):
            raise ValueError("distil does not apply to a committee's members")
        return self


KINDS: dict[str, type[KindOptions]] = {
    **{kind: learner.options for kind, learner in LEARNERS.items()},
    "committee": CommitteeOptions,
}
"""The options of every kind that a fitted model can be of."""
if TYPE_CHECKING:
    Kind: TypeAlias = str
else:
    Kind = Literal[*KINDS]


class AutoOptions(KindOptions):
    """Search over every kind of model, and keep the best one or a committee of several."""

    kind: Literal["auto"] = "auto"
    kinds: tuple[Kind, ...] = Field(tuple(KINDS), min_length=1)
    max_bytes: int | None = Field(
        None,
        gt=0,
        description="The most that the model file may take, or an `export` that has its own size.",
    )
    export: str | None = Field(
        None, description="Train only models that can be so exported, which leaves out free text."
    )
    chooses_kind: ClassVar[bool] = True

    def asked_kinds(self) -> tuple[str, ...]:
        return self.kinds

    def models(self) -> tuple[LearnerOptions, ...]:
        return ()

    def limits(self) -> tuple[str | None, int | None]:
        return self.export, self.max_bytes

    # A generated client would send an empty list for a list that cannot be null.
    @field_validator("kinds", mode="before", json_schema_input_type=tuple[Kind, ...] | None)
    @classmethod
    def _all_for_null(cls, kinds: object) -> object:
        return cls.model_fields["kinds"].default if kinds is None else kinds


if TYPE_CHECKING:
    ModelOptions: TypeAlias = KindOptions
    Algorithm: TypeAlias = KindOptions
else:
    ModelOptions = Annotated[_ANY_LEARNER | CommitteeOptions, Field(discriminator="kind")]
    Algorithm = Annotated[
        AutoOptions | _ANY_LEARNER | CommitteeOptions,
        Field(discriminator="kind", title="Algorithm"),
    ]

_METHODS_TAKING = {
    "fraction": ("holdout",),
    "folds": ("folds",),
    "dataset_id": ("dataset",),
    "group_by": ("holdout", "folds"),
    "order_by": ("holdout", "folds"),
}
"""For each field of `Validation`, the methods that it applies to."""


class Validation(Options):
    """Which rows are held out, to choose the open options and to measure the model."""

    method: Literal["auto", "none", "holdout", "folds", "dataset"] = "auto"
    fraction: float | None = Field(None, gt=0, lt=1, description="The share of rows held out.")
    folds: int | None = Field(None, ge=2, le=20)
    dataset_id: str | None = Field(None, description="A second dataset to validate on.")
    group_by: str | None = Field(None, description="Rows that share this value stay together.")
    order_by: str | None = Field(None, description="The latest rows by this column are held out.")

    @model_validator(mode="after")
    def _refuse_what_does_not_apply(self) -> Self:
        given = [name for name in _METHODS_TAKING if getattr(self, name) is not None]
        method = self.implied_method
        for name in given:
            if method != "auto" and method not in _METHODS_TAKING[name]:
                accepted = " or ".join(_METHODS_TAKING[name])
                raise ValueError(f"{name} applies to the method {accepted}, not {method}")
        if method == "dataset" and self.dataset_id is None:
            raise ValueError("the method dataset needs dataset_id")
        if self.group_by is not None and self.order_by is not None:
            raise ValueError("give group_by or order_by, not both")
        return self

    @property
    def implied_method(self) -> str:
        if self.method == "auto":
            for name, methods in _METHODS_TAKING.items():
                if len(methods) == 1 and getattr(self, name) is not None:
                    return methods[0]
        return self.method


class Decision(Options):
    """How labels follow from the probabilities. It can change without retraining."""

    costs: Costs | None = Field(None, description="costs[true][predicted]; other errors cost 1.")
    threshold: float | None = Field(
        None, ge=0, le=1, description="The label is the positive class from this probability up."
    )
    min_confidence: float | None = Field(
        None, ge=0, le=1, description="A row whose label is less probable than this gets null."
    )
    abstain_within: float | None = Field(
        None,
        ge=0,
        le=1,
        description="A row whose probability is nearer than this to the threshold gets null.",
    )
    min_familiarity: float | None = Field(
        None,
        ge=0,
        le=1,
        description="A row less familiar than this share of the held-out rows gets null.",
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_all_but_one_rule(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        if "goal" in given and "goal" not in cls.model_fields:
            raise ValueError("a goal belongs in a job or a new version, which finds its threshold")
        if given.get("costs") is not None and given.get("threshold") is not None:
            raise ValueError("give costs or threshold, not both")
        return given

    @property
    def has_rule(self) -> bool:
        """Whether it says which label a row gets, and not only when it gets none."""
        return self.costs is not None or self.threshold is not None


class Goal(Options):
    """What a threshold is to give on new rows. Name one."""

    precision: float | None = Field(
        None, gt=0, le=1, description="At least this share of the rows called positive are so."
    )
    recall: float | None = Field(
        None, gt=0, le=1, description="At least this share of the positive rows are called so."
    )
    rate: float | None = Field(
        None, gt=0, le=1, description="About this share of all rows are called positive."
    )

    @model_validator(mode="after")
    def _require_one(self) -> Self:
        if len(self.model_dump()) != 1:
            raise ValueError("give exactly one of precision, recall and rate")
        return self

    @model_serializer(mode="wrap")
    def _as_given(self, serialize: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        # With no return type, the schema stays that of the fields.
        return {name: value for name, value in serialize(self).items() if value is not None}


class StoredDecision(Decision):
    """The decision that a job or a new version is asked to store with its model."""

    goal: Goal | None = Field(None, description="The threshold is found on held-out rows.")

    @model_validator(mode="after")
    def _refuse_a_goal_beside_a_rule(self) -> Self:
        if self.goal is not None and self.has_rule:
            raise ValueError("a goal finds its own threshold, so give neither costs nor threshold")
        return self


class SettledDecision(Decision):
    """The decision that a model answers by, with the threshold that was found for any goal."""

    goal: Goal | None = None
    goal_met: bool | None = Field(
        None, description="False if the goal is out of reach, and the threshold the next best."
    )


class TrainingSettings(Options):
    target: str = Field(description="The column that holds the labels.")
    algorithm: Algorithm = AutoOptions()
    features: FeatureOptions = FeatureOptions()
    labels: LabelOptions = LabelOptions()
    validation: Validation = Validation()
    costs: Costs | None = Field(None, description="costs[true][predicted]; other errors cost 1.")
    class_weight: Literal["balanced"] | ClassWeights | None = None
    weight_column: str | None = Field(None, description="The column of row weights.")
    optimize: CriterionName | None = Field(None, description="What validation chooses by.")
    positive_class: bool | int | float | str | None = Field(
        None, description="Of two classes, the one that is looked for. By default the rarer."
    )
    segment_by: SegmentColumns = Field(
        (), description="Columns, features or not, for each value of which to give the metrics."
    )
    decision: StoredDecision | None = Field(None, description="Stored with the model.")
    seed: int = Field(0, ge=0, lt=2**32)
    time_limit_s: float | None = Field(None, gt=0, le=30 * 86_400)

    @model_validator(mode="after")
    def _refuse_what_does_not_apply(self) -> Self:
        if self.optimize is not None and self.validation.method == "none":
            raise ValueError("optimize needs held-out rows, but validation.method is none")
        if self.decision and self.decision.goal and self.validation.method == "none":
            raise ValueError("decision.goal needs held-out rows, but validation.method is none")
        return self

    def overruled_by(self, changes: dict[str, Any]) -> "TrainingSettings":
        """These settings with some fields replaced whole, as when retraining `like` a model."""
        return TrainingSettings.model_validate(self.model_dump() | changes)
