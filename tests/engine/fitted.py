"""Small models of every sort on one generated table, each trained once for the whole run."""

from functools import cache

import numpy as np

from annealed_engine.columns.inference.memory import as_source
from annealed_engine.settings import TrainingSettings
from annealed_engine.training import Study, train

NUMERIC = ("width", "height", "serial time", "noise")
MIXED = (*NUMERIC, "colour")
EVERYTHING = (*MIXED, "note", "opened")

ALGORITHMS = {
    "prototype": {"kind": "prototype", "prototypes_per_class": 2, "metric": "euclidean"},
    "prototype-diagonal": {"kind": "prototype", "prototypes": 5, "metric": "diagonal"},
    "prototype-full": {"kind": "prototype", "prototypes": 5, "metric": "full", "scaling": "rank"},
    "rbf": {"kind": "rbf", "units": 5, "metric": "euclidean"},
    "rbf-full": {"kind": "rbf", "units": 5, "metric": "full"},
    "mlp": {"kind": "mlp", "units": 5, "activation": "tanh"},
    "mlp-relu": {"kind": "mlp", "units": 5, "activation": "relu", "scaling": "rank"},
    "mlp-layers": {"kind": "mlp", "layers": 2, "units": 8},
    "trees": {"kind": "trees", "trees": 20, "depth": 3},
    "maxent": {"kind": "maxent", "l2": 1},
    "rules": {"kind": "maxent", "l2": 1, "induce": {"max_features": 8}},
}
ALGORITHMS["committee"] = {
    "kind": "committee",
    "members": [ALGORITHMS[name] for name in ("maxent", "trees", "mlp-layers")],
}


def table(row_count=300, seed=0):
    """Three classes that depend on width, height and colour, with gaps in two columns."""
    rng = np.random.default_rng(seed)
    width, height = rng.normal(size=(2, row_count))
    colour = rng.choice(["Red", "green", "bleu foncé", None], row_count)
    leaning = np.column_stack([2 * width, height + 2 * (colour == "Red"), -width - height])
    classes = (leaning + rng.normal(size=leaning.shape) / 2).argmax(axis=1)
    moods = np.array(["late again", "quite happy", "never arrived"])
    return {
        "width": (50 + 10 * width).tolist(),
        "height": [None if rng.random() < 0.1 else each for each in np.exp(height).tolist()],
        "serial time": (1.7e9 + rng.normal(size=row_count)).tolist(),
        "noise": rng.normal(size=row_count).round(1).tolist(),
        "colour": colour.tolist(),
        "note": [f"the parcel {n} was {moods[c]} they said" for n, c in enumerate(classes)],
        "opened": [f"2025-{rng.integers(1, 13):02}-{rng.integers(1, 29):02}" for _ in classes],
        "label": np.array(["ash", "birch", "cedar"])[classes].tolist(),
    }


def coded_table(row_count=1500, seed=0):
    """Two classes that depend on a shop's number, and on a town and a trade only together."""
    effects = np.random.default_rng(0).choice([-2.5, 2.5], (2, 150))
    rng = np.random.default_rng(seed)
    shop, (town, trade) = rng.integers(150, size=row_count), rng.integers(9, size=(2, row_count))
    leaning = effects[0, shop] + effects[1, 9 * town + trade] + rng.logistic(size=row_count)
    return {
        "shop": (shop / 10).tolist(),
        "town": [f"Town {each}" if each else None for each in town],
        "noise": rng.normal(size=row_count).tolist(),
        "trade": [f"trade {each}" for each in trade],
        "label": np.where(leaning > 0, "yes", "no").tolist(),
    }


def as_rows(cells):
    return [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)]


def fit(cells, algorithm, sparse=None, **settings):
    settings = {"target": "label", "validation": {"method": "none"}, **settings}
    settings = TrainingSettings.model_validate({"algorithm": algorithm, **settings})
    return train(Study(as_source(cells, sparse), settings)).classifier


@cache
def fitted(name, columns):
    types = {"note": "text"} if "note" in columns else {}
    return fit(table(), ALGORITHMS[name], features={"include": columns, "types": types})
