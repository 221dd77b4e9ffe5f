"""Changing the set of prototypes: splitting where the cost is highest, pruning and merging."""

import numpy as np

from annealed_engine.learners.annealing.clusters import group_means, nearest, scatter
from annealed_engine.learners.annealing.training_set import Rows, TrainingSet
from annealed_engine.numerics.arrays import Flags, Floats, Indices
from annealed_engine.numerics.blocks import row_blocks
from annealed_engine.numerics.softmax import softmax
from annealed_engine.structures.metric import Metric
from annealed_engine.structures.prototype import Prototypes

_NEAREST = 5
"""Farther prototypes are left out of a row's probabilities, so that memory stays linear in rows."""
_COINCIDENT = 1e-3
"""Prototypes coincide when their distance is this small a part of the typical row's."""
_SLIGHT_FALL = 0.02
"""In the mean score of the rows' own classes, and so about the most that it adds to log loss."""


def assemble(centres: Floats, output_classes: Indices, metric: Metric) -> Prototypes:
    """Prototypes in the order of their classes, whose support is yet to be counted."""
    order = np.argsort(output_classes, kind="stable")
    uncounted = np.zeros(len(order), np.int32), np.zeros(2, np.float32)
    return Prototypes(centres[order], metric, output_classes[order].astype(np.int32), *uncounted)


def select(prototypes: Prototypes, kept: Flags) -> Prototypes:
    return assemble(prototypes.centres[kept], prototypes.output_classes[kept], prototypes.metric)


def _contenders(prototypes: Prototypes, data: TrainingSet) -> tuple[Indices, Floats, Floats]:
    """The few prototypes that compete for each row of the sample, with their shares and costs.

    Each array is (rows, rivals), nearest first.
    """
    sample, rivals = data.sample, min(_NEAREST, prototypes.units)
    positions = np.empty((len(sample), rivals), np.intp)
    best = np.empty(positions.shape, np.float32)
    for block in row_blocks(len(sample), prototypes.units):
        scores = prototypes.scores(sample.matrix[block])
        every = np.arange(len(scores))
        for place in range(rivals):
            positions[block, place] = winners = scores.argmax(axis=1)
            best[block, place] = scores[every, winners]
            scores[every, winners] = -np.inf
    costs = data.costs[sample.labels[:, None], prototypes.output_classes[positions]]
    return positions, softmax(best), costs


def split(
    prototypes: Prototypes, data: TrainingSet, count: int, room: Indices, rng: np.random.Generator
) -> Prototypes:
    """Add up to `count` prototypes, and at most `room[c]` to class c, where the cost is highest.

    Rows are grouped by the prototype that should win them and the one that takes them from it.
    A new prototype goes to the mean of a costly group, however far that is from its class's others.
    """
    positions, shares, costs = _contenders(prototypes, data)
    sample, risks = data.sample, shares * costs
    rivals = positions[np.arange(len(sample)), risks.argmax(axis=1)]
    owners = nearest(sample, prototypes.centres, prototypes.metric, prototypes.output_classes)[0]
    pairs, groups = np.unique(owners * prototypes.units + rivals, return_inverse=True)
    at_risk = Rows(sample.matrix, sample.labels, sample.weights * (risks.sum(axis=1) + 1e-9))
    # The noise makes a second attempt differ from a first one that did not pay.
    claims = 2 * np.log(np.bincount(groups, at_risk.weights)) + rng.gumbel(size=len(pairs))
    parents = pairs // prototypes.units
    labels = prototypes.output_classes[parents]
    chosen: list[int] = []
    left = room.copy()
    for group in np.argsort(-claims):
        if len(chosen) < count and left[labels[group]] > 0:
            chosen.append(group)
            left[labels[group]] -= 1
    if not chosen:
        return prototypes
    places = np.full(len(pairs), -1)
    places[chosen] = range(len(chosen))
    members = np.flatnonzero(places[groups] >= 0)
    origins = prototypes.centres[parents[chosen]]
    added = group_means(at_risk.take(members), places[groups[members]], origins)
    return assemble(
        np.concatenate([prototypes.centres, added]),
        np.concatenate([prototypes.output_classes, labels[chosen]]),
        prototypes.metric,
    )


def prune(prototypes: Prototypes, data: TrainingSet, total: int, floor: int) -> Prototypes:
    """Remove the least useful prototype until `total` remain, leaving each class `floor`."""
    positions, chances, costs = _contenders(prototypes, data)
    shares, kept = chances.astype(np.float64), np.ones(prototypes.units, bool)
    counts = np.bincount(prototypes.output_classes)

    def harms(rows: Indices | slice) -> np.ndarray:
        """By how much the cost of these rows would rise without each prototype."""
        masses, risks = shares[rows], shares[rows] * costs[rows]
        mass, risk = masses.sum(axis=1, keepdims=True), risks.sum(axis=1, keepdims=True)
        # A row that has lost all its rivals counts as an error.
        rise = (risk - risks + 1e-12) / (mass - masses + 1e-12) - (risk + 1e-12) / (mass + 1e-12)
        rise *= data.sample.weights[rows, None]
        return np.bincount(positions[rows].ravel(), rise.ravel(), prototypes.units)

    harm = harms(slice(None))
    for _ in range(prototypes.units - total):
        removable = np.flatnonzero(kept & (counts[prototypes.output_classes] > floor))
        if not len(removable):
            break
        weakest = removable[harm[removable].argmin()]
        kept[weakest] = False
        counts[prototypes.output_classes[weakest]] -= 1
        rows, places = np.divmod(np.flatnonzero(positions == weakest), shares.shape[1])
        harm -= harms(rows)
        shares[rows, places] = 0
        harm += harms(rows)
    return select(prototypes, kept)


def winning(prototypes: Prototypes, support: Indices) -> Flags:
    """Flags the prototypes that win rows, and the first of each class that wins none."""
    flags = support > 0
    classes, firsts = np.unique(prototypes.output_classes, return_index=True)
    flags[firsts[~np.isin(classes, prototypes.output_classes[flags])]] = True
    return flags


def needed(prototypes: Prototypes, support: Indices, data: TrainingSet) -> Flags:
    """Flags the `winning` prototypes, and those on which a class's probability rests.

    Where classes overlap, as in a heap of equal rows, a prototype may come a close second for
    every row. Without it, the model would be certain of the winner there.
    """
    kept, sample = winning(prototypes, support), data.sample
    if kept.all():
        return kept
    (owners, with_all), (_, with_kept) = (
        nearest(sample, each.centres, each.metric, each.output_classes)
        for each in (prototypes, select(prototypes, kept))
    )
    falls = np.bincount(owners, sample.weights * (with_all - with_kept), prototypes.units)
    return kept | (falls > _SLIGHT_FALL)


def distinct(prototypes: Prototypes, data: TrainingSet) -> Flags:
    """Flags the prototypes that do not coincide with an earlier one of their class."""
    centres, metric = prototypes.centres, prototypes.metric
    typical = scatter(data.sample, centres, metric)
    # A distance is a difference of lengths, and has their float32 error.
    rounding = 1e-6 * metric.lengths(centres)
    flags = np.ones(prototypes.units, bool)
    for block in row_blocks(prototypes.units, prototypes.units):
        same = metric.distances(centres[block], centres) <= _COINCIDENT * typical + rounding
        same &= prototypes.output_classes[block, None] == prototypes.output_classes
        flags[block] = ~np.tril(same, block.start - 1).any(axis=1)
    return flags
