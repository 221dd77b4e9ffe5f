"""The preset `neighbours`: many prototypes among the embeddings of texts, and no descent.

They are the k-means centres of each class, or its rows if it has few. A row's nearest neighbours
err elsewhere than a linear model does, so a committee gains by having both.
"""

import numpy as np

from annealed_engine.columns.schema import Schema
from annealed_engine.features.encoders import Assignment, EncodingStyle, tf_idf
from annealed_engine.learners.annealing import heuristics
from annealed_engine.learners.annealing.clusters import ROWS_PER_CLUSTER, cluster_classes, nearest
from annealed_engine.learners.annealing.options import PrototypeOptions, check_size, least_width
from annealed_engine.learners.annealing.training_set import Rows
from annealed_engine.learners.base import Context, Fit, Learner, Problem, Proposal
from annealed_engine.numerics.precision import byte_precision
from annealed_engine.options import settled
from annealed_engine.structures.metric import Metric
from annealed_engine.structures.prototype import Prototypes

_MOST_PER_CLASS, _MOST_IN_ALL = 32, 4_000
"""More gain little, and each takes a byte for every dimension."""
_METRIC = Metric(np.array([1.5], np.float32))
"""Under it, distances between embeddings are near to log probabilities before any calibration."""
_QUANTILES = np.linspace(0, 1, 33)
"""Stored of the rows' distances to their prototypes: one for about every 3%."""


class NeighboursLearner(Learner[PrototypeOptions]):
    """The variant of the kind `prototype` that this preset asks for."""

    options = PrototypeOptions
    fits_costs = True

    def style(self, options: PrototypeOptions) -> EncodingStyle:
        texts = (Assignment(tf_idf, "text"),)
        return EncodingStyle(encoders=texts, max_terms=heuristics.FEWEST_TERMS, text="embeddings")

    def check(self, options: PrototypeOptions, schema: Schema, classes: tuple[str, ...]) -> None:
        check_size((options.prototypes_per_class or 1) * len(classes), least_width(schema))

    def check_encoded(self, options: PrototypeOptions, problem: Problem) -> None:
        count = settled(options.prototypes_per_class)
        check_size(count * len(problem.classes), problem.encoding.width)

    def settle(self, options: PrototypeOptions, problem: Problem) -> PrototypeOptions:
        most = int(np.clip(_MOST_IN_ALL // len(problem.classes), 1, _MOST_PER_CLASS))
        return options.completed_by({"prototypes_per_class": most})

    def forecast(self, proposal: Proposal[PrototypeOptions], problem: Problem) -> float:
        return 0.01 + 1e-7 * len(problem.labels) * problem.row_multiplications

    def fit(
        self,
        problem: Problem,
        options: PrototypeOptions,
        context: Context,
        start: Fit | None = None,
    ) -> Fit:
        problem = problem.real
        count, rng = settled(options.prototypes_per_class), np.random.default_rng(context.seed)
        weights = np.ones(len(problem.labels), np.float32)
        if problem.weights is not None:
            weights = problem.weights
        rows = Rows(problem.matrix, problem.labels, weights)
        rows = rows.thin(ROWS_PER_CLUSTER * count * len(problem.classes), rng)
        found = []
        for label in np.unique(rows.labels):
            context.check_cancelled()
            own = rows.take(np.flatnonzero(rows.labels == label))
            found.append(cluster_classes(own, np.array([count]), rng))
        centres, classes = map(np.concatenate, zip(*found, strict=True))
        centres = byte_precision(centres)
        winners, scores = nearest(rows, centres, _METRIC, classes)
        # Support counts rows, whatever they weigh, and a row that was kept stands for several.
        sizes = np.bincount(problem.labels, weights > 0)
        stands_for = sizes[rows.labels] / np.bincount(rows.labels)[rows.labels]
        support = np.bincount(winners, stands_for, len(centres)).round().astype(np.int32)
        distances = np.maximum(_METRIC.lengths(rows.matrix) - scores, 0)
        # Copies of one text would otherwise make several prototypes.
        kept = support > 0
        quantiles = np.quantile(distances, _QUANTILES).astype(np.float32)
        prototypes = Prototypes(centres[kept], _METRIC, classes[kept], support[kept], quantiles)
        return Fit(problem.encoding, prototypes, "converged")
