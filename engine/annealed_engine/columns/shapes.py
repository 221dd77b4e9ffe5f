"""A million cells have few shapes, so the rules for one cell need only be run on those.

A cell's shape is the cell with every digit turned into 1, but for a 0 that starts a run of digits:
`-0.25` becomes `-0.11` and `25/12/2024` becomes `11/11/1111`. A shape is itself a specimen of
its cells, and is a number or a date exactly if they are spelled like one.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from annealed_engine.numerics.arrays import Flags, Indices

_ZERO, _ONE = np.uint8(ord("0")), np.uint8(ord("1"))


def text_buffers(texts: pa.StringArray) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    """Where each cell starts, and the UTF-8 bytes of them all."""
    _, offsets, data = texts.buffers()
    starts = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset)
    content = np.frombuffer(data or b"", np.uint8)[starts[0] : starts[-1]]
    return (starts - starts[0] if starts[0] else starts), content


def null_unless(is_kept: Flags, texts: pa.StringArray) -> pa.StringArray:
    """The cells where `is_kept`, and nulls elsewhere. No text is copied, or removed."""
    if texts.null_count:
        is_kept = is_kept & texts.is_valid().to_numpy(zero_copy_only=False)
    buffers = *text_buffers(texts), np.packbits(is_kept, bitorder="little")
    return pa.StringArray.from_buffers(len(texts), *map(pa.py_buffer, buffers))


def shapes_of(texts: pa.StringArray, *, zeros: bool = True) -> pa.StringArray:
    """The shape of each cell; that of a null is empty. Without `zeros`, every digit is 1."""
    starts, content = text_buffers(texts.fill_null("") if texts.null_count else texts)
    replaced = content - _ZERO < 10
    if zeros:
        follows_digit = np.zeros(len(content) + 1, np.bool_)
        follows_digit[1:] = replaced
        follows_digit[starts] = False
        replaced &= follows_digit[:-1] | (content != _ZERO)
    # Bytes wrap around, and arithmetic on them is several times faster than `where`.
    shapes = content + replaced.view(np.uint8) * (_ONE - content)
    return pa.StringArray.from_buffers(len(texts), pa.py_buffer(starts), pa.py_buffer(shapes))


def distinct(cells: Any) -> tuple[list[Any], Indices]:
    """The distinct cells in order of appearance, and the position among them of each cell."""
    encoded = cells.dictionary_encode(null_encoding="encode")
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


def group_by_shape(texts: pa.StringArray) -> Iterator[tuple[str, Indices]]:
    shapes, codes = distinct(shapes_of(texts, zeros=False))
    order = np.argsort(codes.astype(np.min_scalar_type(len(shapes))), kind="stable")
    ends = np.cumsum(np.bincount(codes))
    return zip(shapes, np.split(order, ends[:-1]), strict=False)
