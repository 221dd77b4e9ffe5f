"""What the labels say of a column: whether its spellings differ, and whether it predicts at all."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln

from annealed_engine.columns.cells import read_category, read_quantity
from annealed_engine.columns.loading import read_spellings
from annealed_engine.columns.reading import Column, Reading
from annealed_engine.columns.table import TableSource
from annealed_engine.columns.values import fold, odd_spellings
from annealed_engine.numerics.arrays import Indices

_LEAST_TOTAL_GAIN = np.log(1000)
"""In nats: the finer groups must make the labels a thousand times as likely."""
_LEAST_GAIN = 0.01
"""In nats a row: among very many rows, a trace of drift would otherwise convince."""
_MOST_STAND_INS = 8
"""Only the commonest words are tried as numbers, since each takes passes over the rows."""
_MOST_SPLIT_SHARE = 0.1
"""If more of a column's numbers than this have two spellings, two programs wrote them."""


def _log_likelihood(groups: Indices, labels: Indices) -> float:
    """The log likelihood of the labels, each predicted from the earlier rows of its group.

    That is the marginal likelihood under a Dirichlet prior, whatever the order of the rows.
    """
    prior = np.bincount(labels) / len(labels)
    pairs, counts = np.unique(groups.astype(np.int64) * len(prior) + labels, return_counts=True)
    own = prior[pairs % len(prior)]
    return float(
        (gammaln(own + counts) - gammaln(own)).sum() - gammaln(1 + np.bincount(groups)).sum()
    )


def _tells_more(fine: Indices, coarse: Indices, labels: Indices) -> bool:
    """Whether finer groups of the rows predict their labels clearly better."""
    gain = _log_likelihood(fine, labels) - _log_likelihood(coarse, labels) if len(labels) else 0
    return bool(gain > max(_LEAST_TOTAL_GAIN, _LEAST_GAIN * len(labels)))


def predicts(values: NDArray[Any], labels: Indices) -> bool:
    """Whether numbers, cut into a few equal ranges, predict the labels. Those below 0 are none."""
    labels = labels[values.argsort()]
    labels = labels[labels >= 0]
    ranges = (np.arange(len(labels)) * count // max(len(labels), 1) for count in (2, 3, 4, 8, 16))
    return any(_tells_more(each, np.zeros_like(each), labels) for each in ranges)


def spelled_apart(source: TableSource, column: Column, labels: Callable[[], Indices]) -> Column:
    """The column, with spellings kept apart where the labels depend on them.

    Numbers then become categories, as the versions `3.1` and `3.10` are.
    """
    cells, rows = read_spellings(source, column.name)

    @cache
    def levels(reading: Reading) -> list[str]:
        return [read_category(cell, reading) for cell in cells]

    def grouped(reading: Reading) -> Indices:
        keys = levels(reading) if reading.keeps_case else list(map(fold, levels(reading)))
        return np.unique(np.array(keys, object), return_inverse=True)[1]

    reading = column.reading
    present = list(filter(None, levels(reading)))
    has_respellings = len(set(map(fold, present))) < len(present)
    for by_case in (True, False) if has_respellings else ():
        finer = replace(reading, keeps_case=True) if by_case else replace(reading, keeps_zeros=True)
        coarse, fine = grouped(reading), grouped(finer)
        is_split = np.bincount(coarse[np.unique(fine, return_index=True)[1]]) > 1
        most = max(2, _MOST_SPLIT_SHARE * len(is_split)) if column.is_quantity else len(is_split)
        if 0 < is_split.sum() <= most:
            used = is_split[coarse][rows] & (labels() >= 0)
            if _tells_more(fine[rows[used]], coarse[rows[used]], labels()[used]):
                reading = finer
    if column.is_quantity and not reading.keeps_zeros:
        return column
    spellings = odd_spellings(set(levels(reading)), keeps_case=reading.keeps_case)
    return Column(column.name, "categorical", replace(reading, spellings=spellings))


def with_stand_ins(source: TableSource, column: Column, labels: Indices) -> Column:
    """The column, with a stray word read as a number where that predicts the labels better.

    So `<LOD` can go below the range of the numbers, while `refused` stays missing.
    """
    cells, rows = read_spellings(source, column.name)
    values = np.array([read_quantity(cell, column) for cell in cells])[rows]
    words, used = np.array([cell.lower() for cell in cells], object), labels >= 0
    low, high = np.nanquantile(values, [0.1, 0.9]).tolist()
    margin = float(f"{np.nanmax(values) - np.nanmin(values) or 1:.0e}") / 2
    ends = np.floor(np.nanmin(values) / margin) - 1, np.ceil(np.nanmax(values) / margin) + 1
    groups = np.select([values <= low, values >= high, np.isfinite(values)], [0, 1, 2], 3)
    found = []
    gaps = Counter(words[rows[np.isnan(values)]].tolist())
    strays = set(map(str.lower, column.reading.stray))
    for word in [word for word, _ in gaps.most_common(_MOST_STAND_INS) if word in strays]:
        moved = [np.where((words == word)[rows], end, groups) for end in (0, 1)]
        end = int(np.argmax([_log_likelihood(each[used], labels[used]) for each in moved]))
        if _tells_more(moved[end][used], groups[used], labels[used]):
            groups = moved[end]
            found.append((word, float(ends[end] * margin)))
    return column.read_by(stand_ins=tuple(found))
