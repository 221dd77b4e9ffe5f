"""How a radial basis network is started and enlarged."""

from dataclasses import replace

import numpy as np

from annealed_engine.learners.annealing import clusters, metric_learning
from annealed_engine.learners.annealing.descent import rows_per_batch
from annealed_engine.learners.annealing.design import Design, State
from annealed_engine.learners.annealing.options import RbfOptions
from annealed_engine.learners.annealing.rbf_network import RbfNetwork
from annealed_engine.numerics.arrays import Indices
from annealed_engine.options import settled
from annealed_engine.structures.rbf import Rbf

_RIDGE = 0.03
"""So that a regularization of 1 is as moderate here as for the other structures."""
_UNITS_PER_TURN = 128
"""Penalised with one batch. So many cost less than the batch's own rows do."""


class RbfDesign(Design[Rbf, RbfOptions]):
    """How radial units are seeded, resized and readied for descent."""

    large_fields = ("centres", "precisions", "weights")

    @property
    def _units(self) -> int:
        return min(settled(self.options.units), len(self.data.sample))

    def seed(self, rng: np.random.Generator) -> Rbf:
        data, centres = self.data, clusters.cluster(self.data, self._units, rng)
        # Each unit starts wide enough to reach its neighbours' rows.
        gamma = 0.35 / (clusters.scatter(data.sample, centres) + 0.1 * data.spread)
        form = settled(self.options.metric)
        return Rbf(
            centres,
            metric_learning.widen(metric_learning.round_metric(gamma), form, data, rng),
            np.ones(len(centres), np.float32),
            np.zeros((len(centres), len(data.classes)), np.float32),
            data.log_priors,
            data.classes,
        )

    def adapt(self, structure: Rbf, positions: Indices, rng: np.random.Generator) -> Rbf | None:
        if structure.units > self._units:
            return None
        form = settled(self.options.metric)
        rbf = metric_learning.carry_over(structure, positions, form, self.data, rng)
        if rbf.units == self._units:
            return rbf
        added = clusters.cluster(self.data, self._units - rbf.units, rng)
        return replace(
            rbf,
            centres=np.concatenate([rbf.centres, added]),
            precisions=np.pad(rbf.precisions, (0, len(added)), constant_values=1),
            weights=np.pad(rbf.weights, ((0, len(added)), (0, 0))),
        )

    def network(self, state: State[Rbf], rng: np.random.Generator) -> RbfNetwork:
        data, rbf = self.data, state.structure
        groups = clusters.nearest(data.sample, rbf.centres, rbf.metric)[0]
        anchors = clusters.group_means(data.sample, groups, rbf.centres)
        ridge = _RIDGE * settled(self.options.regularization) / len(data.rows)
        turns = -(-rbf.units // _UNITS_PER_TURN) if rows_per_batch(data.rows) else 1
        return RbfNetwork(rbf, anchors, ridge=ridge, deviation=data.deviation, turns=turns)
