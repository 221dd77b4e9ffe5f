"""How a radial basis network is started and enlarged."""

from dataclasses import replace

import numpy as np

from annealed_engine.learners.annealing import clusters, metric_learning
from annealed_engine.learners.annealing.cooling import Design, State
from annealed_engine.learners.annealing.network import half_precision
from annealed_engine.learners.annealing.options import RbfOptions, settled
from annealed_engine.learners.annealing.rbf_network import RbfNetwork
from annealed_engine.learners.annealing.task import Task
from annealed_engine.numerics.arrays import Indices
from annealed_engine.structures.rbf import Rbf

_RIDGE = 0.03
"""So that a regularization of 1 is as moderate here as for the other structures."""


class RbfDesign(Design[Rbf]):
    makes = Rbf

    def __init__(self, task: Task, options: RbfOptions) -> None:
        self.task, self._options = task, options
        self._units = min(settled(options.units), len(task.sample))

    def seed(self, rng: np.random.Generator) -> Rbf:
        task, centres = self.task, clusters.cluster(self.task, self._units, rng)
        # Each unit starts wide enough to reach its neighbours' rows.
        gamma = 0.35 / (clusters.scatter(task.sample, centres) + 0.1 * task.spread)
        form = settled(self._options.metric)
        return Rbf(
            centres,
            metric_learning.widen(metric_learning.round_metric(gamma), form, task, rng),
            np.ones(len(centres), np.float32),
            np.zeros((len(centres), len(task.classes)), np.float32),
            task.log_priors,
            task.classes,
        )

    def translate(self, structure: Rbf, positions: Indices) -> Rbf:
        return metric_learning.translate(structure, positions, self.task)

    def adapt(self, structure: Rbf, rng: np.random.Generator) -> Rbf | None:
        if structure.units > self._units:
            return None
        form = settled(self._options.metric)
        rbf = replace(
            structure, metric=metric_learning.widen(structure.metric, form, self.task, rng)
        )
        if rbf.units == self._units:
            return rbf
        added = clusters.cluster(self.task, self._units - rbf.units, rng)
        return replace(
            rbf,
            centres=np.concatenate([rbf.centres, added]),
            precisions=np.pad(rbf.precisions, (0, len(added)), constant_values=1),
            weights=np.pad(rbf.weights, ((0, len(added)), (0, 0))),
        )

    def network(self, state: State[Rbf], rng: np.random.Generator) -> RbfNetwork:
        task, rbf = self.task, state.structure
        groups = clusters.nearest(task.sample, rbf.centres, rbf.metric)[0]
        anchors = clusters.group_means(task.sample, groups, rbf.centres)
        ridge = _RIDGE * settled(self._options.regularization) / len(task.rows)
        return RbfNetwork(rbf, anchors, ridge=ridge, deviation=task.deviation)

    def shorten(self, structure: Rbf) -> Rbf:
        return replace(
            structure,
            centres=half_precision(structure.centres),
            precisions=half_precision(structure.precisions),
            weights=half_precision(structure.weights),
        )
