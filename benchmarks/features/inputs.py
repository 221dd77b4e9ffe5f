"""Tables of awkward shapes: generated, but for Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017)."""

import gzip
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd

from annealed_engine.columns.frames import named_table
from annealed_engine.columns.inference.memory import as_source
from annealed_engine.columns.table import TableSource
from benchmarks.data import TARGET

FASHION_FOLDER = Path("/usr/share/datasets/fashion-mnist")
SEED = 31415
_TEST_ROWS = 2_000
_CLUSTERS_PER_CLASS, _LATENT = 3, 8


@dataclass(frozen=True, eq=False)
class Input:
    name: str
    train: pd.DataFrame
    test: pd.DataFrame

    @property
    def features(self) -> pd.DataFrame:
        return self.train.drop(columns=TARGET)

    @cached_property
    def source(self) -> TableSource:
        """The training rows, profiled, as the bare engine takes them."""
        return as_source(named_table(self.train, list(self.train)).cells)

    @property
    def is_numeric(self) -> bool:
        return self.features.select_dtypes(exclude="number").columns.empty


def _numbers(rng: np.random.Generator, rows: int, columns: int, classes: int = 5) -> pd.DataFrame:
    """Overlapping clusters in a few directions, seen through noisy columns of unequal scales."""
    centres = 1.5 * rng.normal(size=(classes * _CLUSTERS_PER_CLASS, _LATENT))
    mixing = rng.normal(size=(_LATENT, columns))
    clusters = rng.integers(len(centres), size=rows)
    latent = centres[clusters] + rng.normal(size=(rows, _LATENT)) * (5 / classes) ** 0.2
    cells = (latent @ mixing + rng.normal(size=(rows, columns))) * 10.0 ** (np.arange(columns) % 3)
    frame = pd.DataFrame(cells.round(3), columns=[f"x{n}" for n in range(columns)])
    return frame.assign(**{TARGET: [f"c{n}" for n in clusters % classes]})


def _categories(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    columns, odds = {}, np.zeros(rows)
    for name, count in {"product": 20_000, "town": 2_000, "seller": 200, "channel": 5}.items():
        codes = (count * rng.random(rows) ** 2).astype(int)
        columns[name] = [f"{name}{code}" for code in codes]
        odds += rng.normal(size=count)[codes]
    price = rng.lognormal(3, 1, rows).round(2)
    is_returned = odds + np.log(price) - 3 + rng.logistic(size=rows) > 0
    labels = np.where(is_returned, "returned", "kept")
    return pd.DataFrame(columns | {"price": price, TARGET: labels})


def _texts(rng: np.random.Generator, rows: int, words: int = 500) -> pd.DataFrame:
    """Words of Zipf's frequencies, of which each class leans on a hundredth of its own."""
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    vocabulary = np.array(
        ["".join(rng.choice(letters, size)) for size in rng.integers(2, 10, 30_000)]
    )
    labels = rng.integers(5, size=rows)
    codes = (len(vocabulary) ** rng.random((rows, words))).astype(int) - 1
    topical = rng.integers(100, size=codes.shape) + 1_000 + 100 * labels[:, None]
    codes = np.where(rng.random(codes.shape) < 0.01, topical, codes)
    texts = [" ".join(row) for row in vocabulary[codes]]
    return pd.DataFrame({"text": texts, TARGET: [f"c{n}" for n in labels]})


def _generated(draw: Callable[..., pd.DataFrame], rows: int, **shape: int) -> list[pd.DataFrame]:
    frame = draw(np.random.default_rng(SEED), rows + _TEST_ROWS, **shape)
    return [frame[:rows], frame[rows:]]


def _fashion() -> list[pd.DataFrame]:
    def read(name: str, header_bytes: int) -> np.ndarray:
        content = gzip.decompress((FASHION_FOLDER / f"{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header_bytes)

    def split(name: str) -> pd.DataFrame:
        pixels = read(f"{name}-images-idx3", 16).reshape(-1, 784)
        frame = pd.DataFrame(pixels, columns=[f"pixel{n}" for n in range(784)])
        return frame.assign(**{TARGET: [f"c{n}" for n in read(f"{name}-labels-idx1", 8)]})

    return [split("train"), split("t10k")]


INPUTS: dict[str, Callable[[], list[pd.DataFrame]]] = {
    "tiny": partial(_generated, _numbers, 100, columns=24),
    "usual": partial(_generated, _numbers, 10_000, columns=24),
    "tenfold": partial(_generated, _numbers, 100_000, columns=24),
    "wide": partial(_generated, _numbers, 1_000, columns=5_000),
    "classes": partial(_generated, _numbers, 10_000, columns=24, classes=200),
    "categories": partial(_generated, _categories, 50_000),
    "texts": partial(_generated, _texts, 1_000),
    "fashion": _fashion,
}


def load(name: str) -> Input:
    return Input(name, *INPUTS[name]())
