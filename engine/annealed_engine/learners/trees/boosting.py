"""Newton boosting of the softmax's log loss (Friedman, 2001; Chen and Guestrin, 2016).

    g = w (p - y)        h = w p (1 - p)        leaf value = -rate * sum g / (sum h + l2)

    p: a row's probabilities    y: its label, or its teacher's probabilities    w: its weight

One tree serves every class, with a vector in each leaf. Its questions are chosen on a few random
projections of the gradients (Iosipoi and Vakhrushev, 2022), so the search costs the same however
many classes there are.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from annealed_engine.learners.base import Context, Fit, Problem, Step, StopReason
from annealed_engine.learners.stopping import EarlyStopping
from annealed_engine.learners.trees import kernels
from annealed_engine.learners.trees.bins import MOST_BINS, Bins
from annealed_engine.learners.trees.options import TreeOptions
from annealed_engine.learners.trees.ordering import put_in_order
from annealed_engine.numerics.arrays import Doubles, Floats, Indices
from annealed_engine.numerics.precision import byte_precision
from annealed_engine.numerics.softmax import softmax
from annealed_engine.options import settled
from annealed_engine.structures.trees import Trees

_ROW_SHARE, _MOST_ROWS, _MOST_TAUGHT_ROWS = 0.7, 100_000, 12_000
"""The rows on which a tree's questions are chosen; its leaves are fitted on all. A teacher's
answers hold no noise, so fewer of them do."""
_COLUMN_SHARE, _FEWEST_COLUMNS, _MANY_COLUMNS = 0.3, 3, 60
"""The columns that are tried at each level; past many, they grow only as the square root."""
_GAIN_NOISE = 0.2
"""The deviation of a random factor on each gain, which makes the trees differ."""
_DIRECTIONS = 3
"""Projections of the gradients. Three keep them whole up to four classes; more take time."""
_RATE_DOUBLES, _RATE_GROWTH = 150, 3
"""A table that needs many trees can bear longer steps, and its model is then smaller."""
_LARGEST_STEP = 2.0
"""Of one leaf, in scores. Newton's step overshoots where the curvature is near zero."""
_QUANTUM = np.float32(2**-14)
"""Multiples of this add up exactly in float32, so the order of a sum cannot change a score."""
_TREES_PER_STEP = 5
"""Between looks at the stopping rows. More would cost less, but choose the count more coarsely."""
_PATIENCE = 25
"""Trees without a gain before a fit ends. Fewer may stop at a chance dip; more waste time."""


