"""One job's rows and splits, and the problem that each fold poses.

A study follows from the table and the settings alone, so every worker can build the same one
and be sent nothing but small trials.
"""

import time
from dataclasses import replace
from functools import cached_property

import numpy as np

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.classifier.ranges import Ranges
from annealed_engine.columns.table import TableSource
from annealed_engine.errors import Notice
from annealed_engine.features.base import TrainingRows
from annealed_engine.features.encoders import EncodingStyle, fit_encoding
from annealed_engine.learners.base import Problem
from annealed_engine.learners.kinds import LEARNERS
from annealed_engine.numerics.arrays import Allocate, Indices
from annealed_engine.selection.comparison import PARTS, Judge
from annealed_engine.selection.criterion import Criterion
from annealed_engine.selection.examples import Examples, LabelledRows, choose_schema
from annealed_engine.selection.repeats import identify_rows, without_copies
from annealed_engine.selection.splits import thinned
from annealed_engine.selection.time_limit import TimeLimit
from annealed_engine.selection.validation import Plan, plan_splits
from annealed_engine.settings import AutoOptions, LearnerOptions, TrainingSettings

AUTO_SEARCH_ROWS = 100_000
"""`auto` searches on at most this many rows, which bounds its cost. The refit takes them all."""
_CACHED_VALUES = 50_000_000
"""About 200 MB of encoded folds are kept between trials."""


class Study:
    """One job's labelled rows, their splits, and the problem that each split poses."""

    def __init__(
        self,
        source: TableSource,
        settings: TrainingSettings,
        *,
        validation_source: TableSource | None = None,
        like: Classifier | None = None,
        allocate: Allocate = np.zeros,
    ) -> None:
        """Check the settings against the table. The features are read only when first needed."""
        self.time_limit = TimeLimit(settings.time_limit_s, time.monotonic())
        self.settings = settings
        self.allocate = allocate
        auto = settings.algorithm if isinstance(settings.algorithm, AutoOptions) else None
        self.inherits_algorithm = like is not None and like.settings.algorithm == settings.algorithm
        self.is_auto = auto is not None
        self.max_bytes = auto.max_bytes if auto else None
        self.schema, notices = choose_schema(source, settings, like)
        self.labelled = labelled = LabelledRows.of(source, settings)
        self.classes = labelled.classes
        self.criterion = Criterion(settings, labelled)
        self.notices = [*notices, *labelled.notices]
        self.second: LabelledRows | None = None
        if settings.validation.implied_method == "dataset":
            if validation_source is None:
                raise ValueError("the validation method 'dataset' needs a validation source")
            self.schema.check_fits(validation_source, "The validation dataset")
            self.second = LabelledRows.of(validation_source, settings, self.classes)
            self.notices += self.second.notices
        self._problems: dict[tuple[int | None, EncodingStyle], Problem] = {}

    @cached_property
    def examples(self) -> Examples:
        return self.labelled.read(self.schema, self.allocate)

    @cached_property
    def ranges(self) -> Ranges:
        return Ranges.of(self.schema, self.examples.values)

    @cached_property
    def identities(self) -> Indices:
        return identify_rows(self.schema, self.examples.values)

    @cached_property
    def plan(self) -> Plan:
        validation = self.settings.validation
        if validation.implied_method in ("none", "dataset"):
            description: dict[str, object] = {"method": validation.implied_method}
            notices = self._fresh_rows[1] if self._fresh_rows else []
            return Plan([], np.zeros(0, np.intp), description, notices)
        plan = plan_splits(self.labelled, self.identities, validation, self.settings.seed)
        if not self.is_auto:
            return plan
        rng, labels = np.random.default_rng(self.settings.seed), self.labelled.labels
        return replace(
            plan, splits=[thinned(s, labels, AUTO_SEARCH_ROWS, rng) for s in plan.splits]
        )

    @cached_property
    def held_out(self) -> list[Examples]:
        """One entry per fold; none if nothing is held out."""
        if self._fresh_rows is not None:
            return [self._fresh_rows[0]]
        return [self.examples.take(split.held_out, self.allocate) for split in self.plan.splits]

    @cached_property
    def _fresh_rows(self) -> tuple[Examples, list[Notice]] | None:
        if self.second is None:
            return None
        rows = self.second.read(self.schema, self.allocate)
        return without_copies(self.schema, rows, self.examples)

    @cached_property
    def judge(self) -> Judge:
        labels = np.concatenate([each.labels for each in self.held_out])
        weights = np.concatenate([each.row_weights for each in self.held_out])
        units = np.arange(len(labels))
        if self.second is None:
            units = np.concatenate([self.plan.units[split.held_out] for split in self.plan.splits])
        units = np.unique(units, return_inverse=True)[1]
        parts = np.random.default_rng(self.settings.seed).permutation(units.max() + 1) % PARTS
        return Judge(
            self.criterion.name,
            labels,
            weights,
            parts[units],
            self.criterion.weighted_costs,
            self.criterion.positive,
        )

    def keep_first_fold(self) -> None:
        """Validate on the first fold alone from now on, for want of time for the others."""
        if len(self.plan.splits) > 1:
            self.held_out, splits = self.held_out[:1], self.plan.splits[:1]
            fraction = len(splits[0].held_out) / len(self.examples)
            description = self.plan.description | {"method": "holdout", "fraction": fraction}
            del description["folds"]
            self.plan = replace(self.plan, splits=splits, description=description)
            vars(self).pop("judge", None)

    def problem(self, options: LearnerOptions, fold: int | None = None) -> Problem:
        """The training side of a fold or, without one, every row."""
        if self.second is not None:
            fold = None
        key = fold, LEARNERS[options.kind].style(options)
        if key not in self._problems:
            if sum(map(_value_count, self._problems.values())) > _CACHED_VALUES:
                self._problems.clear()
            self._problems[key] = self.problem_on(self._training_side(fold), options)
        return self._problems[key]

    def _training_side(self, fold: int | None) -> Examples:
        if fold is None:
            return self.examples
        if fold == 0:
            return self._first_training_side
        return self.examples.take(self.plan.splits[fold].training, self.allocate)

    @cached_property
    def _first_training_side(self) -> Examples:
        """Kept, since every lane holds on to it, and would otherwise hold a copy of its own."""
        return self.examples.take(self.plan.splits[0].training, self.allocate)

    def problem_on(self, examples: Examples, options: LearnerOptions) -> Problem:
        weights = examples.weights
        if self.criterion.class_weights is not None:
            weights = examples.row_weights * self.criterion.class_weights[examples.labels]
        seed, check_time = self.settings.seed, self.time_limit.check
        rows = TrainingRows(
            self.schema,
            examples.values,
            examples.labels,
            len(self.classes),
            weights,
            seed,
            check_time,
        )
        return Problem(
            schema=self.schema,
            values=examples.values,
            encoding=fit_encoding(rows, LEARNERS[options.kind].style(options)),
            labels=examples.labels,
            classes=self.classes,
            weights=weights,
            costs=self.criterion.costs,
            allocate=self.allocate,
            max_bytes=self.max_bytes,
            judged_by_probabilities=self.criterion.name in ("log_loss", "average_precision"),
            seed=seed,
            check_time=check_time,
        )


def _value_count(problem: Problem) -> float:
    encoding = problem.encoding
    per_row = encoding.width if encoding.is_dense else 2 * encoding.fill
    return len(problem.labels) * (per_row + 2 * len(problem.values.positions))
