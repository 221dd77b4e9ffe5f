"""One job's rows and splits, and the fits that can be run on them.

A study follows from the table and the settings alone, so every worker can build the same one
and be sent nothing but small tasks.
"""

import time
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from annealed_engine.classifier.calibration import Calibration, ScoredRows
from annealed_engine.classifier.costs import (
    balancing_weights,
    class_weights,
    cost_matrix,
)
from annealed_engine.classifier.fitted import Classifier
from annealed_engine.classifier.members import Member
from annealed_engine.columns.table import TableSource
from annealed_engine.errors import Notice
from annealed_engine.explanations import column_importance
from annealed_engine.features.base import TrainingRows
from annealed_engine.features.encoders import EncodingStyle, fit_encoding
from annealed_engine.learners.base import Context, Fit, Problem, Step
from annealed_engine.learners.classes import unit_costs
from annealed_engine.learners.kinds import LEARNERS
from annealed_engine.numerics.arrays import Allocate, Floats, Indices
from annealed_engine.selection.comparison import PARTS, Judge
from annealed_engine.selection.examples import Examples, LabelledRows, choose_schema
from annealed_engine.selection.repeats import identify_rows, without_copies
from annealed_engine.selection.splits import thinned
from annealed_engine.selection.validation import Plan, plan_splits
from annealed_engine.settings import AutoOptions, LearnerOptions, Objective, TrainingSettings
from annealed_engine.structures.pooling import Pooling

SKEWED_SHARE = 0.8
"""Classes are skewed when the commonest holds this share of the rows."""
AUTO_SEARCH_ROWS = 100_000
_CACHED_CELLS = 50_000_000


@dataclass(frozen=True, eq=False)
class Task:
    """One candidate on one fold."""

    candidate: int
    fold: int
    options: LearnerOptions
    start: Fit | None
    progress: float
    deadline: float | None
    """On the clock of `time.time`, which is the one that machines share."""
    is_needed: bool
    """Whether to run even when time is up, because there is no model yet."""


@dataclass(frozen=True, eq=False)
class Result:
    fit: Fit
    scored: ScoredRows
    seconds: float


@dataclass(frozen=True, eq=False)
class Tuning:
    """What held-out rows settle about a fit after it is made."""

    calibration: Calibration
    leaning: float = 0.0
    """A missed row costs its class's rarity to this power: 0 is no favour, and 1 is balance."""


