"""Generated tables: a mixture in the plane, and the customers of a subscription business."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from annealed_engine.numerics.arrays import Doubles, Indices


@dataclass(frozen=True, eq=False)
class Mixture:
    """Labelled Gaussian components in the plane."""

    shares: Doubles
    means: Doubles
    shapes: Doubles
    """(components, 2, 2), each mapping standard noise to its component's."""
    labels: Indices

    def draw(self, row_count: int, rng: np.random.Generator) -> tuple[Doubles, Indices]:
        """Points, (rows, 2), and their labels."""
        components = rng.choice(len(self.shares), row_count, p=self.shares)
        noise = np.einsum("rij,rj->ri", self.shapes[components], rng.normal(size=(row_count, 2)))
        return self.means[components] + noise, self.labels[components]


def wall() -> Mixture:
    """A twentieth of the rows are of class 0, yet lie behind a wall of class 1.

    After an example of Miller, Rao, Rose and Gersho (1995), with parameters of our own.
    """
    return Mixture(
        shares=np.array([0.25, 0.20, 0.05, 0.17, 0.17, 0.16]),
        means=np.array([(-3, -1), (-1, -3), (4.2, 4.2), (-0.5, 3), (1.3, 1.3), (3, -0.5)]),
        shapes=np.multiply.outer([0.8, 0.8, 0.45, 0.8, 0.8, 0.8], np.eye(2)),
        labels=np.array([0, 0, 0, 1, 1, 1]),
    )


def churn(row_count: int = 5000, seed: int = 0) -> dict[str, list[Any]]:
    """Made-up customers by column, about a fifth of whom have `churned`. A gap is `None`.

    The risk rises with `support_calls`, `late_payments` and `monthly_charge`, and falls with a
    longer `contract`, an earlier `signed_up`, `usage_gb` and `satisfaction`. Those who skipped
    the survey leave more often. `customer_id`, `region` and `age` have no effect of their own.
    """
    rng = np.random.default_rng(seed)

    def pick(**shares: float) -> Any:
        return rng.choice(list(shares), row_count, p=list(shares.values()))

    def with_gaps(values: Any, is_gap: Any) -> Any:
        return np.where(is_gap, None, values.astype(object))

    mood = rng.normal(size=row_count)  # in no column, though several hint at it
    days = np.minimum(30 + rng.gamma(1.4, 550, row_count), 3650).astype(int)
    contract = pick(monthly=0.55, annual=0.3, biennial=0.15)
    plan = pick(basic=0.5, plus=0.35, premium=0.15)
    payment = pick(card=0.5, direct_debit=0.3, invoice=0.2)
    list_price = np.select([plan == "basic", plan == "plus"], [24, 45], 79)
    charge = list_price * rng.lognormal(0, 0.22, row_count)
    usage = list_price * rng.lognormal(0.3 * mood - 0.4, 0.9)
    calls = rng.poisson(np.exp(-0.1 - 0.6 * mood))
    late = rng.poisson(np.where(payment == "invoice", 0.9, 0.2) * rng.gamma(1, 1, row_count))
    satisfaction = np.clip(np.round(7 + 1.4 * mood + rng.normal(size=row_count)), 1, 10)
    skipped_survey = rng.random(row_count) < np.where(mood < 0, 0.4, 0.2)
    log_odds = (
        np.select([contract == "monthly", contract == "annual"], [-1.9, -3.3], -4.3)
        - 0.25 * np.log(days / 600)
        + 0.9 * np.log(charge / 35)
        - 0.5 * np.log(usage / list_price)
        + np.where(contract == "monthly", 0.45, 0.2) * np.minimum(calls, 6)
        + 0.55 * np.minimum(late, 4)
        - 0.5 * mood
        - 0.15
    )
    columns = {
        "customer_id": np.char.mod("C%06d", 100_000 + rng.permutation(row_count)),
        "signed_up": (np.datetime64("2025-01-01") - days).astype(str),
        "region": pick(north=0.3, south=0.3, east=0.2, west=0.17, islands=0.03),
        "age": (18 + rng.gamma(4, 6.5, row_count)).clip(max=92).astype(int),
        "contract": contract,
        "plan": plan,
        "payment": payment,
        "monthly_charge": charge.round(2),
        "usage_gb": with_gaps(usage.round(1), rng.random(row_count) < 0.04),
        "support_calls": calls,
        "late_payments": late,
        "satisfaction": with_gaps(satisfaction.astype(int), skipped_survey),
        "churned": np.where(rng.logistic(size=row_count) < log_odds, "yes", "no"),
    }
    return {name: values.tolist() for name, values in columns.items()}
