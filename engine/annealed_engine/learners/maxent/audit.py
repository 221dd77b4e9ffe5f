"""What a fitted model makes of its training rows.

At the minimum each feature's empirical and model expectations differ by just the penalty's slope:

    Σ w (f(x, y) − Σₖ pₖ f(x, k)) = l2 λ + l1 sign λ

A taught model is at the minimum for its teacher's targets, so on the labels the gap is wider.
"""

from typing import Any

import numpy as np

from annealed_engine.learners.maxent.likelihood import Prior
from annealed_engine.learners.maxent.sample import Sample
from annealed_engine.numerics.arrays import Flags, Floats, Indices
from annealed_engine.numerics.lbfgs import least_subgradient
from annealed_engine.structures.linear import Ledger

LEDGER_LENGTH = 10_000
"""Figures for every weight of a large model would make its file five times the size."""
_BYTES_PER_LEDGER_LINE = 400
"""A line takes 20 bytes, and the ledger may have a twentieth of a file whose size is limited."""


def audit(
    sample: Sample, prior: Prior, table: Floats, max_bytes: int | None = None
) -> tuple[Ledger, dict[str, Any]]:
    """The figures of the weights with most effect, and a summary of the whole fit."""
    total = float(sample.class_totals.sum())
    weighed = slice(-table.shape[1], None)
    surplus, expected, curvatures = np.zeros((3, *table.shape), np.float32)
    means, squares = np.zeros((2, sample.width + 1))
    entropy = loss = 0.0
    for block in sample.blocks:
        chances, squared = block.probabilities(table), block.squared()
        logs = block.weigh(np.log(chances))
        entropy -= float(np.sum(chances * logs, dtype=np.float64))
        loss -= float(block.at_labels(logs).sum(dtype=np.float64))
        shares = block.weigh(np.full((1, len(block)), 1 / total, np.float32))
        means += block.sum_rows(shares)[:, 0]
        squares += squared.sum_rows(shares)[:, 0]
        curvatures += squared.sum_rows(block.weigh((chances * (1 - chances))[weighed]))
        expected += block.sum_rows(block.weigh(chances[weighed].copy()))
        surplus -= block.sum_rows(block.weigh(block.residuals(chances)[weighed]))

    weights = table[:-1]
    spreads = np.sqrt(np.maximum(squares - means**2, 0)).astype(np.float32)
    effects = (np.abs(weights) * spreads[:-1, None]).reshape(-1)
    length = min(LEDGER_LENGTH, max_bytes // _BYTES_PER_LEDGER_LINE + 1 if max_bytes else np.inf)
    positions = _largest(effects, _listed(weights, prior), int(length))
    ledger = Ledger(
        positions,
        effects[positions],
        gains=0.5 * weights.take(positions) ** 2 * curvatures.take(positions) / total,
        empirical=(expected.take(positions) + surplus.take(positions)) / total,
        expected=expected.take(positions) / total,
    )
    violation = float(np.abs(prior.hold(surplus)).max())
    slopes = prior.l2 * weights - surplus[:-1]
    signs = prior.sign_table(table)
    surplus[:-1] = least_subgradient(
        weights, slopes, prior.l1, None if signs is None else signs[:-1]
    )
    return ledger, {
        "conditional_entropy": entropy / total,
        "log_likelihood": -loss / total,
        "max_constraint_violation": violation / total,
        "max_violation_beyond_penalty": float(np.abs(surplus).max()) / total,
    }


def _listed(weights: Floats, prior: Prior) -> Flags:
    """Features are listed if they have a weight, or, in a small model, could have had one."""
    if prior.l1 or weights.size > LEDGER_LENGTH:
        return weights.reshape(-1).astype(bool)
    return np.ones(weights.size, bool) if prior.features is None else prior.features.reshape(-1)


def _largest(effects: Floats, is_listed: Flags, count: int) -> Indices:
    if len(effects) > count:
        is_listed = is_listed & (effects >= np.partition(effects, -count)[-count])
    positions = np.flatnonzero(is_listed)
    return positions[np.argsort(-effects[positions], kind="stable")[:count]]
