"""How a nearest-prototype classifier is started, restrained, grown and finished."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from annealed_engine.learners.annealing import clusters, growth, metric_learning
from annealed_engine.learners.annealing.cooling import Design, State
from annealed_engine.learners.annealing.network import half_precision, squared_norm
from annealed_engine.learners.annealing.objective import Runner
from annealed_engine.learners.annealing.options import PrototypeOptions, settled
from annealed_engine.learners.annealing.prototype_network import PrototypeNetwork, Restraints
from annealed_engine.learners.annealing.schedule import Exchanges
from annealed_engine.learners.annealing.task import Task
from annealed_engine.numerics.arrays import Floats, Indices
from annealed_engine.numerics.blocks import row_blocks
from annealed_engine.structures.prototype import Prototypes

_HARDNESS = 2.0
_JITTER = 0.01
"""Of a column's standard deviation."""
_PULL_PER_COLUMN, _MOST_PULL = 0.012, 0.5
_FENCE = 30.0
_SLIGHT_WEIGHT = 1e-3
_TINY_MODEL = 150
_ROWS_PER_PROTOTYPE_AND_EXCHANGE = 15
_QUANTILES = 51


class PrototypeDesign(Design[Prototypes]):
    makes = Prototypes

    def __init__(self, task: Task, options: PrototypeOptions) -> None:
        self.task, self._options = task, options
        self._is_paper = options.preset == "paper"
        self.hardness = 1.0 if self._is_paper else _HARDNESS
        self.from_centroid = options.start == "centroid"
        if options.prototypes:
            self._counts = clusters.share_out(task, options.prototypes)
        else:
            self._counts = np.minimum(task.class_sizes, settled(options.prototypes_per_class))
        self._total = int(self._counts.sum())
        if options.growth:
            self.exchanges = _plan_exchanges(task, self._total)

    @property
    def caution(self) -> float:
        return 0.0 if self._is_paper else super().caution

    def seed(self, rng: np.random.Generator) -> Prototypes:
        task = self.task
        if self.from_centroid:
            labels = np.repeat(task.classes, self._counts)
            centres, gamma = np.tile(task.mean, (len(labels), 1)), 1 / task.spread
        else:
            centres, labels = clusters.cluster_classes(task.sample, self._counts, rng)
            gamma = 1 / (clusters.scatter(task.sample, centres) + 0.02 * task.spread)
        form = settled(self._options.metric)
        metric = metric_learning.widen(metric_learning.round_metric(gamma), form, task, rng)
        return growth.assemble(centres, labels, metric)

    def translate(self, structure: Prototypes, positions: Indices) -> Prototypes:
        return metric_learning.translate(structure, positions, self.task)

    def adapt(self, structure: Prototypes, rng: np.random.Generator) -> Prototypes | None:
        task, form = self.task, settled(self._options.metric)
        prototypes = replace(
            structure, metric=metric_learning.widen(structure.metric, form, task, rng)
        )
        if prototypes.units > self._total:
            prototypes = self._prune(prototypes)
        while (lacking := self._total - prototypes.units) > 0:
            room = np.full(len(task.costs), lacking)
            if self._options.prototypes_per_class:
                present = np.bincount(prototypes.cell_classes)[task.classes]
                room[task.classes] = self._counts - present
            grown = growth.split(prototypes, task, lacking, room, rng)
            if grown is prototypes:
                break
            prototypes = grown
        return prototypes

    def network(self, state: State[Prototypes], rng: np.random.Generator) -> PrototypeNetwork:
        task, prototypes = self.task, state.structure
        # Coincident prototypes get the same gradient, and could never part.
        noise = rng.standard_normal(prototypes.centres.shape, np.float32)
        noise *= _JITTER * np.sqrt(task.variances)
        shaken = replace(prototypes, centres=self.confine(prototypes).centres + noise)
        restraints = self._restrain(replace(state, structure=shaken))
        return PrototypeNetwork(shaken, restraints, reach=task.deviation / 2)

    def _restrain(self, state: State[Prototypes]) -> Restraints:
        task, prototypes = self.task, state.structure
        if self._is_paper:
            return Restraints(0, 0, prototypes.centres, 0, task.bounds)
        ridge = settled(self._options.regularization) / len(task.rows)
        ridge *= len(task.classes) / prototypes.units
        slopes = prototypes.as_linear()[0]
        shrinkage = ridge / 2 * squared_norm(slopes - slopes.mean(axis=1, keepdims=True))
        # The pull is in proportion to what it works against: the cost, which pushes prototypes
        # apart, the more freely in more columns, and the ridge, which draws them together.
        cost, extent = state.condition.expected_cost + 1e-3, task.spread * prototypes.units
        pull = min(_PULL_PER_COLUMN * task.rows.fill, _MOST_PULL) * cost + shrinkage
        anchors = self._find_anchors(prototypes)
        pulls = pull / extent * self._class_grips[prototypes.cell_classes, None]
        return Restraints(ridge, pulls, anchors, _FENCE * cost / extent, task.bounds)

    def _find_anchors(self, prototypes: Prototypes) -> Floats:
        """The mean of the rows that each prototype serves best within its own class.

        One that serves no row is anchored at its class's mean.
        """
        rows, classes = self.task.sample, prototypes.cell_classes
        groups = clusters.nearest(rows, prototypes.centres, prototypes.metric, classes)[0]
        return clusters.group_means(rows, groups, self._class_means[classes])

    @cached_property
    def _class_grips(self) -> Floats:
        """Rows that weigh next to nothing must not hold a prototype where it endangers others."""
        rows, count = self.task.rows, len(self.task.costs)
        sizes = np.maximum(np.bincount(rows.labels, minlength=count), 1)
        stakes = np.bincount(rows.labels, rows.weights, count) / sizes
        return np.asarray(np.minimum(stakes / (_SLIGHT_WEIGHT * stakes.max()), 1), np.float32)

    @cached_property
    def _class_means(self) -> Floats:
        return clusters.class_means(self.task)

    def exchange(
        self,
        state: State[Prototypes],
        settle: Callable[[State[Prototypes]], State[Prototypes]],
        rng: np.random.Generator,
    ) -> State[Prototypes]:
        task, extra = self.task, math.ceil(1.3 * math.sqrt(self._total))
        grown = growth.split(state.structure, task, extra, np.full(len(task.costs), extra), rng)
        state = settle(replace(state, structure=grown))
        return settle(replace(state, structure=self._prune(state.structure)))

    def _prune(self, prototypes: Prototypes) -> Prototypes:
        if per_class := self._options.prototypes_per_class:
            return growth.prune(prototypes, self.task, total=0, floor=per_class)
        return growth.prune(prototypes, self.task, total=self._total, floor=1)

    def count_units(self, structure: Prototypes) -> int:
        return int(growth.distinct(structure, self.task).sum())

    def confine(self, structure: Prototypes) -> Prototypes:
        if self._is_paper:
            return structure
        return replace(structure, centres=structure.centres.clip(*self.task.bounds))

    def shorten(self, structure: Prototypes) -> Prototypes:
        return replace(structure, centres=half_precision(structure.centres))

    def finish(self, structure: Prototypes, runner: Runner) -> Prototypes:
        """Merge coincident prototypes, drop those that no row is nearest to, and count support."""
        prototypes = growth.select(structure, growth.distinct(structure, self.task))
        rows = self.task.rows

        def visit(block: slice) -> tuple[Indices, Floats]:
            distances = prototypes.distances(rows.matrix[block])
            winners = distances.argmin(axis=1)
            return winners, distances[np.arange(len(winners)), winners]

        blocks = row_blocks(len(rows), max(prototypes.units, int(rows.fill)))
        winners, distances = map(np.concatenate, zip(*runner.map(visit, blocks), strict=True))
        counted = rows.weights > 0
        support = np.bincount(winners[counted], minlength=prototypes.units).astype(np.int32)
        kept = support > 0
        # A class that wins no row still needs a prototype in order to have a probability.
        classes, firsts = np.unique(prototypes.cell_classes, return_index=True)
        kept[firsts[~np.isin(classes, prototypes.cell_classes[kept])]] = True
        ranked = np.sort(distances[counted])  # Several times faster than `np.quantile`.
        quantiles = ranked[np.linspace(0, len(ranked) - 1, _QUANTILES).round().astype(int)]
        return replace(
            growth.select(prototypes, kept),
            support=support[kept],
            distance_quantiles=quantiles,
        )


def _plan_exchanges(task: Task, total: int) -> Exchanges:
    """Where prototypes are plentiful it matters little where each stands, so there are fewer.

    A tiny model must give up whole clusters, and the free energy knows best which. A larger one
    need not, and cross-entropy keeps it from giving up the odd rows that probabilities rest on.
    """
    is_tiny = total * task.rows.width < _TINY_MODEL
    count = max(len(task.rows) // (_ROWS_PER_PROTOTYPE_AND_EXCHANGE * total), 2)
    return Exchanges(min(count, 8 if is_tiny else 4), are_annealed=is_tiny)