class Study:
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
        self.started = time.monotonic()
        self.settings = settings
        self.allocate = allocate
        self.is_auto = isinstance(settings.algorithm, AutoOptions)
        self.max_bytes: int | None = getattr(settings.algorithm, "max_bytes", None)
        self.schema, notices = choose_schema(source, settings, like)
        self.labelled = labelled = LabelledRows.of(source, settings)
        self.classes = labelled.classes
        self.costs = cost_matrix(settings.costs, self.classes)
        self.class_weights = class_weights(
            settings.class_weight, self.classes, labelled.labels, labelled.weights
        )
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
    def objective(self) -> Objective:
        if self.settings.optimize is not None:
            return self.settings.optimize
        if self.costs is not None or self.class_weights is not None:
            return "cost"
        totals = np.bincount(self.labelled.labels, self.labelled.weights)
        return "log_loss" if totals.max() >= SKEWED_SHARE * totals.sum() else "error"

    @cached_property
    def weighted_costs(self) -> Floats:
        costs = unit_costs(len(self.classes)) if self.costs is None else self.costs
        return costs if self.class_weights is None else self.class_weights[:, None] * costs

    @property
    def leanings(self) -> tuple[float, ...]:
        """Those worth trying. Macro F1 counts a rare class as much as a common one."""
        is_open = self.objective == "macro_f1" and self.costs is None and self.class_weights is None
        return (0.0, 0.25, 0.5, 0.75, 1.0) if is_open else (0.0,)

    @cached_property
    def _rarities(self) -> Floats:
        return balancing_weights(self.labelled.labels, self.labelled.weights, len(self.classes))

    @cached_property
    def judge(self) -> Judge:
        labels = np.concatenate([each.labels for each in self.held_out])
        weights = np.concatenate([_weights_of(each) for each in self.held_out])
        units = np.arange(len(labels))
        if self.second is None:
            units = np.concatenate([self.plan.units[split.held_out] for split in self.plan.splits])
        units = np.unique(units, return_inverse=True)[1]
        parts = np.random.default_rng(self.settings.seed).permutation(units.max() + 1) % PARTS
        return Judge(self.objective, labels, weights, parts[units], self.weighted_costs)

    def problem(self, options: LearnerOptions, fold: int | None = None) -> Problem:
        """The training side of a fold or, without one, every row."""
        if self.second is not None:
            fold = None
        key = fold, LEARNERS[options.kind].style(options)
        if key not in self._problems:
            if sum(map(_cells, self._problems.values())) > _CACHED_CELLS:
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
        if self.class_weights is not None:
            weights = _weights_of(examples) * self.class_weights[examples.labels]
        seed = self.settings.seed
        rows = TrainingRows(
            self.schema, examples.values, examples.labels, len(self.classes), weights, seed
        )
        return Problem(
            schema=self.schema,
            values=examples.values,
            encoding=fit_encoding(rows, LEARNERS[options.kind].style(options)),
            labels=examples.labels,
            classes=self.classes,
            weights=weights,
            costs=self.costs,
            allocate=self.allocate,
            max_bytes=self.max_bytes,
            judged_by_probabilities=self.objective in ("log_loss", "average_precision"),
            seed=seed,
        )

    def run(self, task: Task, context: Context) -> Result | None:
        """Fit a candidate on a fold and score its held-out rows; `None` if time was up."""
        began = time.monotonic()
        deadline = None if task.deadline is None else began + task.deadline - time.time()
        if deadline is not None and deadline <= began and not task.is_needed:
            return None

        def report(step: Step) -> None:
            if task.fold == 0:
                context.report(step | {"candidate": task.candidate, "progress": task.progress})

        inner = Context(self.settings.seed, context.threads, deadline, context.pulse, report)
        problem = self.problem(task.options, task.fold)
        fit = LEARNERS[task.options.kind].fit(problem, task.options, inner, task.start)
        return Result(fit, self.score(fit, task.fold), time.monotonic() - began)

    def score(self, fit: Fit, fold: int) -> ScoredRows:
        rows = self.held_out[fold]
        scores = fit.structure.scores(fit.encoding.transform(rows.values, self.allocate))
        pooling = Pooling(fit.structure.cell_classes, len(self.classes))
        return ScoredRows(pooling(scores), rows.labels, _weights_of(rows))

    def is_tilted(self, options: LearnerOptions) -> bool:
        """Whether costs or class weights enter the fit, and so bend its scores."""
        return self.class_weights is not None or (
            self.costs is not None and LEARNERS[options.kind].fits_costs
        )

    def classifier(
        self, fit: Fit, options: LearnerOptions, tuning: Tuning | None = None
    ) -> Classifier:
        decision_costs = None
        if not LEARNERS[options.kind].fits_costs and self.costs is not None:
            # Calibration takes the class weights out of the probabilities, so the costs bear them.
            decision_costs = self.costs if tuning is None else self.weighted_costs
        elif tuning is not None and tuning.leaning:
            decision_costs = self._rarities[:, None] ** tuning.leaning * self.weighted_costs
        schema = self.schema
        if not LEARNERS[options.kind].style(options).encoders:
            # Rules ask for the columns that they mention, and no others.
            used = {name for column in fit.encoding.columns for name in column.sources}
            schema = replace(schema, columns=tuple(c for c in schema.columns if c.name in used))
        return Classifier(
            schema=schema,
            members=(Member(fit.encoding, fit.structure),),
            classes=self.classes,
            calibration=tuning.calibration if tuning else Calibration.identity(len(self.classes)),
            decision_costs=decision_costs,
            settings=self.settings,
            algorithm=options,
            summary=fit.summary,
        )

    def with_importance(self, classifier: Classifier) -> Classifier:
        rows, rng = self.examples, np.random.default_rng(self.settings.seed)
        importance = column_importance(classifier, rows.values, rows.labels, rng)
        return replace(classifier, importance=importance)


def _weights_of(examples: Examples) -> Floats:
    return np.ones(len(examples), np.float32) if examples.weights is None else examples.weights


def _cells(problem: Problem) -> float:
    encoding = problem.encoding
    per_row = encoding.width if encoding.is_dense else 2 * encoding.fill
    return len(problem.labels) * (per_row + 2 * len(problem.values.positions))
