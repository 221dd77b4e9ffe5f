"""The columns that speak most for each row's label, in calibrated log odds.

    log (P(label | x) / P(rival | x)) = the same of an average row + sum of the columns' effects

The rival is the other class or, of several, the likeliest other. An effect is measured against the
average row and not against a threshold, so it keeps its meaning under any way of deciding.
"""

import gc
import math
import threading
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import orjson

from annealed_engine.classifier.decision import without_abstention
from annealed_engine.classifier.fitted import Classifier, Prediction
from annealed_engine.columns.dates import write_date
from annealed_engine.columns.values import MISSING, Values
from annealed_engine.errors import InvalidSettings
from annealed_engine.explanations.joint_rules import JointRules
from annealed_engine.explanations.sources import Sources
from annealed_engine.numerics.arrays import Doubles, Floats, Indices, Matrix, Sparse
from annealed_engine.settings import Decision
from annealed_engine.structures.base import Explainer

MAX_REASONS = 100
"""For one row: as many as an explanation lists."""
_BLOCK_ROWS = 1024
"""Rows whose effects are held at a time, for every column."""
_MOST_DENSE_OWNERS, _MOST_DENSE_COLUMNS = 2**20, 128
"""Up to so many entries and columns, a dense product adds effects up faster than a sparse one."""
_FEW_REASONS = 6
"""Up to so many, picking the largest again and again is faster than sorting."""


@dataclass(frozen=True, eq=False)
class Reasons:
    """Rows' reasons as arrays of (rows, reasons), largest first, with `MISSING` for none."""

    names: list[str]
    columns: Indices
    """Positions in `names`. A sparse row may have too few columns to fill its places."""
    effects: Floats
    numbers: Doubles
    """The row's value, if it is a number; otherwise NaN."""
    texts: list[str]
    codes: Indices
    """The row's value as a position in `texts`, if it is a category, a text or a date."""

    def as_lists(self) -> list[list[dict[str, Any]]]:
        """For each row, `{column, value, effect}` for each reason, as JSON values."""
        # So many new containers would set the collector off again and again, for most of the time.
        if not gc.isenabled():
            return self._as_lists()
        gc.disable()
        try:
            return self._as_lists()
        finally:
            gc.enable()

    def _as_lists(self) -> list[list[dict[str, Any]]]:
        cells = np.array([*self.texts, None], object).take(self.codes)
        np.copyto(cells, self.numbers, where=self.numbers == self.numbers)
        names, count = [*self.names, None], self.columns.shape[1]
        # A float32 has no more digits than these that mean anything.
        effects = self.effects.astype(np.float64).round(6) + 0.0
        triples = zip(*(x.ravel().tolist() for x in (self.columns, cells, effects)), strict=True)
        flat = [
            {"column": names[column], "value": cell, "effect": effect}
            for column, cell, effect in triples
        ]
        rows = [flat[row * count : (row + 1) * count] for row in range(len(cells))]
        if self.columns.min(initial=0) == MISSING:
            return [[each for each in row if each["column"] is not None] for row in rows]
        return rows

    def values_as_texts(self) -> tuple[list[str], Indices]:
        """`texts` and `codes` with the numbers written out too, for a format of one type."""
        is_number, codes = self.numbers == self.numbers, self.codes.copy()
        distinct, places = np.unique(self.numbers[is_number], return_inverse=True)
        codes[is_number] = places + len(self.texts)
        written = orjson.dumps(distinct, option=orjson.OPT_SERIALIZE_NUMPY).decode()[1:-1] + ","
        return self.texts + written.replace(".0,", ",").split(",")[:-1], codes


def find_reasons(
    classifier: Classifier,
    values: Values,
    count: int,
    prediction: Prediction,
    decision: Decision | None = None,
) -> Reasons:
    """Up to `count` reasons for the label that each row got or, if it abstained, would have.

    `prediction` is that of these rows under `decision`.
    """
    if not 1 <= count <= MAX_REASONS:
        raise InvalidSettings("invalid_settings", f"reasons must be from 1 to {MAX_REASONS}.")
    prepare_reasons(classifier)
    finder = _FINDERS[classifier]
    labels = prediction.decisions.copy()
    if len(abstained := np.flatnonzero(labels < 0)):
        firm = without_abstention(decision)
        labels[abstained] = classifier.predict(values.take(abstained), firm).decisions
    if len(classifier.classes) == 2:
        rivals = 1 - labels
    else:
        others = prediction.probabilities.copy()
        others[:, classifier.ensemble.absent] = -1
        others[np.arange(len(labels)), labels] = -2
        rivals = others.argmax(axis=1)
    count = min(count, len(finder.sources))
    places = np.empty((len(values), count), np.intp)
    effects = np.empty(places.shape, np.float32)
    for rows in values.slices(_BLOCK_ROWS) if count else ():
        block = values if len(values) <= _BLOCK_ROWS else values.take(rows)
        amounts = finder.effects(block, labels[rows], rivals[rows])
        places[rows], effects[rows] = _largest(amounts, count)
    return finder.describe(values, places, effects)


def prepare_reasons(classifier: Classifier) -> None:
    """Build the tables that reasons are read from, which for many trees takes a while."""
    if not has_reasons_prepared(classifier):
        with _BUILDING:
            _FINDERS[classifier] = _FINDERS.get(classifier) or _Finder(classifier)


