"""How some rows and their answers differ from a model's training profile."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.classifier.profile import Answers, TrainingProfile
from annealed_engine.columns.values import Values
from annealed_engine.errors import InvalidSettings
from annealed_engine.metrics.shift import compare_counts
from annealed_engine.numerics.arrays import Doubles

MAX_COLUMNS = 1_000
"""The most that an answer lists, so that its size is bounded. All are tested."""
_COLUMNS_WITH_BINS = 10
"""Only the most drifted columns list their bins, which are most of an answer's size."""
NO_PROFILE = (
    "has no training profile to compare rows with. It was trained by an earlier release, or its "
    "file had no room for one under max_bytes. Train a version with `like`, or export the "
    "original with `profile=true` and import that."
)


class DriftBin(BaseModel):
    """Some of a column's values, and the share of the rows that hold one."""

    label: str
    share: float
    training_share: float


class ColumnDrift(BaseModel):
    """How one column has moved. `missing`, `unseen` and `out_of_range` are shares of the rows."""

    name: str
    type: str = Field(description="A column's type, or `sparse` for the sparse block as a whole.")
    distance: float = Field(description="From 0, as in training, to 1, with no value in common.")
    drifted: bool
    missing: float
    unseen: float
    out_of_range: float
    training_missing: float
    training_unseen: float = Field(description="What to expect of new rows like training's.")
    bins: list[DriftBin] = Field([], description="For the ten drifted columns that moved most.")


class ClassDrift(BaseModel):
    """How often a class is the label, and its mean probability."""

    label: str
    share: float
    probability: float
    training_share: float
    training_probability: float


class PredictionDrift(BaseModel):
    """How the answers have moved from those for the held-out rows of training."""

    distance: float = Field(description="Between the classes' mean probabilities.")
    drifted: bool
    abstained: float
    classes: list[ClassDrift]


class Drift(BaseModel):
    """Some rows beside those that a model was trained on."""

    rows: int
    drifted: bool = Field(description="Whether any column has drifted, or the predictions have.")
    columns: list[ColumnDrift] = Field(description="Drifted ones first, then by distance.")
    predictions: PredictionDrift
    expected_error: float | None = Field(
        description="The mean probability that a label which was given is wrong."
    )
    training_expected_error: float | None


def find_drift(classifier: Classifier, values: Values) -> dict[str, Any]:
    if (profile := classifier.profile) is None:
        raise InvalidSettings("no_profile", f"The model {NO_PROFILE}")
    prediction = classifier.predict(values)
    counts = profile.count(values, prediction.decisions, prediction.probabilities)
    return measure_drift(profile, counts).model_dump()


def measure_drift(profile: TrainingProfile, counts: Doubles) -> Drift:
    """The drift of some rows, from the sum of what `profile.count` gave for them."""
    training, starts = profile.counts.astype(np.float64), profile.starts
    before, after = profile.answers(training), profile.answers(counts)
    # The classes' summed probabilities are judged as one more column.
    end = starts[-1] + len(profile.classes)
    distance, drifted = np.zeros(len(starts)), np.zeros(len(starts), bool)
    if after.rows:
        is_ordered = np.array([*(each.is_ordered for each in profile.columns), False])
        distance, drifted = compare_counts(training[:end], counts[:end], starts, is_ordered)
    order = np.lexsort((-distance[:-1], ~drifted[:-1]))[:MAX_COLUMNS].tolist()
    columns = []
    for rank, place in enumerate(order):
        column, own = profile.columns[place], slice(starts[place], starts[place + 1])
        shares, usual = _shares(counts[own]), _shares(training[own])
        is_shown = drifted[place] and rank < _COLUMNS_WITH_BINS
        columns.append(
            ColumnDrift(
                name=column.name,
                type=column.type,
                distance=distance[place],
                drifted=drifted[place],
                missing=shares[-1],
                unseen=0 if column.is_ordered else shares[-2],
                out_of_range=shares[0] + shares[-2] if column.is_ordered else 0,
                training_missing=usual[-1],
                training_unseen=0 if column.is_ordered else usual[-2],
                bins=_list_bins(profile.labels(place), shares, usual) if is_shown else [],
            )
        )
    predictions = PredictionDrift(
        distance=distance[-1],
        drifted=drifted[-1],
        abstained=after.abstained / max(after.rows, 1),
        classes=_list_classes(profile.classes, after, before),
    )
    return Drift(
        rows=after.rows,
        drifted=drifted.any(),
        columns=columns,
        predictions=predictions,
        expected_error=_expected_error(after),
        training_expected_error=_expected_error(before),
    )


def _shares(counts: Doubles) -> list[float]:
    shares: list[float] = (counts / (counts.sum() or 1)).tolist()
    return shares


def _list_bins(labels: Iterable[str], shares: list[float], usual: list[float]) -> list[DriftBin]:
    return [
        DriftBin(label=label, share=share, training_share=training)
        for label, share, training in zip(labels, shares, usual, strict=True)
        if share or training
    ]


def _list_classes(classes: Iterable[str], after: Answers, before: Answers) -> list[ClassDrift]:
    return [
        ClassDrift(
            label=label,
            share=after.labels[place] / max(after.rows, 1),
            probability=after.probabilities[place] / max(after.rows, 1),
            training_share=before.labels[place] / max(before.rows, 1),
            training_probability=before.probabilities[place] / max(before.rows, 1),
        )
        for place, label in enumerate(classes)
    ]


def _expected_error(answers: Answers) -> float | None:
    return answers.errors / labelled if (labelled := answers.labels.sum()) else None
