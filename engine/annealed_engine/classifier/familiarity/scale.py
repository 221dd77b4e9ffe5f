"""Distances from the training rows, combined and put on the scale of the held-out rows.

    strangeness = soft maximum over aspects of z(sum of weight * z(distance) + entropy term)
    familiarity = the share of held-out rows that are at least as strange

z is 0 at the held-out rows' median, and 1 at their 95th percentile. The entropy of a row's
probabilities counts only beside a text: a row of a table can be both ordinary and hard to call.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from annealed_engine.classifier.familiarity import tables, texts  # noqa: F401  # a file names them
from annealed_engine.classifier.familiarity.detector import Detector
from annealed_engine.columns.values import Values
from annealed_engine.features.encoding import Encoding
from annealed_engine.numerics.arrays import Doubles, Floats
from annealed_engine.numerics.softmax import softmax_in_place

_ENTROPY_WEIGHT = 0.5
"""The weight of a nat of entropy. More caught more held-out intents, and fewer foreign texts."""
_SHARPNESS = 4.0
"""That of the soft maximum, which orders rows even where one aspect is the same for all."""
_LEAST_SPREAD = 0.25
"""Keeps an aspect that hardly varies among held-out rows from magnifying any small change."""
_MARGIN = 0.5
"""Familiarity falls to 0 this far past the strangest held-out row, with which many may tie."""
_LEVELS = 64
"""Points stored of the curve from strangeness to familiarity."""
_BLOCK_ROWS = 2048
"""Bounds the table of rows by classes, or by centres, that a text's detector makes."""


@dataclass(frozen=True, eq=False)
class Familiarity:
    """Novelty detectors, and what their distances came to on held-out rows."""

    detectors: Annotated[tuple[Detector, ...], Field(alias="measures")]
    medians: Floats
    """The median of each signal, and lastly of the entropy."""
    mixing: Floats
    """(signals + 1, aspects)."""
    offsets: Floats
    levels: Floats
    """Levels of strangeness, ascending."""
    shares: Floats
    """The familiarity at each level."""

    def __post_init__(self) -> None:
        count = sum(len(each.signals) for each in self.detectors) + 1
        if self.medians.shape != (count,) or self.mixing.shape != (count, len(self.offsets)):
            raise ValueError("every signal needs a median, and a weight in each aspect")
        if self.levels.shape != self.shares.shape or not (np.diff(self.levels) >= 0).all():
            raise ValueError("the levels of strangeness must ascend, each with its share")

    @classmethod
    def calibrate(cls, detectors: Sequence[Detector], held_out: Doubles) -> "Familiarity":
        """Scale the detectors by what `with_entropy` gave for rows that they had not seen."""
        signals = [signal for each in detectors for signal in each.signals]
        aspects = list(dict.fromkeys(each.aspect for each in signals))
        medians, spreads = np.array([_median_and_spread(column) for column in held_out.T]).T
        mixing = np.zeros((len(signals) + 1, len(aspects)))
        for place, signal in enumerate(signals):
            aspect = aspects.index(signal.aspect)
            mixing[place, aspect] = signal.weight / max(spreads[place], signal.least_spread)
            mixing[-1, aspect] = _ENTROPY_WEIGHT * signal.is_text
        sums = np.nan_to_num(held_out - medians) @ mixing
        offsets, spreads = np.array([_median_and_spread(column) for column in sums.T]).T
        spreads = spreads.clip(_LEAST_SPREAD)
        strangeness = np.sort(_soft_maximum((sums - offsets) / spreads).astype(np.float32))

        # The levels lie closest among the strangest rows, where the shares that are asked for do.
        ranks = len(strangeness) * np.linspace(0, 1, _LEVELS) ** 2
        levels = np.unique(strangeness[::-1].take(ranks.astype(int), mode="clip"))
        shares = 1 - strangeness.searchsorted(levels) / len(strangeness)
        levels, shares = np.append(levels, levels[-1] + _MARGIN), np.append(shares, 0)
        arrays = medians, mixing / spreads, offsets / spreads, levels, shares
        return cls(tuple(detectors), *(each.astype(np.float32) for each in arrays))

    def of(self, values: Values, probabilities: Floats, encoding: Encoding) -> Floats:
        """Each row's familiarity, from 0 to 1."""
        distances = read_distances(self.detectors, values, encoding)
        return self.of_signals(with_entropy(distances, probabilities))

    def of_signals(self, signals: Doubles) -> Floats:
        aspects = np.nan_to_num(signals - self.medians) @ self.mixing - self.offsets
        return np.interp(_soft_maximum(aspects), self.levels, self.shares).astype(np.float32)


def read_distances(detectors: Sequence[Detector], values: Values, encoding: Encoding) -> Doubles:
    """All the detectors' distances side by side: (rows, signals)."""
    distances = np.empty((len(values), sum(len(each.signals) for each in detectors)))
    for rows in values.slices(_BLOCK_ROWS):
        block = values.take(rows)
        distances[rows] = np.hstack([each.distances(block, encoding) for each in detectors])
    return distances


def with_entropy(distances: Doubles, probabilities: Floats) -> Doubles:
    """The distances, and lastly the entropy of each row's probabilities."""
    entropies = -np.vecdot(probabilities, np.log(probabilities.clip(1e-30)))
    return np.column_stack([distances, entropies])


def _median_and_spread(distances: Doubles) -> tuple[float, float]:
    """Their median, and how far above it their 95th percentile lies."""
    known = distances[~np.isnan(distances)]
    median, high = np.quantile(known, [0.5, 0.95]) if len(known) else (0, 0)
    return median, high - median


def _soft_maximum(aspects: Doubles) -> Doubles:
    sharpened = np.multiply(aspects.T, _SHARPNESS, order="C")
    return np.asarray(softmax_in_place(sharpened, axis=0) / _SHARPNESS)
