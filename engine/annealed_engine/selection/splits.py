"""Which rows train and which are held out.

Splits deal out groups, not rows. A group shares a value of `group_by`, or is a row with its copies.
"""

from dataclasses import dataclass

import numpy as np

from annealed_engine.numerics.arrays import Doubles, Flags, Indices

DEFAULT_FRACTION, DEFAULT_FOLDS = 0.2, 5
"""The customary ones. They agree, so a holdout is as large as a fold."""
RARE_CLASS_ROWS = 3
"""A class with fewer distinct rows than this is never held out."""
_MOST_HELD_OUT = 50_000
"""So many give an error a standard error of about 0.2 points at most. The rest may train."""


@dataclass(frozen=True, eq=False)
class Split:
    training: Indices
    held_out: Indices


def default_fraction(row_count: int) -> float:
    return min(DEFAULT_FRACTION, _MOST_HELD_OUT / row_count)


def deal(labels: Indices, groups: Indices, rng: np.random.Generator) -> Indices:
    """Each row's turn when groups are shuffled, sorted by their rarest class, and dealt.

    Turns at even steps therefore make a stratified sample.
    """
    rarity = np.argsort(np.argsort(np.bincount(labels), kind="stable"))
    group_count = int(groups.max()) + 1
    strata = np.full(group_count, len(rarity))
    np.minimum.at(strata, groups, rarity[labels])
    # Within a class, groups of like size follow each other, which evens out the sides.
    sizes = np.log2(np.maximum(np.bincount(groups), 1)).astype(np.intp)
    turns = np.argsort(np.lexsort((rng.permutation(group_count), sizes, strata)))
    return turns[groups]


def at_even_steps(turns: Indices, fraction: float) -> Flags:
    """Which turns to take, for this fraction of them."""
    return np.floor((turns + 1) * fraction + 0.5) > np.floor(turns * fraction + 0.5)


def latest_rows(order: Doubles, groups: Indices, starts: list[float]) -> list[Split]:
    """Hold out the rows from each quantile in `starts` to the next, and train on earlier ones.

    Rows of one moment stay together, rows without one train, and a copy of a training row is
    not scored. The latest split is first, since the first fit settles sizes and may stand in
    for the model.
    """
    order = np.where(np.isnan(order), -np.inf, order)
    moments = np.unique(order)
    if len(moments) < 2:
        return []
    edges = np.quantile(order, starts, method="higher").clip(min=moments[1])
    splits = []
    for start, end in zip(edges, [*edges[1:], np.inf], strict=True):
        earlier = order < start
        held_out = ~earlier & (order < end) & ~np.isin(groups, groups[earlier])
        splits.append(Split(np.flatnonzero(earlier), np.flatnonzero(held_out)))
    return [split for split in reversed(splits) if len(split.held_out)]


def keeping_classes(
    choices: list[Flags], labels: Indices, groups: Indices, identities: Indices
) -> list[Split]:
    """Splits from choices of rows to hold out, with every class left in every training side."""
    first_copies = np.unique(identities, return_index=True)[1]
    class_count = int(labels.max()) + 1
    is_rare = np.bincount(labels[first_copies], minlength=class_count) < RARE_CLASS_ROWS
    splits = []
    for chosen in choices:
        stays = is_rare | (np.bincount(labels[~chosen], minlength=class_count) == 0)
        held_out = chosen & ~np.isin(groups, groups[stays[labels]])
        # Copies can lie in different groups; those of a training row are not scored.
        scored = held_out & ~np.isin(identities, identities[~held_out])
        splits.append(Split(np.flatnonzero(~held_out), np.flatnonzero(scored)))
    return [split for split in splits if len(split.held_out)]


def thinned(split: Split, labels: Indices, most_rows: int, rng: np.random.Generator) -> Split:
    """The split with about `most_rows` training rows, among them some of each class."""
    if len(split.training) <= most_rows:
        return split
    shuffled = rng.permutation(split.training)
    first_of_class = shuffled[np.unique(labels[shuffled], return_index=True)[1]]
    return Split(np.union1d(shuffled[:most_rows], first_of_class), split.held_out)
