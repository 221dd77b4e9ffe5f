"""One job's rows, their splits, and the evaluator of predictions for those that are held out."""

import time
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.classifier.ranges import Ranges
from annealed_engine.columns.segments import find_segment_columns
from annealed_engine.columns.table import TableSource
from annealed_engine.errors import InvalidSettings, Notice
from annealed_engine.features.encoders import check_scaling
from annealed_engine.numerics.arrays import Allocate, Indices
from annealed_engine.selection.comparison import PARTS, Evaluator
from annealed_engine.selection.criterion import Criterion
from annealed_engine.selection.encoders import AvailableEncoders, TextEncoders
from annealed_engine.selection.examples import Examples, LabelledRows, choose_schema
from annealed_engine.selection.portfolio import Portfolio
from annealed_engine.selection.repeats import identify_rows, without_copies
from annealed_engine.selection.sizing import Sizing
from annealed_engine.selection.time_limit import TimeLimit
from annealed_engine.selection.validation import SplitPlan, plan_search, plan_splits
from annealed_engine.settings import TrainingSettings


class Folds:
    """One job's labelled rows, and their splits."""

    def __init__(
        self,
        source: TableSource,
        settings: TrainingSettings,
        *,
        validation_source: TableSource | None = None,
        like: Classifier | None = None,
        allocate: Allocate = np.zeros,
        encoders: AvailableEncoders | None = None,
    ) -> None:
        """Check the settings against the table. The features are read only when first needed."""
        limit = TimeLimit(settings.time_limit_s, time.monotonic())
        self.settings = settings
        self.allocate = allocate
        self.sizing = Sizing(settings)
        self.max_bytes = self.sizing.max_bytes
        chosen, notices = choose_schema(source, settings, like)
        self.schema, left_out = self.sizing.exportable(chosen)
        self.time_limit = limit.for_table(source.row_count, len(self.schema.columns))
        self.labelled = labelled = LabelledRows.of(source, settings)
        self.classes = labelled.classes
        directions = settings.features.directions(self.schema.names).items()
        signs = {name: 1 if each == "increasing" else -1 for name, each in directions}
        self.portfolio = Portfolio(settings.algorithm, self.schema, self.classes, signs)
        # What a model was once trained with stays acceptable for one like it.
        if like is None or like.settings.algorithm != settings.algorithm:
            check_scaling(settings.algorithm.asked_scaling(), self.schema)
        has_text = any(column.type == "text" for column in self.schema.columns)
        judged = _with_positive_class_of(like, settings, self.classes)
        self.criterion = Criterion(judged, labelled, self.portfolio.allows_committee, has_text)
        if settings.features.monotone and self.criterion.positive is None:
            detail = f"features.monotone needs two classes, and there are {len(self.classes):,}."
            raise InvalidSettings("option_does_not_apply", detail)
        self.monotone = {name: s if self.criterion.positive else -s for name, s in signs.items()}
        """As `Problem.monotone`."""
        self.notices = [*notices, *left_out, *labelled.notices]
        self.second: LabelledRows | None = None
        """The rows of a separate validation dataset, if there is one."""
        if settings.validation.implied_method == "dataset":
            if validation_source is None:
                raise ValueError("the validation method 'dataset' needs a validation source")
            self.schema.check_fits(validation_source, "The validation dataset")
            self.second = LabelledRows.of(validation_source, settings, self.classes)
            self.notices += self.second.notices
            find_segment_columns(validation_source, settings.segment_by)
        find_segment_columns(source, settings.segment_by)
        self.encoders = TextEncoders(source, self.schema, settings, encoders or AvailableEncoders())
        self._held_out: dict[int, Examples] = {}

    @cached_property
    def examples(self) -> Examples:
        return self.labelled.read(self.schema, self.allocate)

    @cached_property
    def ranges(self) -> Ranges:
        return Ranges.of(self.schema, self.examples.values)

    @cached_property
    def identities(self) -> Indices:
        """A number per row, shared by its copies."""
        return identify_rows(self.schema, self.examples.values)

    @cached_property
    def plan(self) -> SplitPlan:
        validation = self.settings.validation
        if validation.implied_method in ("none", "dataset"):
            description: dict[str, object] = {"method": validation.implied_method}
            notices = self._second_rows[1] if self._second_rows else []
            return SplitPlan([], np.zeros(0, np.intp), description, notices)
        arguments = self.labelled, self.identities, validation, self.settings.seed
        if not self.portfolio.spans_kinds:
            return plan_splits(*arguments)
        return plan_search(*arguments, bags=self.portfolio.has_bagged_lanes)

    @cached_property
    def folds(self) -> Sequence[int]:
        """The splits that candidates are now fitted and judged on; none if nothing is held out."""
        return range(1 if self.second else self.plan.searched or len(self.plan.splits))

    def read(self) -> None:
        """Read and split the rows now, and not when they are first needed."""
        _ = self.examples, self.folds

    @property
    def spare_folds(self) -> list[int]:
        """The splits that the search has not used, if every row is to be held out once."""
        every = range(len(self.plan.splits) if self.plan.holds_out_every_row else 0)
        return [fold for fold in every if fold not in self.folds]

    def use_folds(self, folds: Sequence[int]) -> None:
        self.folds = folds
        vars(self).pop("evaluator", None)

    def held_out(self, fold: int) -> Examples:
        if self._second_rows is not None:
            return self._second_rows[0]
        if fold not in self._held_out:
            rows = self.plan.splits[fold].held_out
            self._held_out[fold] = self.examples.take(rows, self.allocate)
        return self._held_out[fold]

    def describe_split(self, folds: Sequence[int]) -> dict[str, object]:
        """How rows were held out, for metrics that rest on these folds alone."""
        description, count = dict(self.plan.description), len(folds)
        if description.get("folds", count) != count:
            held_out = sum(len(self.held_out(fold)) for fold in folds)
            description |= {"folds": count, "fraction": held_out / count / len(self.examples)}
            if count == 1:
                description |= {"method": "holdout"}
                del description["folds"]
        return description

    @cached_property
    def _second_rows(self) -> tuple[Examples, list[Notice]] | None:
        """A validation dataset's rows without copies of training rows, and any warning."""
        if self.second is None:
            return None
        rows = self.second.read(self.schema, self.allocate)
        return without_copies(self.schema, rows, self.examples)

    @cached_property
    def evaluator(self) -> Evaluator:
        labels = np.concatenate([each.labels for each in map(self.held_out, self.folds)])
        weights = np.concatenate([each.row_weights for each in map(self.held_out, self.folds)])
        groups = np.arange(len(labels))
        if self.second is None:
            groups = np.concatenate(
                [self.plan.groups[self.plan.splits[fold].held_out] for fold in self.folds]
            )
        groups = np.unique(groups, return_inverse=True)[1]
        parts = np.random.default_rng(self.settings.seed).permutation(groups.max() + 1) % PARTS
        return Evaluator(
            self.criterion.name,
            labels,
            weights,
            parts[groups],
            self.criterion.weighted_costs,
            self.criterion.positive,
        )


def _with_positive_class_of(
    like: Classifier | None, settings: TrainingSettings, classes: tuple[str, ...]
) -> TrainingSettings:
    """A decision or a direction must not turn round because the other class is now the rarer."""
    is_bound = settings.decision or settings.features.monotone
    if like and like.classes == classes and is_bound and settings.positive_class is None:
        return settings.model_copy(update={"positive_class": like.positive_class})
    return settings
