"""A million cells have few shapes, so the rules for one cell need only be run on those.

A cell's shape is the cell with every digit turned into 1, but for a 0 that starts a run of digits:
`-0.25` becomes `-0.11` and `25/12/2024` becomes `11/11/1111`. A shape is itself a specimen of
its cells, and is a number or a date exactly if they are spelled like one.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from annealed_engine.numerics.arrays import Flags, Indices

ShapeCount: TypeAlias = tuple[str, int, int, bool]
"""A shape, how many cells of a column have it, the row of the first, and whether any ends in 0."""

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


def count_shapes(columns: Sequence[pa.StringArray]) -> Iterator[list[ShapeCount]]:
    """Each column's shapes in order of appearance. Laid end to end, they share the fixed costs."""
    texts = pa.concat_arrays(columns) if len(columns) > 1 else columns[0]
    lengths = np.array(list(map(len, columns)))
    shapes, codes = distinct(shapes_of(texts))
    keys = np.repeat(np.arange(len(columns)) * len(shapes), lengths) + codes
    counts = np.bincount(keys)
    firsts, zero_ended = np.full(len(counts), len(keys)), np.zeros(len(counts), np.bool_)
    np.minimum.at(firsts, keys, np.arange(len(keys)))
    ends, content = text_buffers(texts)
    if len(content):
        zero_ended[keys[content[ends[1:] - 1] == _ZERO]] = True
    firsts = np.sort(firsts[counts > 0])
    found, starts = keys[firsts], lengths.cumsum() - lengths
    owners = found // len(shapes)
    fields = counts[found], firsts - starts[owners], zero_ended[found]
    named = (shapes[code] for code in codes[firsts].tolist())
    tally = list(zip(named, *(field.tolist() for field in fields), strict=True))
    for first, last in pairwise([0, *np.bincount(owners).cumsum().tolist()]):
        yield tally[first:last]


def group_by_shape(texts: pa.StringArray) -> Iterator[tuple[str, Indices]]:
    shapes, codes = distinct(shapes_of(texts, zeros=False))
    order = np.argsort(codes.astype(np.min_scalar_type(len(shapes))), kind="stable")
    ends = np.cumsum(np.bincount(codes))
    return zip(shapes, np.split(order, ends[:-1]), strict=False)
