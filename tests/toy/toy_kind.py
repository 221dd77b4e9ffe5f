"""A kind of model and an encoder, written against the engine's extension points alone."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from annealed_engine.features.base import EncodedColumn, Part
from annealed_engine.features.encoders import DEFAULT_ENCODERS, Assignment, EncodingStyle
from annealed_engine.learners.base import Fit, Learner
from annealed_engine.numerics.arrays import Floats, Indices
from annealed_engine.options import KindOptions
from annealed_engine.structures.base import Structure


@dataclass(frozen=True, eq=False)
class Sizes(Part):
    """Each number without its sign."""

    names: tuple[str, ...]
    kind: Literal["sizes"] = "sizes"

    @property
    def width(self):
        return len(self.names)

    @property
    def columns(self):
        return [EncodedColumn((name,), f"size of {name}") for name in self.names]

    def encode(self, values):
        numbers = np.column_stack([values.column(name) for name in self.names])
        return np.abs(np.nan_to_num(numbers), dtype=np.float32)

    def graph(self, inputs):
        numbers = inputs.numbers(self.names)
        yield numbers.combine("max", numbers * -1).unless(numbers.is_nan(), 0)


def sizes(names, rows, style):
    yield Sizes(tuple(names))


@dataclass(frozen=True, eq=False)
class Squashed(Structure):
    weights: Floats
    bias: Floats
    output_classes: Indices
    kind: Literal["squashed"] = "squashed"

    @property
    def units(self):
        return len(self.bias)

    @property
    def parameter_count(self):
        return self.weights.size + self.bias.size

    def scores(self, matrix):
        return np.tanh(matrix @ self.weights + self.bias)

    def graph(self, row):
        return (row @ self.weights + self.bias).apply("tanh")


class ToyOptions(KindOptions):
    title = "Squashed lines"
    description = "Straight lines, squashed"
    unit_name = "line"

    kind: Literal["toy"] = "toy"


class ToyLearner(Learner):
    """Least squares on the labels."""

    options = ToyOptions

    def style(self, options):
        return EncodingStyle(encoders=(*DEFAULT_ENCODERS, Assignment(sizes, "numeric")))

    def forecast(self, proposal, problem):
        return 0.01

    def fit(self, problem, options, context, start=None):
        classes = np.arange(len(problem.classes))
        design = np.column_stack([problem.matrix, np.ones(len(problem.labels))])
        targets = np.where(problem.labels[:, None] == classes, 1.0, -1.0)
        table = np.linalg.lstsq(design, targets)[0].astype(np.float32)
        return Fit(problem.encoding, Squashed(table[:-1], table[-1], classes), "converged")
