"""What a two-class model's held-out rows would come to at any threshold."""

from collections.abc import Sequence

import numpy as np

from annealed_engine.classifier.predictions import LabelledPredictions
from annealed_engine.metrics.confusion import ratio
from annealed_engine.metrics.curves import ThresholdCounts

_STEPS = 100


def count_at_thresholds(
    held_out: LabelledPredictions, positive: int, asked: Sequence[float], own: float
) -> list[dict[str, float | None]]:
    """The counts at each threshold `asked`, with no row abstained on.

    If none is, they are the model's `own`, each hundredth, and one for each hundredth of the rows,
    since a rare class has all its thresholds near 0.
    """
    scores = held_out.probabilities[:, positive]
    counts = ThresholdCounts.of(scores, held_out.labels == positive, held_out.mass)
    hits, taken = np.append(0.0, counts.hits), np.append(0.0, counts.taken)
    if not asked:
        marks = np.arange(_STEPS + 1) / _STEPS
        by_rows = counts.thresholds[np.searchsorted(counts.taken / taken[-1], marks)]
        asked = sorted({own, *marks.tolist(), *(float(f"{each:.4g}") for each in by_rows)})
    steps = np.searchsorted(-counts.thresholds, -np.array(asked, np.float32), side="right")
    positives, total = float(hits[-1]), float(taken[-1])
    return [
        {
            "threshold": threshold,
            "true_positives": found,
            "false_positives": called - found,
            "false_negatives": positives - found,
            "true_negatives": max(total - called - (positives - found), 0.0),
            "precision": ratio(found, called),
            "recall": ratio(found, positives),
            "rate": called / total,
        }
        for threshold, found, called in zip(
            asked, hits[steps].tolist(), taken[steps].tolist(), strict=True
        )
    ]
