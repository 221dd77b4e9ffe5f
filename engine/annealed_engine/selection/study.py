"""A study: one job's rows and splits, and the problem that each fold poses to a learner.

It follows from the table and the settings alone, so every worker can build the same one and be
sent nothing but trials.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.columns.values import Strings
from annealed_engine.features.base import TrainingRows
from annealed_engine.features.encoders import EncodingStyle, fit_encoding, share_terms
from annealed_engine.features.encoding import Encoding
from annealed_engine.learners.base import Context, Problem
from annealed_engine.learners.kinds import learner_for
from annealed_engine.learners.stopping import StoppingRows
from annealed_engine.numerics.arrays import Indices
from annealed_engine.selection.class_names import as_texts, with_class_names
from annealed_engine.selection.distillation import taught
from annealed_engine.selection.examples import Examples
from annealed_engine.selection.folds import Folds
from annealed_engine.settings import OF_PROBABILITIES, LearnerOptions

_CACHED_VALUES = 50_000_000
"""About 200 MB of encoded folds are kept between trials."""
_VOCABULARY_SHARE, _BYTES_PER_LEVEL = 0.6, 5
"""What categories and terms may take of `max_bytes`, and about what the name of one takes."""


@dataclass(frozen=True, eq=False)
class Compression:
    """How a fit is to be made small: by a limit on its size, by a teacher, or by both."""

    max_bytes: int | None = None
    teachers: Mapping[int | None, Classifier] = field(default_factory=dict)
    """For each fold, one that never saw its held-out rows; under `None`, that for every row."""

    def teaches(self, options: LearnerOptions) -> bool:
        return bool(self.teachers) and learner_for(options).can_be_taught(options)

    def on_fold(self, fold: int) -> "Compression":
        """Without the other folds' teachers, which a worker need not be sent."""
        return replace(self, teachers={at: x for at, x in self.teachers.items() if at == fold})


UNCOMPRESSED = Compression()
SMALLEST = Compression(max_bytes=1)
"""Under it every learner makes the smallest model that it can, whatever the job's own limit."""


