"""Prototypes as a function of their centres and metric.

    s_m = v_m . x + b_m        v_m = 2 M w_m        b_m = -w_m' M w_m
    penalty = sum_m (ridge |v_m - mean v|^2 + pull |w_m - a_m|^2 + fence |w_m - clip w_m|^2) / 2

    w: centres    M: the metric    a: anchors

The ridge keeps boundaries soft where few rows speak for them. An anchor is the mean of the rows
of a prototype's own class that it serves; the pull towards it keeps the prototype readable, as
does the fence around the range of each column.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from annealed_engine.learners.annealing.metric_learning import metric_gradient, metric_scale
from annealed_engine.learners.annealing.network import (
    Arrays,
    Network,
    PullBack,
    Sweep,
    project_rows,
    squared_norm,
    sum_rows,
)
from annealed_engine.numerics.arrays import Floats, Matrix
from annealed_engine.structures.metric import Metric
from annealed_engine.structures.prototype import Prototypes


class Penalty(NamedTuple):
    """The weights and the fixed points of the penalty above."""

    ridge: float
    pull: Floats | float
    """One for all, or (prototypes, 1)."""
    anchors: Floats
    fence: float
    bounds: tuple[Floats, Floats]


class PrototypeNetwork(Network[Prototypes]):
    """Prototypes' scores and penalty, with their gradients."""

    def __init__(self, prototypes: Prototypes, penalty: Penalty, centre_scale: float) -> None:
        self._prototypes, self._penalty = prototypes, penalty
        self.values_per_row = prototypes.units
        self.start = prototypes.centres, prototypes.metric.factors
        self.scales = centre_scale, metric_scale(prototypes.metric)

    def sweep(self, parameters: Arrays) -> Sweep:
        centres, metric = parameters[0], Metric(parameters[1])
        slopes = 2 * metric.weigh(centres)
        bias = -0.5 * np.einsum("md,md->m", slopes, centres)[:, None]

        def score(matrix: Matrix) -> tuple[Floats, PullBack]:
            scores = project_rows(slopes, matrix)
            scores += bias
            return scores, lambda gradient: (gradient @ matrix, sum_rows(gradient))

        def finish(terms: Arrays) -> tuple[float, Arrays]:
            ridge, pull, anchors, fence, bounds = self._penalty
            centred = slopes - slopes.sum(axis=0) / len(slopes)
            offsets, excess = centres - anchors, centres - centres.clip(*bounds)
            penalty = (
                ridge * squared_norm(centred)
                + float(np.vdot(pull * offsets, offsets))
                + fence * squared_norm(excess)
            )
            by_slopes = terms[0] + ridge * centred
            towards_rows = by_slopes - terms[1][:, None] * centres
            return penalty / 2, (
                2 * metric.weigh(towards_rows) + pull * offsets + fence * excess,
                metric_gradient(metric, by_slopes + towards_rows, centres),
            )

        return Sweep(score, finish)

    def structure(self, parameters: Arrays) -> Prototypes:
        return replace(self._prototypes, centres=parameters[0], metric=Metric(parameters[1]))
