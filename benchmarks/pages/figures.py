"""Figures that are worked out from the data files, for more than one page or chart."""

import numpy as np
import pandas as pd

from benchmarks import report

SHORT_NAMES = {
    "default": "only a target",
    "quick": "in 3 s",
    "small": "in 32 kB",
    "rules": "60 rules",
    "catboost": "CatBoost",
    "autogluon": "AutoGluon",
    "lightgbm": "LightGBM",
}
PEERS = ("catboost", "autogluon", "lightgbm")


def load(name: str) -> pd.DataFrame:
    return pd.read_csv(report.RESULTS / f"{name}.csv")


def recorded() -> set[str]:
    return set(load("runs")["name"])


def geometric_mean(ratios: pd.Series | pd.DataFrame) -> float | pd.Series:
    return np.exp(np.log(ratios).mean())


def business(measure: str) -> pd.DataFrame:
    """One measure, with a row for each table and a column for each contender."""
    fits = pd.concat(load(f"business-{group}") for group in ("tables", "autogluon", "kinds"))
    return fits.pivot(index="table", columns="contender", values=measure)


def business_ratios(reference: str = "catboost") -> pd.DataFrame:
    """By contender and measure, the geometric mean of the tables' ratios to `reference`."""
    measures = {each: business(each) for each in ("log_loss", "error", "cpu_s", "bytes")}
    return pd.DataFrame(
        {name: geometric_mean(each.div(each[reference], axis=0)) for name, each in measures.items()}
    )


def serving(name: str) -> pd.DataFrame:
    """Each of our servers beside each peer under the same load. `times` is our rate over its."""
    rounds = load(name)
    is_ours = rounds["server"].str.startswith("annealed")
    pairs = rounds[is_ours].merge(
        rounds[~is_ours], on=["work", "connections"], suffixes=("", "_peer")
    )
    return pairs.assign(times=pairs["requests_per_s"] / pairs["requests_per_s_peer"])


def scale(step: str) -> pd.Series:
    """The seconds of one step, by rows, columns and workers."""
    return load("scale").set_index(["rows", "columns", "workers"])[f"{step}_s"]


def batch_speed_ups() -> pd.Series:
    """By job, its time on one worker over its time on two."""
    jobs = load("serving-batches").pivot(index=["job", "work"], columns="workers", values="seconds")
    return jobs[1] / jobs[2]


def annealing_gains() -> pd.Series:
    """Points of test error that annealing saves, against the better fit by cross-entropy."""
    fits = load("annealing-ablation")
    units = fits["kind"].map({"prototype": "prototypes", "rbf": "RBF units", "mlp": "MLP units"})
    fits.index = fits["set"] + ", " + fits["units"].astype(str) + " " + units
    return fits[["cross_entropy", "as_long"]].min(axis=1) - fits["annealed"]
