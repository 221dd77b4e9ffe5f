"""A model's training profile: its training rows and held-out answers, counted into bins.

Later rows are counted into the same bins, so counts from any process add up, and keep no row.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, NamedTuple, TypeAlias

import numpy as np
from pydantic import Field

from annealed_engine.classifier.familiarity.scale import Familiarity
from annealed_engine.classifier.histograms import Binned, NumberBins, SparseBins, TermBins
from annealed_engine.columns.schema import Schema
from annealed_engine.columns.values import Values
from annealed_engine.numerics.arrays import Doubles, Floats, Indices

Bins: TypeAlias = Annotated[NumberBins | TermBins | SparseBins, Field(discriminator="kind")]


class Answers(NamedTuple):
    """The sums over some answers, as they lie at the end of a vector of counts."""

    probabilities: Doubles
    labels: Doubles
    abstained: float
    errors: float
    """Expected: the sum, over the rows with a label, of the probability that it is wrong."""

    @property
    def rows(self) -> int:
        return round(float(self.labels.sum() + self.abstained))


@dataclass(frozen=True, eq=False)
class TrainingProfile:
    """Bins for every column of a model, and what training put into them."""

    bins: tuple[Bins, ...]
    classes: tuple[str, ...]
    counts: Floats
    """As `count` would give them."""
    familiarity: Familiarity | None = None
    """Training finds it if it holds rows out."""

    def __post_init__(self) -> None:
        if self.counts.shape != (self.starts[-1] + 2 * len(self.classes) + 2,):
            raise ValueError("the profile needs one count per bin")
        if not (np.isfinite(self.counts) & (self.counts >= 0)).all():
            raise ValueError("a count of the profile is negative or not finite")
        if not np.add.reduceat(self.counts[: -len(self.classes) - 2], self.starts).all():
            raise ValueError("a column of the profile has no rows")

    @classmethod
    def of(
        cls,
        schema: Schema,
        values: Values,
        classes: tuple[str, ...],
        decisions: Indices,
        probabilities: Floats,
    ) -> "TrainingProfile":
        """The answers need not be for these rows, and are better for rows that were held out."""
        fitted: list[tuple[Bins, Doubles]] = [NumberBins.fit(schema, values)]
        fitted += [TermBins.fit(column, values) for column in schema.words]
        if schema.sparse_width:
            fitted.append(SparseBins.fit(schema, values))
        bins, counts = zip(*fitted, strict=True)
        answers = _count_answers(decisions, probabilities)
        return cls(bins, classes, np.concatenate([*counts, answers], dtype=np.float32))

    def with_answers(self, decisions: Indices, probabilities: Floats) -> "TrainingProfile":
        """For the same fit under another decision."""
        parts = self.counts[: self.starts[-1]], _count_answers(decisions, probabilities)
        return replace(self, counts=np.concatenate(parts, dtype=np.float32))

    @cached_property
    def columns(self) -> list[Binned]:
        return [column for each in self.bins for column in each.columns]

    @cached_property
    def starts(self) -> Indices:
        """Where each column's counts start, and lastly those of the answers."""
        return np.cumsum([0, *(column.size for column in self.columns)])

    def count(self, values: Values, decisions: Indices, probabilities: Floats) -> Doubles:
        """Some rows and their answers, as a vector that may be added to others."""
        counts = [each.count(values) for each in self.bins]
        return np.concatenate([*counts, _count_answers(decisions, probabilities)])

    def answers(self, counts: Doubles) -> Answers:
        sums, classes = counts[self.starts[-1] :], len(self.classes)
        return Answers(sums[:classes], sums[classes:-2], float(sums[-2]), float(sums[-1]))

    def labels(self, place: int) -> list[str]:
        """What each bin of a column holds."""
        column = self.columns[place]
        return next(each.labels(column.name) for each in self.bins if column in each.columns)


def _count_answers(decisions: Indices, probabilities: Floats) -> Doubles:
    (labelled,) = np.nonzero(decisions >= 0)
    labels = np.bincount(decisions[labelled], minlength=probabilities.shape[1])
    right = probabilities[labelled, decisions[labelled]].sum(dtype=np.float64)
    rest = len(decisions) - len(labelled), max(len(labelled) - right, 0)
    return np.concatenate([probabilities.sum(axis=0, dtype=np.float64), labels, rest])