def has_reasons_prepared(classifier: Classifier) -> bool:
    return classifier in _FINDERS


class _Finder:
    """What finding one classifier's reasons needs, made once and kept."""

    def __init__(self, classifier: Classifier) -> None:
        self._schema, self._ensemble = schema, ensemble = classifier.schema, classifier.ensemble
        sources = Sources.of(classifier)
        self.sources, owners = sources.ownership()
        self._explainers: list[tuple[Explainer, JointRules | None]] = []
        for place, member in enumerate(ensemble.members):
            own = owners[ensemble.columns_of(place)]
            if joint_rules := JointRules.of(member, sources, self.sources):
                own = joint_rules.set_apart(own)
            own = own * np.float32(member.weight * classifier.calibration.sharpness)
            if math.prod(own.shape) <= _MOST_DENSE_OWNERS and own.shape[1] <= _MOST_DENSE_COLUMNS:
                own = own.toarray()
            explainer = member.structure.explainer(member.background, own)
            self._explainers.append((explainer, joint_rules))
        numeric = [schema.positions[c.name] if c.type == "numeric" else -1 for c in schema.columns]
        self._number_places = np.array([*numeric, -1])

    def effects(self, values: Values, labels: Indices, rivals: Indices) -> Matrix:
        """Each source's effect on the log odds of label against rival: (rows, sources)."""
        ensemble, terms = self._ensemble, []
        for place, matrix in enumerate(ensemble.encode(values)):
            explain, joint_rules = self._explainers[place]
            effects = explain(matrix, ensemble.contest(place, matrix, labels, rivals))
            terms.append(joint_rules.share_out(effects, values) if joint_rules else effects)
        return sum(terms[1:], terms[0])

    def describe(self, values: Values, places: Indices, effects: Floats) -> Reasons:
        """The reasons, with the name of the source at each place and the row's value there."""
        schema, named = self._schema, len(self._schema.names)
        # The named columns come first among the sources, all of them and in order.
        names, columns = list(schema.names), places.copy()
        positions = self._number_places.take(np.minimum(places, named))
        numbers = np.full(places.shape, np.nan)
        if values.numbers.shape[1]:
            found = values.numbers[np.arange(len(places))[:, None], positions]
            np.copyto(numbers, found, where=positions >= 0)
        if values.sparse is not None and (is_sparse := places >= named).any():
            own = self.sources[places[is_sparse]] - named
            numbers[is_sparse] = values.sparse[is_sparse.nonzero()[0], own]
            distinct, columns[is_sparse] = np.unique(own, return_inverse=True)
            columns[is_sparse] += named
            names += map(schema.sparse_name, distinct.tolist())

        texts: list[str] = []
        codes = np.full(places.shape, MISSING)
        others = places[(positions < 0) & (places >= 0) & (places < named)]
        for source in np.flatnonzero(np.bincount(others)).tolist():
            where = rows, _ = np.nonzero(places == source)
            levels, own = _as_texts(values, names[source], rows)
            codes[where] = np.where(own == MISSING, MISSING, own + len(texts))
            texts += levels
        return Reasons(names, columns, effects, numbers, texts, codes)


def _as_texts(values: Values, name: str, rows: Indices) -> tuple[list[str], Indices]:
    """What some rows hold in a column of words or dates: texts, and positions among them."""
    if (strings := values.strings.get(name)) is None:
        seconds = values.column(name)[rows]
        distinct, codes = np.unique(seconds, return_inverse=True)
        dates = list(map(write_date, distinct[~np.isnan(distinct)].tolist()))
        return dates, np.where(np.isnan(seconds), MISSING, codes)
    return list(strings.levels), strings.codes[rows]


def _largest(amounts: Matrix, count: int) -> tuple[Indices, Floats]:
    """The columns of each row's largest amounts, and those amounts."""
    if not isinstance(amounts, np.ndarray):
        return _largest_entries(amounts, count)
    rows = np.arange(len(amounts))
    if count > _FEW_REASONS:
        places = np.argsort(-amounts, axis=1, kind="stable")[:, :count]
        return places, amounts[rows[:, None], places]
    places, largest = np.empty((count, len(rows)), np.intp), np.empty((count, len(rows)), "f4")
    for rank in range(count):
        places[rank] = best = amounts.argmax(axis=1)
        largest[rank] = amounts[rows, best]
        amounts[rows, best] = -np.inf
    return places.T, largest.T


def _largest_entries(amounts: Sparse, count: int) -> tuple[Indices, Floats]:
    """As `_largest`, among the entries that are stored."""
    lengths = np.diff(amounts.indptr)
    packed = np.full((len(lengths), max(lengths.max(), count)), -np.inf, np.float32)
    packed[np.arange(packed.shape[1]) < lengths[:, None]] = amounts.data
    places, largest = _largest(packed, count)
    is_stored = largest > -np.inf
    entries = np.where(is_stored, places + amounts.indptr[:-1, None], -1)
    return np.append(amounts.indices, MISSING)[entries], np.where(is_stored, largest, 0)


_FINDERS: WeakKeyDictionary[Classifier, _Finder] = WeakKeyDictionary()
_BUILDING = threading.Lock()
