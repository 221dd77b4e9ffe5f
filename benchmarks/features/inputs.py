"""Generated tables of four shapes: small, large, wide, and of long texts."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from annealed_engine.columns.frames import named_table
from annealed_engine.columns.inference.memory import as_source
from annealed_engine.columns.table import TableSource
from benchmarks.data import TARGET

SEED = 27182
_TEST_ROWS = 1_000
_CLUSTERS_PER_CLASS, _LATENT = 3, 8


@dataclass(frozen=True, eq=False)
class Input:
    name: str
    train: pd.DataFrame
    test: pd.DataFrame

    @cached_property
    def features(self) -> pd.DataFrame:
        return self.train.drop(columns=TARGET)

    @cached_property
    def source(self) -> TableSource:
        """The training rows, profiled, as the bare engine takes them."""
        return as_source(named_table(self.train, list(self.train)).cells)

    @property
    def is_numeric(self) -> bool:
        return self.features.select_dtypes(exclude="number").columns.empty


def _numbers(rng: np.random.Generator, rows: int, columns: int, classes: int) -> pd.DataFrame:
    """Overlapping clusters in a few directions, seen through noisy columns of unequal scales."""
    centres = 1.5 * rng.normal(size=(classes * _CLUSTERS_PER_CLASS, _LATENT))
    mixing = rng.normal(size=(_LATENT, columns))
    clusters = rng.integers(len(centres), size=rows)
    latent = centres[clusters] + rng.normal(size=(rows, _LATENT))
    cells = (latent @ mixing + rng.normal(size=(rows, columns))) * 10.0 ** (np.arange(columns) % 3)
    frame = pd.DataFrame(cells.round(3), columns=[f"x{n}" for n in range(columns)])
    return frame.assign(**{TARGET: [f"c{n}" for n in clusters % classes]})


def _orders(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    """Twelve numbers and eight columns of 2 to 20,000 categories, with two classes."""
    frame = _numbers(rng, rows, columns=12, classes=2)
    odds = np.where(frame.pop(TARGET) == "c1", 2.5, -2.5)
    for count in (2, 3, 5, 10, 30, 200, 2_000, 20_000):
        codes = (count * rng.random(rows) ** 2).astype(int)
        frame[f"one_of_{count}"] = [f"kind{code}" for code in codes]
        odds += rng.normal(scale=0.5, size=count)[codes]
    is_returned = odds > np.median(odds) + rng.logistic(size=rows)
    return frame.assign(**{TARGET: np.where(is_returned, "returned", "kept")})


def _texts(rng: np.random.Generator, rows: int, words: int = 500) -> pd.DataFrame:
    """Words of Zipf's frequencies, of which one in fifty is from a hundred that tell the class."""
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    vocabulary = np.array(
        ["".join(rng.choice(letters, size)) for size in rng.integers(2, 10, 30_000)]
    )
    labels = rng.integers(5, size=rows)
    codes = (len(vocabulary) ** rng.random((rows, words))).astype(int) - 1
    topical = rng.integers(100, size=codes.shape) + 1_000 + 100 * labels[:, None]
    codes = np.where(rng.random(codes.shape) < 0.02, topical, codes)
    texts = [" ".join(row) for row in vocabulary[codes]]
    return pd.DataFrame({"text": texts, TARGET: [f"c{n}" for n in labels]})


INPUTS: dict[str, tuple[int, Callable[[np.random.Generator, int], pd.DataFrame]]] = {
    "small": (1_000, _orders),
    "large": (100_000, _orders),
    "wide": (1_000, partial(_numbers, columns=5_000, classes=5)),
    "texts": (1_000, _texts),
}


def load(name: str) -> Input:
    rows, draw = INPUTS[name]
    frame = draw(np.random.default_rng(SEED), rows + _TEST_ROWS)
    return Input(name, frame[:rows], frame[rows:])
