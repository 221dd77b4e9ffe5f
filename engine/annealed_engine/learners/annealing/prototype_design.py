"""How a nearest-prototype classifier is started, restrained, grown and finished."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from annealed_engine.learners.annealing import clusters, growth, metric_learning
from annealed_engine.learners.annealing.design import Design, State
from annealed_engine.learners.annealing.network import squared_norm
from annealed_engine.learners.annealing.objective import BlockMapper
from annealed_engine.learners.annealing.options import PrototypeOptions
from annealed_engine.learners.annealing.prototype_network import Penalty, PrototypeNetwork
from annealed_engine.learners.annealing.schedule import Exchanges, Stage
from annealed_engine.learners.annealing.training_set import TrainingSet
from annealed_engine.learners.climbing import blend
from annealed_engine.numerics.arrays import Floats, Indices
from annealed_engine.numerics.blocks import row_blocks
from annealed_engine.options import settled
from annealed_engine.structures.prototype import Prototypes

_POOLING_SHARPNESS = 2.0
"""k in `free_energy`: above the paper's 1, and so closer to the nearest-prototype rule."""
_JITTER = 0.01
"""In deviations of a column. Coincident prototypes get one gradient, and could never part."""
_PULL_PER_COLUMN, _MOST_PULL = 0.012, 0.5
"""The pull towards the anchors, as a share of the expected cost; see `prototype_network`."""
_FENCE = 30.0
"""The penalty outside a column's range, on the same scale: far stiffer than the pull."""
_SLIGHT_WEIGHT = 1e-3
"""A class whose rows weigh under this share of the heaviest class's pulls less in proportion."""
_TINY_MODEL = (110, 200)
"""In prototypes times columns. Over this span exchanges become fewer, and cease to be annealed."""
_ROWS_PER_PROTOTYPE_AND_EXCHANGE = 15
"""Each so many rows for a prototype earn a round, since a move then matters more."""
_QUANTILES = 51
"""Stored of the training rows' distances to their prototypes: one for every 2%."""


