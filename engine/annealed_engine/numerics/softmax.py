"""The one softmax: p = exp(s - max s) / sum exp(s - max s)."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Real = TypeVar("Real", bound=np.floating[Any])

LOWEST_EXPONENT = -40.0
"""Below this a term cannot change a sum, and its products would be denormal, which is slow."""


def shift(scores: NDArray[Real], axis: int = -1, floor: float = LOWEST_EXPONENT) -> NDArray[Real]:
    """Overwrite `scores` with s - max s, and return the maxima, with `axis` kept."""
    highest: NDArray[Real] = np.maximum.reduce(scores, axis, keepdims=True)
    scores -= highest
    scores.clip(floor, 0, out=scores)
    return highest


def exponentiate(scores: NDArray[Real], axis: int = -1) -> NDArray[Real]:
    """Overwrite `scores` with exp(s - max s), and return the maxima, with `axis` kept."""
    highest = shift(scores, axis)
    np.exp(scores, out=scores)
    return highest


def softmax_in_place(scores: NDArray[Real], axis: int = -1) -> NDArray[Real]:
    """Overwrite `scores` with their softmax, and return log sum exp(s), with `axis` dropped."""
    highest = exponentiate(scores, axis)
    total = scores.sum(axis=axis, keepdims=True)
    scores /= total
    log_total: NDArray[Real] = (highest + np.log(total)).squeeze(axis)
    return log_total


def softmax(scores: NDArray[Real], axis: int = -1) -> NDArray[Real]:
    probabilities = scores.copy(order="K")
    softmax_in_place(probabilities, axis)
    return probabilities