class Study(Folds):
    """A job's folds as problems: encoded as a learner wants them, within a size, taught or not."""

    @cached_property
    def _problems(self) -> dict[tuple[object, ...], Problem]:
        return {}

    @cached_property
    def _shared_encodings(self) -> dict[EncodingStyle, Encoding]:
        return {}

    def problem(
        self,
        options: LearnerOptions,
        fold: int | None = None,
        compression: Compression = UNCOMPRESSED,
    ) -> Problem:
        """The problem of a fold's training rows or, without a fold, of every row."""
        style = self._style(options, compression.max_bytes)
        is_shared = fold is not None and compression.max_bytes is None and self.adds_up(options)
        is_taught = compression.teaches(options)
        key = fold, style, compression.max_bytes, is_shared, is_taught
        if key not in self._problems:
            if sum(map(_value_count, self._problems.values())) > _CACHED_VALUES:
                self._problems.clear()
            rows = self._rows_of(fold)
            encoding = (
                self.shared_encoding(options).for_fold(rows)
                if is_shared
                else fit_encoding(rows, style)
            )
            problem = self._problem(rows, encoding, compression.max_bytes)
            if is_taught:
                is_final = fold is None or self.second is not None
                weights = self.criterion.class_weights
                problem = taught(problem, compression.teachers[fold], weights, is_final=is_final)
            elif fold is not None:
                held_out = self.held_out(fold)
                weights = self.criterion.fit_weights(held_out)
                stopping = StoppingRows(held_out.values, held_out.labels, weights)
                problem = replace(problem, stopping_rows=stopping)
            if style.text in ("embeddings", "both") and not is_taught:
                problem = with_class_names(problem, self._class_names)
            self._problems[key] = problem
        return self._problems[key]

    def accepted(
        self, tried: Iterable[LearnerOptions], fold: int | None, compression: Compression
    ) -> Iterator[LearnerOptions]:
        """Those of the settled options that their learners accept, once the fold is encoded."""
        return self.portfolio.accepted(
            tried, lambda x: learner_for(x).check_encoded(x, self.problem(x, fold, compression))
        )

    def problem_on(self, chosen: Indices, options: LearnerOptions) -> Problem:
        """The problem of some rows, with no stopping rows and no teacher."""
        rows = self._rows(self.examples.take(chosen, self.allocate), chosen)
        return self._problem(rows, fit_encoding(rows, self._style(options, None)), None)

    def adds_up(self, options: LearnerOptions) -> bool:
        """Whether the fits of the final folds, added up, take the place of a fit on every row."""
        return bool(self.plan.final) and self.portfolio.is_bagged(options)

    def shared_encoding(self, options: LearnerOptions) -> Encoding:
        """The encoding of every row. Bagged fits take its columns, so they can be added up."""
        style = self._style(options, None)
        if style not in self._shared_encodings:
            self._shared_encodings[style] = fit_encoding(self._rows_of(None), style)
        return self._shared_encodings[style]

    def embeds(self, options: LearnerOptions) -> bool:
        """Whether a lane reads some text through a sentence encoder."""
        style = learner_for(options).style(options)
        return self.encoders.embeds(style) and not self.portfolio.is_bagged(options)

    def embed(self, context: Context) -> None:
        """Embed the texts. A worker that is lent a trial does so unasked, from what was stored."""
        if self.encoders.chosen is None:
            tables = [self.examples, *([self.held_out(0)] if self.second else [])]
            splits = self.plan.splits
            training = splits[0].training if splits else np.arange(len(self.examples))
            self.encoders.embed(tables, training, self._class_names, context, self.allocate)

    @cached_property
    def _class_names(self) -> Strings:
        return as_texts(self.classes, len(self.examples))

    def release(self) -> None:
        """Free the matrices."""
        self._problems.clear()

    def _style(self, options: LearnerOptions, max_bytes: int | None) -> EncodingStyle:
        """The learner's style, as this job's embeddings, size limit and bagging change it."""
        learner = learner_for(options)
        style = replace(learner.style(options), monotone=tuple(self.monotone))
        if self.portfolio.is_bagged(options):
            encoders = tuple(each for each in style.encoders if each.columns != "text")
            style = replace(style, encoders=encoders)
        if self.embeds(options):
            self.embed(Context())
            style = self.encoders.restyled(style)
        if max_bytes is not None and learner.stops_early and not style.max_terms:
            total = int(_VOCABULARY_SHARE * max_bytes) // (_BYTES_PER_LEVEL + len(self.classes))
            style = replace(style, max_terms=share_terms(self.schema, self.examples.values, total))
        return style

    def _rows_of(self, fold: int | None) -> TrainingRows:
        if fold is None or self.second is not None:
            return self._rows(self.examples, slice(None))
        chosen = self.plan.splits[fold].training
        side = self._first_side if fold == 0 else self.examples.take(chosen, self.allocate)
        return self._rows(side, chosen)

    @cached_property
    def _first_side(self) -> Examples:
        """Kept, since every lane holds on to it, and would otherwise hold a copy of its own."""
        return self.examples.take(self.plan.splits[0].training, self.allocate)

    def _rows(self, examples: Examples, chosen: Indices | slice) -> TrainingRows:
        is_weighted = examples.weights is not None or self.criterion.class_weights is not None
        weights = self.criterion.fit_weights(examples) if is_weighted else None
        return TrainingRows(
            self.schema,
            examples.values,
            examples.labels,
            len(self.classes),
            weights,
            self.settings.seed,
            self.time_limit.check,
            self.plan.groups[chosen] if len(self.plan.groups) else None,
            self.allocate,
        )

    def _problem(self, rows: TrainingRows, encoding: Encoding, max_bytes: int | None) -> Problem:
        spare_bytes = 0
        if max_bytes is not None:
            spare_bytes = self.sizing.spare_bytes(max_bytes, self.schema, encoding, self.classes)
        return Problem(
            **vars(rows),
            encoding=encoding,
            classes=self.classes,
            costs=self.criterion.costs,
            max_bytes=max_bytes,
            spare_bytes=spare_bytes,
            judged_by_probabilities=self.criterion.name in OF_PROBABILITIES,
            monotone=self.monotone,
        )


def _value_count(problem: Problem) -> float:
    """About how many float32 values its matrix and its rows take."""
    encoding = problem.encoding
    per_row = encoding.width if encoding.is_dense else 2 * encoding.fill
    return len(problem.labels) * (per_row + 2 * len(problem.values.positions))
