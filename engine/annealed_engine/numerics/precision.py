"""Rounding to the short forms in which a model file can keep an array without loss."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from annealed_engine.numerics.arrays import Floats

_LARGEST_BYTE = 127
_LOWEST_EXPONENT = -100
"""Far from the denormal numbers of float32."""


def half_precision(values: Floats) -> Floats:
    largest = np.finfo(np.float16).max
    return values.clip(-largest, largest).astype(np.float16).astype(np.float32)


def to_bytes(values: Floats) -> tuple[NDArray[np.int8], NDArray[np.int8]]:
    """Signed bytes, and for each run of the last axis the power of two that they count in."""
    largest = np.abs(values).max(axis=-1, keepdims=True, initial=0) / _LARGEST_BYTE
    exponents = np.ceil(np.log2(np.maximum(largest, 2.0**_LOWEST_EXPONENT))).astype(np.int8)
    return np.rint(np.ldexp(values, -exponents)).astype(np.int8), exponents


def from_bytes(counts: NDArray[np.int8], exponents: NDArray[np.int8]) -> Floats:
    values: Floats = np.ldexp(counts, exponents, dtype=np.float32)
    return values


def byte_precision(values: Floats) -> Floats:
    return from_bytes(*to_bytes(values))


def exact_bytes(values: Floats) -> tuple[NDArray[np.int8], Floats] | None:
    """Bytes and a factor for each row, if they give `values` back and take less room."""
    if values.dtype != np.float32 or values.shape[-1] < 2 or not np.isfinite(values).all():
        return None
    counts, exponents = to_bytes(values)
    factors = from_bytes(np.ones_like(exponents), exponents)
    return (counts, factors) if np.array_equal(counts * factors, values) else None


def narrowest(integers: NDArray[np.integer[Any]]) -> NDArray[np.integer[Any]]:
    """The integers in the smallest type that holds them."""
    low, high = int(integers.min()), int(integers.max())
    return integers.astype(np.min_scalar_type(high if low >= 0 else min(low, -high - 1)))
