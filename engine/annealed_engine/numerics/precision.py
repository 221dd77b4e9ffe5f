"""Rounding to the short forms in which a file or a device can keep an array without loss."""

from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from annealed_engine.numerics.arrays import Floats

Bits: TypeAlias = Literal[8, 16]
_LOWEST_EXPONENT = -100
"""Far from the denormal numbers of float32."""
_LARGEST_COUNT = 2**15 - 1


def half_precision(values: Floats) -> Floats:
    largest = np.finfo(np.float16).max
    return values.clip(-largest, largest).astype(np.float16).astype(np.float32)


def to_counts(values: Floats, bits: Bits) -> tuple[NDArray[np.integer[Any]], NDArray[np.int8]]:
    """Signed integers, and for each run of the last axis the power of two that they count in."""
    largest = np.abs(values).max(axis=-1, keepdims=True, initial=0) / (2 ** (bits - 1) - 1)
    exponents = np.ceil(np.log2(np.maximum(largest, 2.0**_LOWEST_EXPONENT))).astype(np.int8)
    return np.rint(np.ldexp(values, -exponents)).astype(f"<i{bits // 8}"), exponents


def from_counts(counts: NDArray[np.integer[Any]], exponents: NDArray[np.int8]) -> Floats:
    values: Floats = np.ldexp(counts, exponents, dtype=np.float32)
    return values


def round_to(values: Floats, bits: Bits) -> Floats:
    """Within a run of the last axis, no value changes its sign or overtakes another."""
    return from_counts(*to_counts(values, bits))


def byte_precision(values: Floats) -> Floats:
    return round_to(values, 8)


class Packed(NamedTuple):
    """An array as `counts * factors`."""

    counts: NDArray[np.integer[Any]]
    factors: NDArray[Any]
    """Powers of two, with as many axes: one in all, or one for each row or each column."""

    @property
    def nbytes(self) -> int:
        return self.counts.nbytes + (
            stored_bytes(self.factors.ravel()) if self.factors.size > 1 else 0
        )


def pack(values: NDArray[Any]) -> Packed | None:
    """The shortest exact form of a vector or matrix, if it has one in 16 bits or fewer."""
    if not values.any() or not np.isfinite(values).all():
        return None
    fractions, exponents = np.frexp(values)
    digits = np.ldexp(fractions, 53).astype(np.int64)
    # A zero is a multiple of anything, and so must not narrow the choice.
    lowest_bits = exponents - 53 + np.bitwise_count((digits & -digits) - 1)
    lowest_bits[digits == 0] = lowest_bits[digits != 0].max()
    if lowest_bits.min() < _LOWEST_EXPONENT:
        return None
    forms = []
    for axis in (None, 0, 1)[: 2 * values.ndim - 1]:
        steps = lowest_bits.min(axis=axis, keepdims=True)
        with np.errstate(over="ignore"):
            counts = np.ldexp(values, -steps)
        if np.abs(counts).max() <= _LARGEST_COUNT:
            factors = np.ldexp(np.ones(1, values.dtype), steps)
            forms.append(Packed(narrowest(counts.astype(np.int16)), factors))
    best = min(forms, key=lambda each: each.nbytes, default=None)
    return best if best and best.nbytes < values.nbytes else None


def stored_bytes(values: NDArray[Any]) -> int:
    """What an export takes to hold the array."""
    return (pack(values) or values).nbytes


def narrowest(integers: NDArray[np.integer[Any]]) -> NDArray[np.integer[Any]]:
    """The integers in the smallest type that holds them."""
    low, high = int(integers.min()), int(integers.max())
    return integers.astype(np.min_scalar_type(high if low >= 0 else min(low, -high - 1)))
