"""What the delivered model would give rows that it never saw, which a goal of rate depends on.

Held-out probabilities come from each fold's fit. Their tails are not those of the delivered model,
which is a refit or a sum of the folds. Its own probabilities for those rows are drawn towards the
labels that it learned from, so that pull is measured by least squares and taken out:

    d = a + b h + c (y - p)        d: its log odds    h, p: held-out log odds and probability
    estimate = (1 - m) (d - c (y - p)) + m h          y: 1 for a positive row

m, from 0 to 1, is the same pull measured on probabilities. At 1 the model has its labels by
heart, and d says nothing of new rows.
"""

from dataclasses import replace

import numpy as np

from annealed_engine.classifier.predictions import LabelledPredictions
from annealed_engine.numerics.arrays import Floats

_SMALLEST = np.finfo(np.float32).tiny
_MOST_FITTED = 100_000
"""Three coefficients need no more rows."""


def as_delivered(
    held_out: LabelledPredictions, training: LabelledPredictions
) -> LabelledPredictions:
    """`held_out` with the estimates. Its rows are among those of `training`, of two classes."""
    places = np.empty(training.rows.max() + 1, np.intp)
    places[training.rows] = np.arange(len(training))
    own = training.probabilities.take(places[held_out.rows], axis=0)
    own_odds, held_odds = _log_odds(own), _log_odds(held_out.probabilities)
    shares = held_out.probabilities[:, 1]
    residuals = held_out.labels.astype(np.float32) - shares
    unpulled = own_odds - _pull(own_odds, held_odds, residuals) * residuals
    memory = min(max(_pull(own[:, 1], shares, residuals), 0), 1)
    estimates = (1 - memory) * unpulled + memory * held_odds
    # Each becomes the nearest that the model does give, so that rows which it ties stay tied.
    given, rising = np.argsort(own_odds), np.argsort(estimates)
    steps = own_odds[given]
    nearest = np.empty_like(given)
    nearest[rising] = given[np.searchsorted(steps[:-1] / 2 + steps[1:] / 2, estimates[rising])]
    return replace(held_out, probabilities=own.take(nearest, axis=0))


def _pull(own: Floats, held: Floats, residuals: Floats) -> float:
    """The coefficient c."""
    some = slice(None, None, len(own) // _MOST_FITTED + 1)
    terms = np.column_stack([np.ones(len(own[some])), held[some], residuals[some]])
    return float(np.linalg.lstsq(terms, own[some], rcond=None)[0][-1])


def _log_odds(probabilities: Floats) -> Floats:
    logs = np.log(np.maximum(probabilities, _SMALLEST))
    odds: Floats = logs[:, 1] - logs[:, 0]
    return odds
