"""Distillation (Buciluǎ, Caruana and Niculescu-Mizil, 2006): a small model learns from a teacher.

The teacher's probabilities are free of the labels' noise, and can be had for any row. So the
student sees many more rows than the table has, each made up from two real ones.
"""

from dataclasses import dataclass, replace

import numpy as np

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.columns.schema import Schema
from annealed_engine.columns.values import Values
from annealed_engine.learners.base import Problem
from annealed_engine.numerics.arrays import Floats, Indices

_MOST_ROWS, _MOST_VALUES = 80_000, 40_000_000
"""Made-up rows stop here, which bounds a student's time and keeps its matrix to about 160 MB."""
_MOST_FOLD_ROWS = 32_000
"""A fold's student only chooses and measures. These halve its time, for 0.3% of its log loss."""


@dataclass(frozen=True)
class _Recipe:
    """How many rows a student sees, and how far they and their targets stray from the real ones."""

    rows_per_real_row: int
    fewest_rows: int
    swapped_share: float
    """Of a made-up row's columns, so many move towards those of another row."""
    label_share: float
    """Of a real row's target, so much is its own label."""


_WITHIN_BYTES = _Recipe(6, 10_000, swapped_share=0.15, label_share=0.4)
"""A student that fills `max_bytes` has room to learn from more rows, and from stranger ones."""
_FEW_UNITS = _Recipe(4, 3_000, swapped_share=0.1, label_share=0.6)
"""A few rules or prototypes have none to spare for rows unlike the real ones."""


def taught(
    problem: Problem, teacher: Classifier, class_weights: Floats | None, *, is_final: bool
) -> Problem:
    """The problem of imitating `teacher` on these rows, and on others like them."""
    real = len(problem.labels)
    recipe = _FEW_UNITS if problem.max_bytes is None else _WITHIN_BYTES
    most = _MOST_ROWS if is_final else _MOST_FOLD_ROWS
    wanted = min(max(recipe.rows_per_real_row * real, recipe.fewest_rows), most)
    count = max(min(wanted, int(_MOST_VALUES / (problem.encoding.fill + 1))), real)
    rng = np.random.default_rng([problem.seed, count])
    origins = np.resize(np.arange(real), count)
    values, labels = problem.values, problem.labels[origins]
    if count > real:
        partners = _partners(problem.labels, labels, rng)
        values = _make_up(problem.schema, values, origins, partners, recipe.swapped_share, rng)
    targets = teacher.predict(values).probabilities
    targets[:real] *= 1 - recipe.label_share
    targets[np.arange(real), problem.labels] += recipe.label_share
    weights = None if problem.weights is None else problem.weights[origins]
    if class_weights is not None and weights is not None:
        # A row weighs what its likely classes do, and no longer what its origin's label did.
        targets = targets * class_weights
        weights = weights / class_weights[labels] * targets.sum(axis=1)
        targets /= targets.sum(axis=1, keepdims=True)
    return replace(
        problem,
        values=values,
        labels=labels,
        weights=weights,
        targets=targets,
        split_groups=None,
        stopping_rows=None,
        untaught=problem,
    )


def _partners(real_labels: Indices, labels: Indices, rng: np.random.Generator) -> Indices:
    """For each row a real one: as often of its own class, and so nearby, as of any."""
    counts, by_class = np.bincount(real_labels), np.argsort(real_labels, kind="stable")
    alike = by_class[(np.cumsum(counts) - counts)[labels] + rng.integers(counts[labels])]
    anyone = rng.integers(len(real_labels), size=len(labels))
    return np.where(rng.random(len(labels)) < 0.5, alike, anyone)


def _make_up(
    schema: Schema,
    real: Values,
    origins: Indices,
    partners: Indices,
    swapped_share: float,
    rng: np.random.Generator,
) -> Values:
    """The real rows first, as they are. Text and sparse columns are those of a row's origin."""
    rows = real.take(origins)

    def swapped() -> Indices:
        return len(real) + np.flatnonzero(rng.random(len(rows) - len(real)) < swapped_share)

    for own, source in zip(rows.numbers.T, real.numbers.T, strict=True):
        # A step in rank lands on a value that the column has, be it a count, a code or a gap.
        order = np.argsort(source, kind="stable")
        ranks, moved = np.argsort(order), swapped()
        start, end = ranks[origins[moved]], ranks[partners[moved]]
        own[moved] = source[order[(start + (end - start) * rng.random(len(moved))).astype(int)]]
    for column in schema.words:
        if column.type == "categorical":
            name, moved = column.name, swapped()
            rows.strings[name].codes[moved] = real.strings[name].codes[partners[moved]]
    return rows
