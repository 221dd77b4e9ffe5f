"""The best of emlearn's forests and networks, as judged on a quarter of the training rows.

Imputing, scaling and one-hot coding are done for it in Python, and are not counted in its size.
"""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import emlearn
import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.neural_network import MLPClassifier

from benchmarks.data import TARGET
from benchmarks.devices.cortex import Result, flash_bytes
from benchmarks.fitting import encoded, peer_error_pct

_TREES, _LEAF_BITS, _LAYERS, _PENALTIES = (1, 4, 12, 36), (0, 4), (1, 2), (0.001, 0.3)
_STEPS_PER_DEVIATION = 1_000
"""Forests take 16-bit features, which makes their code smallest."""
_BYTES_PER_LEAF, _NETWORK_CODE, _SIZINGS = 12, 1_900, 5
_FULL = 0.93


class Forest:
    def __init__(self, trees: int, leaf_bits: int, share: float) -> None:
        self._trees, self._leaf_bits, self.share = trees, leaf_bits, share

    def first_size(self, budget: float, columns: int, classes: int) -> float:
        return budget / self._trees / (_BYTES_PER_LEAF + classes * bool(self._leaf_bits))

    def fit(self, size: float, rows: np.ndarray, labels: np.ndarray) -> tuple[Any, int, str]:
        leaves, is_alone = max(int(size), 2), self._trees == 1
        self._forest = RandomForestClassifier(
            self._trees,
            max_leaf_nodes=leaves,
            max_features=1.0 if is_alone else 0.4,
            bootstrap=not is_alone,
            random_state=0,
        ).fit(self.features(rows), labels)
        model = emlearn.convert(self._forest, method="inline", leaf_bits=self._leaf_bits)
        flash = _flash(model.save(name="m"), "int16_t", rows.shape[1])
        return model, flash, f"{self._trees} x {leaves} leaves"

    def features(self, rows: np.ndarray) -> np.ndarray:
        return (rows * _STEPS_PER_DEVIATION).clip(-32_000, 32_000).astype(np.int16)

    def predict(self, rows: np.ndarray) -> np.ndarray:
        """As its C would, but for the rounding of leaves, and with no compiler to wait for."""
        shares = np.array([x.predict_proba(self.features(rows)) for x in self._forest.estimators_])
        votes = shares if self._leaf_bits else np.eye(shares.shape[2])[shares.argmax(axis=2)]
        return votes.sum(axis=0).argmax(axis=1)


class Network:
    share = 1.0

    def __init__(self, layers: int, penalty: float) -> None:
        self._layers, self._penalty = layers, penalty

    def first_size(self, budget: float, columns: int, classes: int) -> float:
        return max(budget - _NETWORK_CODE, 1)

    def fit(self, size: float, rows: np.ndarray, labels: np.ndarray) -> tuple[Any, int, str]:
        classes = labels.max() + 1
        per_unit = rows.shape[1] + self._layers + (classes if classes > 2 else 1)
        units = np.arange(1, 513)
        units = max(np.sum(4 * units * (per_unit + (self._layers - 1) * units) <= size), 1)
        self._network = MLPClassifier(
            (units,) * self._layers,
            alpha=self._penalty,
            learning_rate_init=0.005,
            max_iter=120,
            random_state=0,
        ).fit(rows, labels)
        model = emlearn.convert(self._network, method="loadable")
        flash = _flash(model.save(name="m"), "float", rows.shape[1])
        return model, flash, f"{self._layers} x {units} units"

    def features(self, rows: np.ndarray) -> np.ndarray:
        return rows.astype(np.float32)

    def predict(self, rows: np.ndarray) -> np.ndarray:
        return self._network.predict(rows)


def _flash(source: str, real: str, columns: int) -> int:
    entry = f"\nint entry(const {real} *row) {{ return m_predict(row, {columns}); }}\n"
    return flash_bytes(source + entry, f"-I{emlearn.includedir}")


def _shapes() -> Iterator[Forest | Network]:
    # On noisy tables, a forest that leaves most of the budget unused may be the better.
    yield from (Forest(*each) for each in product(_TREES, _LEAF_BITS, (1.0, 0.3)))
    yield from (Network(*each) for each in product(_LAYERS, _PENALTIES))


class Peer:
    def __init__(self, training: pd.DataFrame, test: pd.DataFrame) -> None:
        encoder = encoded("passthrough").set_params(columntransformer__sparse_threshold=0)
        self._rows = encoder.fit_transform(training.drop(columns=TARGET))
        self._test_rows = encoder.transform(test.drop(columns=TARGET))
        self._classes, self._labels = np.unique(training[TARGET], return_inverse=True)
        self._truth = test[TARGET].to_numpy()
        self._is_held_out = np.random.default_rng(0).random(len(training)) < 0.25
        self._is_held_out[np.unique(self._labels, return_index=True)[1]] = False

    def within(self, budget: int) -> Result | None:
        held, errors = self._is_held_out, {}
        for each in _shapes():
            if self._fill(each, budget, ~held):
                errors[each] = np.mean(each.predict(self._rows[held]) != self._labels[held])
        for best in sorted(errors, key=errors.get):
            if found := self._fill(best, budget, slice(None)):
                model, flash, name = found
                predicted = np.asarray(model.predict(best.features(self._test_rows)), int)
                error = peer_error_pct("emlearn", self._classes[predicted], self._truth)
                return Result(error, flash, name)
        return None

    def _fill(self, shape: Any, budget: int, rows: Any) -> tuple[Any, int, str] | None:
        """A model of this shape that nearly fills its share of the budget, if any fits."""
        fit = partial(shape.fit, rows=self._rows[rows], labels=self._labels[rows])
        room = budget * shape.share
        size, before = shape.first_size(room, self._rows.shape[1], len(self._classes)), None
        for turn in range(_SIZINGS):
            _, flash, _ = found = fit(size)
            is_final = flash >= _FULL * room or turn > 1 or shape.share < 1
            if flash <= budget and (is_final or flash == before):
                return found
            if flash == before and turn > 1:
                break
            size, before = size * (0.98 * room / flash) ** (1 + (flash > budget) / 2), flash
        return None
