"""A model's answers for labelled rows, from which it can be measured again without the rows."""

from dataclasses import dataclass

from annealed_engine.columns.segments import Segmentation
from annealed_engine.numerics.arrays import Floats, Indices


@dataclass(frozen=True, eq=False)
class LabelledPredictions:
    """The rows of one split: what each is, and what was predicted for it."""

    rows: Indices
    """Positions in their dataset, from 0, in no particular order."""
    labels: Indices
    probabilities: Floats
    """(rows, classes), calibrated."""
    decisions: Indices
    """By the fit's own rule, whatever decision is stored with a version of it."""
    weights: Floats | None
    segments: tuple[Segmentation, ...] = ()

    def __len__(self) -> int:
        return len(self.rows)
