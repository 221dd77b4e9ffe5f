"""Tensors as JSON and as bytes.

Both are in row-major order. Binary numbers are little-endian, and each element of a BYTES tensor
follows its length in four bytes.
"""

import math
import struct
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, TypeAlias, get_args

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from annealed.errors import Invalid
from annealed.predictions.protocol.schemas import Datatype, RequestInput
from annealed_engine.columns.names import quote
from annealed_engine.numerics.arrays import Floats, Indices

Elements: TypeAlias = NDArray[Any] | list[Any]
"""A tensor, flattened."""

_NUMBER_TYPES = {
    name: np.dtype(name.lower().replace("fp", "float")).newbyteorder("<")
    for name in get_args(Datatype)
    if name != "BYTES"
}
"""NumPy has the protocol's names for them, but for `FP32` and its like."""
_LENGTH = struct.Struct("<I")


def refusal(tensor: RequestInput, fault: str) -> Invalid:
    return Invalid("invalid_tensor", f"The input {quote(tensor.name)} {fault}.")


def split_binary(inputs: Sequence[RequestInput], binary: memoryview) -> Iterator[memoryview | None]:
    """Each input's turn in the `binary` part of a body, or `None` if it has `data` instead."""
    for tensor in inputs:
        size = tensor.parameters.binary_data_size if tensor.parameters else None
        if (size is None) == (tensor.data is None):
            raise refusal(tensor, "needs either data or parameters.binary_data_size")
        if size is None:
            yield None
        elif size > len(binary):
            raise refusal(tensor, f"claims {size:,} bytes, but the body has {len(binary):,} left")
        else:
            yield binary[:size]
            binary = binary[size:]
    if len(binary):
        raise Invalid("invalid_tensor", f"The body has {len(binary):,} bytes that no input claims.")


def read(tensor: RequestInput, content: memoryview | None) -> Elements:
    if content is None:
        elements = _as_numbers(_flatten(tensor), tensor.datatype)
    else:
        elements = _unpack(tensor, content)
    if len(elements) != math.prod(tensor.shape):
        raise refusal(tensor, f"has the shape {tensor.shape} but {len(elements):,} elements")
    return elements


def _flatten(tensor: RequestInput) -> list[Any]:
    data = tensor.data
    if not isinstance(data, list):
        raise refusal(tensor, "needs a list as its data")
    if len(tensor.shape) == 1 or not data or not isinstance(data[0], list):
        return data
    if not all(isinstance(row, list) and len(row) == tensor.shape[1] for row in data):
        raise refusal(tensor, f"has rows that do not fit the shape {tensor.shape}")
    return list(chain.from_iterable(data))


def _as_numbers(data: list[Any], datatype: Datatype) -> Elements:
    """An array, if they are all numbers. `struct` makes it three times as fast as NumPy does."""
    if datatype in ("BOOL", "BYTES"):
        return data
    code = "d" if datatype.startswith("FP") else "q"
    try:
        numbers = np.frombuffer(struct.Struct(f"{len(data)}{code}").pack(*data), code)
    except struct.error:
        return data
    # `struct` takes a boolean for 0 or 1.
    may_be_boolean = ((numbers == 0) | (numbers == 1)).any()
    return data if may_be_boolean and bool in set(map(type, data)) else numbers


def _unpack(tensor: RequestInput, content: memoryview) -> Elements:
    if tensor.datatype == "BYTES":
        return _unpack_strings(tensor, bytes(content))
    dtype = _NUMBER_TYPES[tensor.datatype]
    if len(content) % dtype.itemsize:
        raise refusal(
            tensor, f"has {len(content):,} bytes, which {tensor.datatype} does not divide"
        )
    array = np.frombuffer(content, dtype)
    return array.tolist() if tensor.datatype == "BOOL" else array


def _unpack_strings(tensor: RequestInput, content: bytes) -> list[str]:
    texts: list[str] = []
    end, length_at = 0, _LENGTH.unpack_from
    try:
        for _ in range(math.prod(tensor.shape)):
            start = end + _LENGTH.size
            end = start + length_at(content, end)[0]
            if end > len(content):
                raise struct.error
            texts.append(content[start:end].decode())
    except struct.error:
        raise refusal(tensor, f"ends within its element {len(texts) + 1}") from None
    except UnicodeDecodeError:
        raise refusal(tensor, f"is not UTF-8 in its element {len(texts) + 1}") from None
    if end < len(content):
        raise refusal(tensor, f"has more elements than the shape {tensor.shape}")
    return texts


def read_short_texts(content: bytes, count: int) -> pa.StringArray | None:
    """A BYTES tensor without a loop, or `None` unless it is `count` sound texts under 256 bytes.

    Such a length is one byte and three zeros, so the zeros tell where each element should start.
    """
    marked = content.replace(bytes(_LENGTH.size), _LENGTH.pack(1))  # the empty ones
    zeros = np.flatnonzero(np.frombuffer(marked, np.uint8) == 0)
    if not count or len(zeros) != 3 * count or zeros[0] != 1:
        return None
    starts = zeros[::3] - 1
    bounds = np.append(np.column_stack([starts, starts + _LENGTH.size]), len(content))
    lengths = np.frombuffer(content, np.uint8)[starts]
    if (zeros[2::3] != starts + 3).any() or (np.diff(bounds)[1::2] != lengths).any():
        return None
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(content)]
    lengths_and_texts = pa.Array.from_buffers(pa.large_binary(), 2 * count, buffers)
    try:
        return lengths_and_texts.take(np.arange(1, 2 * count, 2)).cast(pa.string())
    except pa.ArrowInvalid:
        return None


def pack_floats(values: Floats) -> memoryview:
    return values.astype(_NUMBER_TYPES["FP32"], copy=False).ravel().data.cast("B")


def pack_strings(levels: tuple[str, ...], codes: Indices) -> bytes:
    if len(codes) < len(levels):
        return b"".join([_packed(levels[code]) for code in codes.tolist()])
    return b"".join(np.array(list(map(_packed, levels)), object).take(codes).tolist())


def _packed(level: str) -> bytes:
    text = level.encode()
    return _LENGTH.pack(len(text)) + text
