"""Test log loss under `features.monotone`, beside LightGBM under the same constraints."""

from argparse import Namespace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.business.boosters import Booster
from benchmarks.business.contenders import Fitted, fit_annealed, score
from benchmarks.data import TARGET, halves
from benchmarks.report import Row, publish, require_skill

CONSTRAINTS = {
    "home-equity-default": ("1", "DELINQ DEROG NINQ DEBTINC", "CLAGE YOJ"),
    "heloc": (
        "Bad",
        "NumInqLast6M NetFractionRevolvingBurden NumTrades60Ever2DerogPubRec",
        "ExternalRiskEstimate AverageMInFile NumSatisfactoryTrades PercentTradesNeverDelq",
    ),
    "give-me-some-credit": (
        "1",
        "RevolvingUtilizationOfUnsecuredLines NumberOfTime30-59DaysPastDueNotWorse "
        "NumberOfTime60-89DaysPastDueNotWorse NumberOfTimes90DaysLate DebtRatio",
        "age MonthlyIncome",
    ),
    "telco-churn": ("Yes", "MonthlyCharges", "tenure TotalCharges"),
    "electricity": ("1", "nswprice nswdemand vicprice vicdemand", ""),
    "bank-marketing": ("yes", "balance previous", "campaign"),
}
"""By table: the positive class, the columns that raise its probability, and those that lower it."""
ROUNDING = 1e-6


def fit_lightgbm(training: pd.DataFrame, positive: str, signs: dict[str, int]) -> Fitted:
    # LightGBM's constraints are on the later of the two labels.
    flip = 1 if positive == training[TARGET].max() else -1
    signs = {name: flip * sign for name, sign in signs.items()}
    booster = Booster("lightgbm", training.drop(columns=TARGET), training[TARGET], signs)
    return Fitted(booster.classes, booster.probabilities, lambda: 0)


def count_reversals(fitted: Fitted, test: pd.DataFrame, positive: str, signs: dict) -> int:
    """The test rows that move the wrong way when one constrained column is raised."""
    rows, place = test.drop(columns=TARGET), list(fitted.classes).index(positive)
    before, is_reversed = fitted.probabilities(rows)[:, place], np.zeros(len(rows), bool)
    for name, sign in signs.items():
        for step in (1, rows[name].std()):
            after = fitted.probabilities(rows.assign(**{name: rows[name] + step}))[:, place]
            is_reversed |= sign * (after - before) < -ROUNDING
    return int(is_reversed.sum())


def compare(folder: Path, name: str) -> Row:
    training, test = halves(folder, name)
    positive, rising, falling = CONSTRAINTS[name]
    signs = dict.fromkeys(rising.split(), 1) | dict.fromkeys(falling.split(), -1)
    monotone = {column: "increasing" if s > 0 else "decreasing" for column, s in signs.items()}
    asked = {"features": {"monotone": monotone}, "positive_class": positive, "optimize": "log_loss"}
    ours = fit_annealed(training, folder, **asked)
    peer = score(fit_lightgbm(training, positive, signs), test)
    require_skill("LightGBM", 1 - peer["auc_gap"], 0.5)
    return {
        "table": name,
        "log_loss": score(ours, test)["log_loss"],
        "lightgbm_log_loss": peer["log_loss"],
        "reversals": count_reversals(ours, test, positive, signs),
    }


def run(options: Namespace) -> None:
    names = options.tables or CONSTRAINTS
    publish("business-monotone", (compare(options.data, name) for name in names))
