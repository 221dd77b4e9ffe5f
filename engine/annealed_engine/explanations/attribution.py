"""The margin of one class over its nearest rival, shared out among the encoded columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from annealed_engine.classifier.members import Ensemble
from annealed_engine.numerics.arrays import Doubles, Indices, Matrix
from annealed_engine.structures.paths import Contest, Paths


@dataclass(frozen=True, eq=False)
class Attribution:
    """The weighted sum of what each member makes of the same two classes."""

    rivals: Indices
    """For each row, the highest class but the one explained."""
    contests: list[Contest]
    """One per member."""
    baselines: Doubles
    columns: Indices
    """The columns of the ensemble's encoding that may contribute."""
    amounts: Doubles
    """Their contributions: (rows, columns)."""
    encoded: Doubles
    """Their values."""


def attribute(
    ensemble: Ensemble,
    matrices: Sequence[Matrix],
    classes: Indices,
    starts: Sequence[Matrix] | None = None,
) -> Attribution:
    """Contributions to the margin, from each structure's reference or each member's `starts`."""
    scores = ensemble.scores(matrices)
    rivals = np.where(np.arange(scores.shape[1]) == classes[:, None], -np.inf, scores).argmax(1)
    contests, baselines, shares = [], np.zeros(len(classes)), []
    for position, (member, matrix) in enumerate(zip(ensemble.members, matrices, strict=True)):
        structure = member.structure
        contest = ensemble.contest(position, matrix, classes, rivals)
        if starts is None:
            start, margins = structure.reference(matrix, contest)
            baselines += member.weight * margins
        else:
            start = starts[position]
        paths = Paths.between(start, matrix)
        own = np.asarray(member.weight * structure.contributions(paths, contest), np.float64)
        contests.append(contest)
        shares.append((ensemble.columns_of(position)[paths.columns], own, paths.end))

    columns = np.unique(np.concatenate([share[0] for share in shares]))
    if len(shares) == 1 and np.array_equal(columns, shares[0][0]):
        return Attribution(rivals, contests, baselines, *shares[0])
    amounts, encoded = np.zeros((2, len(classes), len(columns)))
    for own_columns, own, end in shares:
        places = np.searchsorted(columns, own_columns)
        np.add.at(amounts.T, places, own.T)
        encoded[:, places] = end
    return Attribution(rivals, contests, baselines, columns, amounts, encoded)
