"""Fitting what `min_familiarity` needs, and finding how familiar the rows of each split are.

Each row is measured from a summary of other rows, and so lies as far from it as a new row will
from the model's. Validation keeps copies of a row together, which would make the commonest rows
look new. So the rows are split afresh, unless the job names their groups or their order.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from annealed_engine.classifier.familiarity.bins import (
    Binning,
    CategoryBinning,
    NumberBinning,
    PresenceBinning,
)
from annealed_engine.classifier.familiarity.detector import Detector
from annealed_engine.classifier.familiarity.scale import Familiarity, read_distances, with_entropy
from annealed_engine.classifier.familiarity.tables import DependenceTree, Ellipsoid
from annealed_engine.classifier.familiarity.texts import Centres, Words
from annealed_engine.classifier.fitted import Classifier
from annealed_engine.columns.reading import Column
from annealed_engine.columns.values import MISSING
from annealed_engine.errors import InvalidSettings
from annealed_engine.features.embeddings import embed_column
from annealed_engine.learners.annealing.clusters import cluster_classes
from annealed_engine.learners.annealing.training_set import Rows
from annealed_engine.numerics.arrays import Doubles, Indices
from annealed_engine.numerics.precision import byte_precision
from annealed_engine.selection.examples import Examples
from annealed_engine.selection.study import Study
from annealed_engine.training.report import SplitPredictions

_MOST_COLUMNS = 64
"""The most important are watched. The cost of pairing them grows with their square."""
_TABLE_ROWS, _TEXT_ROWS = 5_000, 20_000
"""The most that a summary is made of."""
_MOST_FOLDS = 5
"""Each costs a summary, which then lacks a fifth of the rows and so differs little."""
_MOST_CENTRES, _ROWS_PER_CENTRE = 4, 5
"""Of a class's embeddings. Eight centres caught little more than four."""
_MOST_TRAINING_ROWS = 50_000
"""Of more, the familiarity is found only if the job's own decision needs it."""


def check_familiarity_can_be_found(study: Study) -> None:
    """Refuse a job whose decision needs what its model will lack."""
    if not study.folds:
        raise InvalidSettings(
            "no_held_out_rows",
            "decision.min_familiarity needs held-out rows, and this model would have none: its "
            "table is too small, or it is not validated. Train on more rows, with validation.",
        )


def find_familiarity(
    study: Study, classifier: Classifier, splits: dict[str, SplitPredictions]
) -> tuple[Familiarity | None, dict[str, SplitPredictions]]:
    """`None` without held-out rows or columns. The splits gain their rows' familiarity."""
    if "validation" not in splits:
        return None, splits
    summaries, rows = _Summaries(study, classifier), study.examples.rows
    if not summaries.whole:
        if classifier.decision_rule().decision.min_familiarity:
            detail = "The model kept no column, so decision.min_familiarity has nothing to go by."
            raise InvalidSettings("no_familiarity", detail)
        return None, splits
    wanted = {name: each.predictions for name, each in splits.items()}
    if len(rows) > _MOST_TRAINING_ROWS and not classifier.decision_rule().decision.min_familiarity:
        del wanted["train"]
    shared = wanted.keys() & ({"train"} if study.second else {"train", "validation"})
    measured = rows if "train" in shared else np.sort(wanted["validation"].rows)
    crossed = summaries.cross_measure(rows.searchsorted(measured)) if shared else np.zeros(0)

    def distances_of(name: str) -> Doubles:
        if name in shared:
            return crossed[measured.searchsorted(wanted[name].rows)]
        if name == "validation":
            return read_distances(summaries.whole, study.held_out(0).values, classifier.encoding)
        places = rows.searchsorted(wanted[name].rows)
        return summaries.measure(summaries.fit(np.delete(np.arange(len(rows)), places)), places)

    signals = {
        name: with_entropy(distances_of(name), x.probabilities) for name, x in wanted.items()
    }
    familiarity = Familiarity.calibrate(summaries.whole, signals["validation"])
    for name, own in signals.items():
        predictions = replace(wanted[name], familiarity=familiarity.of_signals(own))
        splits = splits | {name: splits[name]._replace(predictions=predictions)}
    return familiarity, splits


