"""Served rows: as a call notes them, and as the recorder's consumers are given them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from annealed_engine.classifier.fitted import Prediction
from annealed_engine.columns.buffer import ValuesBuffer
from annealed_engine.columns.values import Values
from annealed_engine.numerics.arrays import Doubles, Floats, Indices

_GENERATOR = np.random.default_rng(0)


class Served(NamedTuple):
    """The rows of one call, or of several that were scored together, and their answers."""

    values: Values
    predictions: Sequence[Prediction]
    """One for each call, in the order of the rows."""
    at: float
    """In seconds since 1970."""
    body_bytes: int
    ids: Sequence[str | None] | None = None
    """What the caller named each row."""

    def sample(self, step: int) -> "Served":
        """About one row in `step`, of a single call."""
        (prediction,) = self.predictions
        # The step varies from row to row, so that no pattern in the call's rows is favoured.
        rows = np.arange(0, len(self.values) - step + 1, step)
        rows += _GENERATOR.integers(step, size=len(rows))
        answers = Prediction(prediction.decisions[rows], prediction.probabilities[rows], [])
        return Served(self.values.take(rows), [answers], self.at, self.body_bytes)


class ServedRows(NamedTuple):
    """The rows of many calls to one model, oldest first."""

    values: Values
    decisions: Indices
    probabilities: Floats
    at: Doubles
    ids: list[str | None]
    served_rows: int
    """How many rows these stand for, which is more than they are if they are a sample."""


class ServedBuffer:
    """A buffer of calls to one model, taken apart as they come, which is far cheaper to hold."""

    def __init__(self, first: Served) -> None:
        self._values = ValuesBuffer(first.values)
        self._decisions: list[Indices] = []
        self._probabilities: list[Floats] = []
        self._times: list[float] = []
        self._lengths: list[int] = []
        self._ids: list[str | None] = []
        self._served_rows = 0

    def add(self, served: Served, served_rows: int) -> None:
        self._served_rows += served_rows
        self._values.add(served.values)
        for prediction in served.predictions:
            self._decisions.append(prediction.decisions)
            self._probabilities.append(prediction.probabilities)
        self._times.append(served.at)
        self._lengths.append(len(served.values.numbers))
        self._ids += served.ids or [None] * self._lengths[-1]

    def gather(self) -> ServedRows:
        return ServedRows(
            self._values.gather(),
            np.concatenate(self._decisions),
            np.concatenate(self._probabilities),
            np.repeat(self._times, self._lengths),
            self._ids,
            self._served_rows,
        )


def gather(calls: Sequence[Served]) -> ServedRows:
    buffer = ServedBuffer(calls[0])
    for each in calls:
        buffer.add(each, len(each.values))
    return buffer.gather()
