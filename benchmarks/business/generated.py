"""A table of mixed columns, whose labels follow curves, interactions and categories."""

import numpy as np
import pandas as pd

from benchmarks.data import TARGET

NUMBERS = 40
CATEGORY_SIZES = (2, 3, 5, 8, 12, 20, 50, 100, 500, 2000)
COLUMNS = NUMBERS + len(CATEGORY_SIZES)


def draw(count: int, seed: int = 0) -> pd.DataFrame:
    """Rows of 50 columns. Of the numbers, a quarter each are skewed, whole and gappy.

    Every seed draws other rows of the same population.
    """
    rng = np.random.default_rng(0)
    effects = [rng.normal(0, 0.4, size) for size in CATEGORY_SIZES]
    rng = np.random.default_rng([1, seed])
    x = rng.standard_normal((NUMBERS, count))
    score = x[0] * x[1] + np.sin(2 * x[2]) + (x[3] > 0.5) + 0.3 * x[4:16].sum(axis=0) - 1.5
    x[1::4] = 100 * np.exp(x[1::4])
    x[2::4] = np.round(10 * x[2::4])
    x[3::4][rng.random(x[3::4].shape) < 0.1] = np.nan
    columns = {f"number{position}": column.round(3) for position, column in enumerate(x)}
    for size, effect in zip(CATEGORY_SIZES, effects, strict=True):
        codes = (size * rng.random(count) ** 2).astype(int)
        score += effect[codes]
        names = [f"c{code}" for code in range(size)]
        columns[f"category{size}"] = np.array(names, dtype=object)[codes]
    columns[TARGET] = np.where(score > rng.logistic(size=count), "yes", "no")
    return pd.DataFrame(columns)