class _Summaries:
    """Fits the detectors that suit a classifier's columns, on any of a study's rows."""

    def __init__(self, study: Study, classifier: Classifier) -> None:
        self._study, self._encoding, self._schema = study, classifier.encoding, classifier.schema
        importance = classifier.importance
        ranked = sorted(self._schema.columns, key=lambda each: -importance.get(each.name, 0))
        self._columns: list[Column] = ranked[:_MOST_COLUMNS]
        self._numbers: list[str | int] = [x.name for x in self._columns if x.type == "numeric"]
        if self._schema.sparse_width:
            self._numbers += self._dense_positions()[: _MOST_COLUMNS - len(self._columns)]
        self._texts: list[str | None] = [x.name for x in self._columns if x.type == "text"]
        self._texts += [None] * bool(self._schema.sparse_width)
        self._most_rows = _TEXT_ROWS if self._texts else _TABLE_ROWS
        self._order = np.random.default_rng(study.settings.seed).permutation(len(study.examples))
        self.whole = self.fit(self._order)

    def fit(self, rows: Indices) -> list[Detector]:
        sample = self._order[np.isin(self._order, rows, kind="table")][: self._most_rows]
        return [*self._fit_table(sample[:_TABLE_ROWS]), *self._fit_texts(sample)]

    def measure(self, detectors: list[Detector], places: Indices) -> Doubles:
        values = self._study.examples.values.take(places, self._study.allocate)
        return read_distances(detectors, values, self._encoding)

    def cross_measure(self, places: Indices) -> Doubles:
        """Each row's distances from a summary that was made without it, if any split allows."""
        distances = np.empty((len(places), sum(len(each.signals) for each in self.whole)))
        is_pending = np.ones(len(places), bool)
        for training, held_out in self._splits():
            if (own := is_pending & np.isin(places, held_out, kind="table")).any():
                distances[own] = self.measure(self.fit(training), places[own])
                is_pending &= ~own
        distances[is_pending] = self.measure(self.whole, places[is_pending])
        return distances

    def _splits(self) -> list[tuple[Indices, Indices]]:
        """The training and the held-out rows of each. Rows outside `whole` need none."""
        validation = self._study.settings.validation
        if validation.group_by or validation.order_by:
            return [(each.training, each.held_out) for each in self._study.plan.splits]
        summed, spare = self._order[: self._most_rows], len(self._order) - self._most_rows
        parts = np.array_split(summed, min(math.ceil(len(summed) / max(spare, 1)), _MOST_FOLDS))
        return [(np.delete(np.arange(len(self._order)), part), part) for part in parts]

    def _fit_table(self, rows: Indices) -> Iterator[Detector]:
        values = self._study.examples.values.take(rows, self._study.allocate)
        columns: list[Binning] = [NumberBinning.fit(each, values) for each in self._numbers]
        for each in self._columns:
            if each.type == "categorical":
                columns.append(CategoryBinning.fit(each.name, values))
            elif each.type != "numeric":
                columns.append(PresenceBinning(each.name))
        if columns:
            yield DependenceTree.fit(columns, values)
        if len(self._numbers) > 1:
            yield Ellipsoid.fit(self._numbers, values)

    def _fit_texts(self, rows: Indices) -> Iterator[Detector]:
        if not self._texts:
            return
        sample = self._study.examples.take(rows, self._study.allocate)
        share = len(rows) / min(len(self._order), self._most_rows)
        for name in self._texts:
            yield Words.fit(name, sample.values, sample.labels, share)
            if name in self._encoding.cards:
                yield self._fit_centres(name, sample)

    def _fit_centres(self, name: str, sample: Examples) -> Centres:
        column, order = sample.values.strings[name], np.argsort(sample.labels, kind="stable")
        order = order[column.codes[order] != MISSING]
        points = embed_column(column.take(order), self._encoding.sentence_encoders[name])
        labels = sample.labels[order]
        if not len(order):
            return Centres(name, np.zeros((1, points.shape[1]), np.float32))
        counts = (np.unique_counts(labels).counts // _ROWS_PER_CENTRE).clip(1, _MOST_CENTRES)
        rng = np.random.default_rng(self._study.settings.seed)
        centres, _ = cluster_classes(
            Rows(points, labels, np.ones(len(order), np.float32)), counts, rng
        )
        lengths = np.linalg.norm(centres, axis=1, keepdims=True)
        return Centres(name, byte_precision(centres / lengths.clip(1e-6)))

    def _dense_positions(self) -> list[int]:
        """The sparse columns that a tenth of the rows fill, fullest first."""
        sample = self._study.examples.values.sample(_TABLE_ROWS)
        positions, rows = np.unique(sample.sparse_block.nonzero()[1], return_counts=True)
        order = np.argsort(-rows, kind="stable")
        return [int(each) for each in positions[order[10 * rows[order] >= len(sample)]]]