class Booster:
    """One fit. The rows that decide when to stop follow the training rows in every array."""

    def __init__(self, problem: Problem, options: TreeOptions, seed: int) -> None:
        self._problem, self._options, self._seed = problem, options, seed
        self._depth, self._rows = settled(options.depth), len(problem.labels)
        weights = np.ones(self._rows, np.float32) if problem.weights is None else problem.weights
        self._weights = weights / weights.mean()
        self._classes = np.flatnonzero(np.bincount(problem.labels, weights))
        targets = problem.targets_by_class()[self._classes]
        self._outputs = 1 if len(self._classes) == 2 else len(self._classes)
        self._targets = targets[-self._outputs :]
        self._bias = _quantise(np.log(targets @ self._weights / self._rows + 1e-9))
        # A class's share of the curvature falls as the classes grow in number.
        self._l2 = np.float32(settled(options.regularization) * 2 / max(len(self._classes), 2))

        self._stopping = None
        self._matrices = [problem.matrix]
        if options.trees is None and problem.stopping_rows is not None:
            self._stopping = EarlyStopping(problem.stopping_rows, self._classes, _PATIENCE)
            self._matrices.append(problem.stopping_matrix)
        self._bins = Bins.of(problem.matrix)
        self._signs = problem.encoding.signs(problem.monotone)[self._bins.columns]
        self._binned = self._bins.apply(self._matrices, problem.allocate)
        # A column that few rows vary in, such as a rare category's, is tried less often.
        self._chances = np.minimum(0.1 + 4 * self._bins.variety, 1)

        lead = self._bias[1:] - self._bias[0] if self._outputs == 1 else self._bias
        self._scores = np.repeat(lead[:, None], self._binned.shape[1], axis=1)
        self._columns: list[Indices] = []
        self._thresholds: list[Floats] = []
        self._leaves: list[Floats] = []

    def run(self, most_trees: int, context: Context, paused: Fit | None) -> Fit:
        trace = () if paused is None else self._resume(paused)
        most_trees = most_trees if len(self._bins.columns) else 0
        reason: StopReason = "iteration_limit"
        grow = self._grower()
        while len(self._leaves) < most_trees:
            for _ in range(min(_TREES_PER_STEP, most_trees - len(self._leaves))):
                grow()
                if not (has_time := context.has_time()):
                    break
            count = len(self._leaves)
            is_done = self._stopping is not None and self._stopping.observe(
                count, self._class_scores(slice(self._rows, None))
            )
            # Steps thin out as they add up, which keeps a trace short.
            if not trace or count >= 1.2 * trace[-1]["units"] or is_done or count == most_trees:
                trace += (self._describe(),)
                context.report(trace[-1] | {"progress": count / most_trees})
            if is_done or not has_time:
                reason = "converged" if is_done else "time_limit"
                break
            context.save(partial(self._as_fit, count, trace, "paused"))
        if self._stopping is None or not self._leaves:
            return self._as_fit(len(self._leaves), trace, reason)
        fit = self._as_fit(self._stopping.best_count, trace, reason)
        return replace(fit, held_out_scores=self._stopping.scores)

    def _grower(self) -> Callable[[], None]:
        """A function that adds one tree, with the working arrays that all of them share."""
        pairs = 1 if self._outputs == 1 else (_DIRECTIONS + 1) // 2
        histogram = np.empty((pairs, MOST_BINS << self._depth - 1, 2), np.float32)
        scratch = np.empty((2 * pairs + 1, MOST_BINS), np.float32)
        sampled_leaves = np.empty(self._rows, np.uint32)
        leaves = np.empty(self._binned.shape[1], np.uint8)
        terms = np.empty((2 * self._outputs, self._rows), np.float32)
        most_rows = _MOST_ROWS if self._problem.targets is None else _MOST_TAUGHT_ROWS
        bin_counts, share = self._bins.counts, min(_ROW_SHARE, most_rows / self._rows)
        columns = self._chances.sum()
        tried = max(
            round(_COLUMN_SHARE * min(columns, np.sqrt(_MANY_COLUMNS * columns))), _FEWEST_COLUMNS
        )

        def grow() -> None:
            rng = np.random.default_rng([self._seed, len(self._leaves)])
            self._differentiate(terms)
            rows = np.flatnonzero(rng.random(self._rows, np.float32) < share)
            keys = rng.exponential(size=(self._depth, len(bin_counts))) / self._chances
            candidates = keys.argsort(axis=1)[:, :tried].copy()
            questions = np.zeros((self._depth, 2), np.intp)
            kernels.choose_questions(
                self._binned,
                bin_counts,
                self._signs,
                rows.astype(np.uint32),
                self._sketch(terms, rows, rng),
                candidates,
                rng.lognormal(0, _GAIN_NOISE, candidates.shape).astype(np.float32),
                self._l2,
                histogram,
                scratch,
                sampled_leaves,
                leaves,
                questions,
            )
            sums = np.zeros((len(terms), 2**self._depth))
            kernels.add_by_leaf(leaves, terms, sums)
            values = self._leaf_values(sums, self._signs[questions[:, 0]])
            kernels.add_leaves(leaves, values.reshape(-1, self._outputs).T.copy(), self._scores)
            self._columns.append(self._bins.columns[questions[:, 0]])
            self._thresholds.append(self._bins.edges[*questions.T])
            self._leaves.append(values)

        return grow

    def _differentiate(self, terms: Floats) -> None:
        """Fill `terms` with each output's gradient, and then with each one's curvature."""
        scores = self._scores[:, : self._rows]
        shares = 0.5 + 0.5 * np.tanh(scores / 2) if self._outputs == 1 else softmax(scores, axis=0)
        np.subtract(shares, self._targets, out=terms[: self._outputs])
        np.multiply(shares, 1 - shares, out=terms[self._outputs :])
        terms *= self._weights

    def _sketch(self, terms: Floats, rows: Indices, rng: np.random.Generator) -> Floats:
        """The sampled rows' curvature and gradients, as `choose_questions` takes them."""
        if (outputs := self._outputs) == 1:
            figures = terms[::-1]
        else:
            directions = rng.standard_normal((outputs, min(_DIRECTIONS, outputs - 1)))
            directions = np.linalg.qr(directions - directions.mean(axis=0))[0]
            mixture = np.zeros((_DIRECTIONS + 1, 2 * outputs), np.float32)
            mixture[0, outputs:] = 1 / outputs
            mixture[1 : 1 + directions.shape[1], :outputs] = directions.T
            figures = mixture @ terms
        sketch = np.empty((len(figures) // 2, len(rows), 2), np.float32)
        for place, figure in enumerate(figures):
            sketch[place // 2, :, place % 2] = figure.take(rows)
        return sketch

    def _leaf_values(self, sums: Doubles, signs: Floats) -> Floats:
        """One row of `Trees.leaves`, rounded now so that later trees make up for it."""
        growth = min(1 + len(self._leaves) / _RATE_DOUBLES, _RATE_GROWTH)
        rate = min(settled(self._options.learning_rate) * growth, 1)
        curvatures = sums[self._outputs :] + self._l2
        steps = -rate * sums[: self._outputs] / curvatures
        if signs.any():
            steps[0] = put_in_order(steps[0], curvatures[0], signs)
        return byte_precision(_quantise(steps.clip(-_LARGEST_STEP, _LARGEST_STEP).T.ravel()))

    def _class_scores(self, rows: slice) -> Floats:
        """(classes, rows)."""
        scores = self._scores[:, rows]
        return (
            np.vstack([np.zeros_like(scores), scores]) if len(scores) < len(self._bias) else scores
        )

    def _describe(self) -> Step:
        """A step of the trace, for which a few thousand of the rows are enough."""
        rows = slice(0, self._rows, self._rows // 5_000 + 1)
        shares = softmax(self._class_scores(rows), axis=0)
        places = self._classes.searchsorted(self._problem.labels[rows]).clip(max=len(shares) - 1)
        losses = -np.log(shares[places, np.arange(len(places))])
        weights = self._weights[rows] / (self._weights[rows].sum() + 1e-30)
        return {
            "phase": "boost",
            "units": len(self._leaves),
            "log_loss": float(losses @ weights),
            "error": float((shares.argmax(axis=0) != places) @ weights),
        }

    def _as_fit(self, count: int, trace: tuple[Step, ...], reason: StopReason) -> Fit:
        trees = Trees.of(
            np.array(self._columns[:count], np.intp).reshape(count, self._depth),
            np.array(self._thresholds[:count], np.float32).reshape(count, self._depth),
            np.array(self._leaves[:count], np.float32).reshape(count, self._outputs << self._depth),
            self._bias,
            self._classes,
        )
        state = {"options": self._options.model_dump(mode="json")}
        return Fit(self._problem.encoding, trees, reason, trace, state, {"trees": count})

    def _resume(self, paused: Fit) -> tuple[Step, ...]:
        trees = paused.structure
        assert isinstance(trees, Trees)
        self._columns = list(trees.columns[trees.questions])
        self._thresholds = list(trees.thresholds[trees.questions])
        self._leaves = list(trees.leaves)
        scores = np.concatenate([trees.scores(matrix) for matrix in self._matrices]).T
        self._scores[:] = scores[1:] - scores[0] if len(scores) == 2 else scores
        return paused.trace


def _quantise(values: Floats) -> Floats:
    return np.asarray(np.rint(values / _QUANTUM) * _QUANTUM, np.float32)