class PrototypeDesign(Design[Prototypes, PrototypeOptions]):
    """How prototypes are seeded, resized, exchanged and readied for descent."""

    large_fields = ("centres",)

    def __init__(self, data: TrainingSet, options: PrototypeOptions, mapper: BlockMapper) -> None:
        super().__init__(data, options, mapper)
        self._is_paper = options.preset == "paper"
        self.pooling_sharpness = 1.0 if self._is_paper else _POOLING_SHARPNESS
        self.from_centroid = options.start == "centroid"
        if options.prototypes:
            self._counts = clusters.share_out(data, options.prototypes)
        else:
            self._counts = np.minimum(data.class_sizes, settled(options.prototypes_per_class))
        self._total, self._class_means = int(self._counts.sum()), clusters.class_means(data)
        if options.growth:
            self.exchanges = _plan_exchanges(data, self._total)

    @property
    def cross_entropy_weight(self) -> float:
        return 0.0 if self._is_paper else super().cross_entropy_weight

    def seed(self, rng: np.random.Generator) -> Prototypes:
        data = self.data
        if self.from_centroid:
            labels = np.repeat(data.classes, self._counts)
            centres, gamma = np.tile(data.mean, (len(labels), 1)), 1 / data.spread
        else:
            centres, labels = clusters.cluster_classes(data.sample, self._counts, rng)
            # A share of the spread keeps it finite where every row lies on a centre.
            gamma = 1 / (clusters.scatter(data.sample, centres) + 0.02 * data.spread)
        form = settled(self.options.metric)
        metric = metric_learning.widen(metric_learning.round_metric(gamma), form, data, rng)
        return growth.assemble(centres, labels, metric)

    def adapt(
        self, structure: Prototypes, positions: Indices, rng: np.random.Generator
    ) -> Prototypes:
        data, form = self.data, settled(self.options.metric)
        if structure.support.any():  # A paused fit has not counted it.
            # One that wins no row may do more for the error in another place.
            structure = growth.select(structure, growth.winning(structure, structure.support))
        prototypes = metric_learning.carry_over(structure, positions, form, data, rng)
        if prototypes.units > self._total:
            prototypes = self._prune(prototypes)
        while (lacking := self._total - prototypes.units) > 0:
            room = np.full(len(data.costs), lacking)
            if self.options.prototypes_per_class:
                present = np.bincount(prototypes.output_classes)[data.classes]
                room[data.classes] = self._counts - present
            grown = growth.split(prototypes, data, lacking, room, rng)
            if grown is prototypes:
                break
            prototypes = grown
        return prototypes

    def network(self, state: State[Prototypes], rng: np.random.Generator) -> PrototypeNetwork:
        data, prototypes = self.data, state.structure
        noise = rng.standard_normal(prototypes.centres.shape, np.float32)
        noise *= _JITTER * np.sqrt(data.variances)
        shaken = replace(prototypes, centres=self.clip_to_data(prototypes).centres + noise)
        penalty = self._choose_penalty(shaken, state.means.expected_cost)
        return PrototypeNetwork(shaken, penalty, centre_scale=data.deviation / 2)

    def _choose_penalty(self, prototypes: Prototypes, expected_cost: float) -> Penalty:
        data = self.data
        if self._is_paper:
            return Penalty(0, 0, prototypes.centres, 0, data.bounds)
        ridge = settled(self.options.regularization) / len(data.rows)
        ridge *= len(data.classes) / prototypes.units
        slopes = prototypes.linear[0]
        shrinkage = ridge / 2 * squared_norm(slopes - slopes.mean(axis=1, keepdims=True))
        # The pull is in proportion to what it works against: the cost, which pushes prototypes
        # apart, the more freely in more columns, and the ridge, which draws them together.
        # A little is added to the cost, so that both pull and fence hold in a perfect fit.
        cost, extent = expected_cost + 1e-3, data.spread * prototypes.units
        pull = min(_PULL_PER_COLUMN * data.rows.fill, _MOST_PULL) * cost + shrinkage
        anchors = self._find_anchors(prototypes)
        pulls = pull / extent * self._pull_factors[prototypes.output_classes, None]
        return Penalty(ridge, pulls, anchors, _FENCE * cost / extent, data.bounds)

    def _find_anchors(self, prototypes: Prototypes) -> Floats:
        """The mean of the rows that each prototype serves best within its own class.

        One that serves no row is anchored at its class's mean.
        """
        rows, classes = self.data.sample, prototypes.output_classes
        groups = clusters.nearest(rows, prototypes.centres, prototypes.metric, classes)[0]
        return clusters.group_means(rows, groups, self._class_means[classes])

    @cached_property
    def _pull_factors(self) -> Floats:
        """Each class's factor on the pull, so that rows of next to no weight hold no prototype."""
        rows, count = self.data.rows, len(self.data.costs)
        sizes = np.maximum(np.bincount(rows.labels, minlength=count), 1)
        mean_weights = np.bincount(rows.labels, rows.weights, count) / sizes
        return np.asarray(
            np.minimum(mean_weights / (_SLIGHT_WEIGHT * mean_weights.max()), 1), np.float32
        )

    def take_stage(
        self, state: State[Prototypes], stage: Stage, rng: np.random.Generator
    ) -> State[Prototypes]:
        """An exchange adds prototypes and prunes as many. It is kept if the free energy falls."""
        refit = super().take_stage
        if not stage.exchange:
            return refit(state, stage, rng)
        # A few extra at a time, since a round costs by the prototypes in it.
        data, extra = self.data, math.ceil(1.3 * math.sqrt(self._total))
        grown = growth.split(state.structure, data, extra, np.full(len(data.costs), extra), rng)
        rival = refit(replace(state, structure=grown), stage, rng)
        rival = refit(replace(rival, structure=self._prune(rival.structure)), stage, rng)
        beta = stage.beta or math.inf
        return rival if rival.means.free_energy(beta) < state.means.free_energy(beta) else state

    def _prune(self, prototypes: Prototypes) -> Prototypes:
        if per_class := self.options.prototypes_per_class:
            return growth.prune(prototypes, self.data, total=0, floor=per_class)
        return growth.prune(prototypes, self.data, total=self._total, floor=1)

    def describe(self, structure: Prototypes) -> dict[str, int]:
        return {"units": int(growth.distinct(structure, self.data).sum())}

    def clip_to_data(self, structure: Prototypes) -> Prototypes:
        if self._is_paper:
            return structure
        return replace(structure, centres=structure.centres.clip(*self.data.bounds))

    def finish(self, structure: Prototypes) -> Prototypes:
        """Merge coincident prototypes, drop those that the model can spare, and count support."""
        prototypes = growth.select(structure, growth.distinct(structure, self.data))
        rows = self.data.rows.take(slice(len(self.data.problem.real.labels)))

        def visit(block: slice) -> tuple[Indices, Floats]:
            distances = prototypes.distances(rows.matrix[block])
            winners = distances.argmin(axis=1)
            return winners, distances[np.arange(len(winners)), winners]

        blocks = row_blocks(len(rows), max(prototypes.units, int(rows.fill)))
        winners, distances = map(np.concatenate, zip(*self.mapper.map(visit, blocks), strict=True))
        counted = rows.weights > 0
        support = np.bincount(winners[counted], minlength=prototypes.units).astype(np.int32)
        kept = growth.needed(prototypes, support, self.data)
        ranked = np.sort(distances[counted])  # Several times faster than `np.quantile`.
        quantiles = ranked[np.linspace(0, len(ranked) - 1, _QUANTILES).round().astype(int)]
        return replace(
            growth.select(prototypes, kept),
            support=support[kept],
            distance_quantiles=quantiles,
        )


def _plan_exchanges(data: TrainingSet, total: int) -> Exchanges:
    """The rounds of exchange: fewer where prototypes are plentiful, and each matters little.

    A tiny model must give up whole clusters, and the free energy knows best which. A larger one
    need not, and cross-entropy keeps it from giving up the odd rows that probabilities rest on.
    """
    most = blend(total * data.rows.width, _TINY_MODEL, 8, 4)
    earned = max(len(data.rows) // (_ROWS_PER_PROTOTYPE_AND_EXCHANGE * total), 2)
    rounds = min(earned, round(most))
    annealed = round(rounds * (most / 4 - 1))
    return Exchanges(rounds - annealed, annealed)
