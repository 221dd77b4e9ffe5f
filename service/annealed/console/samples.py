"""Small tables to try the service on, the same on every call."""

import csv
import io
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from pydantic import BaseModel, Field

SampleName: TypeAlias = Literal["churn", "wall", "bananas", "digits"]
_Table: TypeAlias = tuple[Sequence[str], Iterable[Sequence[object]]]


class Sample(BaseModel):
    name: SampleName
    title: str
    description: str
    settings: dict[str, Any] = Field(description="Fields for `POST /v1/jobs` that show it well.")


SAMPLES = [
    Sample(
        name="churn",
        title="Customer churn",
        description="5,000 generated customers, with contracts, charges and gaps. "
        "Find who is about to leave, and why.",
        settings={"target": "churned", "time_limit_s": 30},
    ),
    Sample(
        name="wall",
        title="The wall",
        description="A small generated cluster hides behind a wall of the other class. "
        "Watch annealing find it.",
        settings={
            "target": "label",
            "algorithm": {
                "kind": "prototype",
                "prototypes_per_class": 3,
                "start": "centroid",
                "metric": "euclidean",
                "growth": False,
                "regularization": 0.5,
                # Hot enough at first that the prototypes have yet to split.
                "schedule": {"beta_start": 0.02, "beta_end": 20, "factor": 1.25},
            },
        },
    ),
    Sample(
        name="bananas",
        title="Bananas",
        description="Generated bananas: ripe or not, from brown spots and age. "
        "Maximum entropy finds rules that you can read.",
        settings={
            "target": "label",
            "algorithm": {"kind": "maxent", "induce": {"max_features": 6, "max_conditions": 2}},
        },
    ),
    Sample(
        name="digits",
        title="Digits",
        description="1,797 handwritten digits of 8 by 8 pixels, from the UCI repository. "
        "Let every method compete.",
        settings={"target": "digit", "time_limit_s": 30},
    ),
]


def _churn() -> _Table:
    from annealed_engine.samples import churn

    columns = churn()
    return list(columns), zip(*columns.values(), strict=True)


def _wall() -> _Table:
    from annealed_engine.samples import wall

    points, labels = wall().draw(2000, np.random.default_rng(0))
    names = np.array(["blue", "orange"])[labels]
    return ["x", "y", "label"], zip(*points.T.round(3), names, strict=True)


def _bananas() -> _Table:
    """Spots come with age. Ten of them nearly settle it; with fewer, a week's wait often does."""
    rng = np.random.default_rng(0)
    age_days = rng.integers(0, 13, size=400)
    spots = rng.poisson((1 + 1.2 * age_days) * rng.gamma(5, 1 / 5, size=len(age_days)))
    chance_ripe = np.select([spots >= 10, age_days >= 7], [0.92, 0.75], default=0.04)
    labels = np.where(rng.random(len(spots)) < chance_ripe, "ripe", "unripe")
    return ["spots", "age_days", "label"], zip(spots, age_days, labels, strict=True)


def _digits() -> _Table:
    from sklearn.datasets import load_digits

    digits = load_digits()
    rows = np.column_stack([digits.data, digits.target]).astype(int)
    return [*digits.feature_names, "digit"], rows


_GENERATORS: dict[SampleName, Callable[[], _Table]] = {
    "churn": _churn,
    "wall": _wall,
    "bananas": _bananas,
    "digits": _digits,
}


def sample_csv(name: SampleName) -> str:
    header, rows = _GENERATORS[name]()
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *rows])
    return text.getvalue()
