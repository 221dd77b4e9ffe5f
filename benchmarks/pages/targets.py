"""The project's targets, held against the data files."""

from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from benchmarks.pages.figures import (
    batch_speed_ups,
    business_ratios,
    load,
    recorded,
    scale,
    serving,
)


class Target(NamedTuple):
    what: str
    source: str
    """The data file that `measure` is given."""
    measure: Callable[[pd.DataFrame], float]
    most: float | None = None
    least: float | None = None


class Verdict(NamedTuple):
    target: Target
    measured: float

    @property
    def is_met(self) -> bool:
        most, least = self.target.most, self.target.least
        return self.measured <= most if least is None else self.measured >= least


def cell(column: str, summary: str = "median", **where: object) -> Callable[[pd.DataFrame], float]:
    """A measure: a summary of `column` over the rows that have the given values."""
    return lambda rows: rows.loc[rows[list(where)].eq(where).all(axis=1), column].agg(summary)


def _log_loss(contender: str) -> Callable[[pd.DataFrame], float]:
    return lambda _: business_ratios().loc[contender, "log_loss"]


def _least_lead(source: str, query: str) -> Callable[[pd.DataFrame], float]:
    return lambda _: serving(source).query(query)["times"].min()


def _growth(step: str) -> Callable[[pd.DataFrame], float]:
    return lambda _: scale(step)[10_000_000, 12, 2] / scale(step)[1_000_000, 12, 2]


TARGETS = [
    *(
        Target(f"log loss of `{name}` over CatBoost's", "business-tables", _log_loss(name), most)
        for name, most in {"default": 0.965, "small": 0.995, "quick": 1, "rules": 1.03}.items()
    ),
    *(
        Target(f"requests a second, {what}", source, _least_lead(source, query), least=least)
        for what, source, query, least in (
            ("1 row, over CatBoost's", "business-serving", "connections == 16", 2),
            ("1,000 rows, over CatBoost's", "business-serving", "rows == 1000", 2),
            (
                "1 row, over onnxruntime's",
                "serving",
                "connections == 16 and server_peer == 'FastAPI, onnxruntime'",
                2.5,
            ),
            (
                "1 row, over MLServer's",
                "serving",
                "connections == 16 and server_peer == 'MLServer, JSON'",
                8,
            ),
        )
    ),
    Target(
        "a batch's speed on two workers, over one",
        "serving-batches",
        lambda _: batch_speed_ups()["batch"].min(),
        least=1.7,
    ),
    Target(
        "training's speed on two workers, over one",
        "scale",
        lambda _: scale("training")[1_000_000, 50, 1] / scale("training")[1_000_000, 50, 2],
        least=1.7,
    ),
    Target(
        "memory to train on a million rows, MB",
        "scale",
        cell("training_peak_mb", "max", rows=1_000_000),
        2000,
    ),
    *(
        Target(f"{step} time for ten million rows, over a million", "scale", _growth(step), 12)
        for step in ("upload", "training", "batch")
    ),
    Target(
        "slowest upload of 10 MB or more, over its peer's time",
        "uploads",
        lambda files: files.query("megabytes >= 10")["times_peer"].max(),
        2,
    ),
    Target(
        "calls to which an interface adds at most 20% or 50 ms, %",
        "features-overhead",
        lambda each: 100 * each["within"].sum() / each["pairs"].sum(),
        least=100,
    ),
    Target(
        "maximum entropy's time on Fashion-MNIST, over scikit-learn's",
        "maxent-fashion",
        lambda fits: (fits["our_solver_seconds"] / fits["seconds"]).max(),
        0.5,
    ),
    Target("mean error on nine tables, %", "auto-tables", lambda x: x["error_pct"].mean(), 12.5),
    *(
        Target(
            f"error on {what}, %", "annealing-paper", cell("default", how, experiment=name), most
        )
        for name, what, how, most in (
            ("wall", "the worst wall", "max", 0.6),
            ("ripley-8", "ripley with 8 prototypes", "median", 8.9),
            ("ripley-12", "ripley with 12 prototypes", "median", 8.6),
            ("satimage-24", "satimage with 24 prototypes", "median", 9.7),
        )
    ),
    *(
        Target(
            f"error on {name} with an encoder ({rows}), %",
            "encoders",
            cell("error_pct", set=name, rows=rows),
            most,
        )
        for name, rows, most in (
            ("banking77", "all", 6),
            ("banking77", "ten a class", 13.5),
            ("clinc150", "all", 3.8),
            ("clinc150", "ten a class", 9.5),
            ("trec", "all", 6.5),
            ("tweet-emotion", "all", 24),
        )
    ),
    Target(
        "renamed categories that drift finds, %",
        "drift",
        cell("alarm_pct", case="a category is renamed", judge="annealed"),
        least=95,
    ),
]


def check() -> list[Verdict]:
    measured = (each for each in TARGETS if each.source in recorded())
    verdicts = [Verdict(each, each.measure(load(each.source))) for each in measured]
    if unmatched := [each.target.what for each in verdicts if pd.isna(each.measured)]:
        raise LookupError(f"no row measures: {'; '.join(unmatched)}")
    return verdicts
