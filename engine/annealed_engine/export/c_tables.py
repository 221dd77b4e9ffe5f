"""The constant tables of a C function, each in the narrowest type that holds it exactly."""

import math
import re
import string
import textwrap
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from annealed_engine.numerics.precision import narrowest, pack

Element: TypeAlias = Callable[[str], str]
"""From an expression for an index to the expression for that element."""

# No integer of a program needs more than 32 bits.
_TYPES = {"float32": "float", "float64": "double", "bool": "uint8_t", "int64": "int32_t"}
_LONGEST_STRING = 4095
"""What C99 obliges a compiler to take."""
# A question mark could start a trigraph, and an asterisk end a comment pasted around the line.
_PLAIN = frozenset(f"{string.ascii_letters}{string.digits} _-+.,:;()[]<>=/%&#@!'".encode())
_LINE = re.compile(r"(\S.{0,91})(?: |$)")
"""As much as fits a line. `textwrap` would take seconds over a table of leaves."""


class Tables:
    """The arrays that a function reads. Each distinct one is declared once."""

    def __init__(self) -> None:
        self._named: dict[object, tuple[str, NDArray[Any]]] = {}

    @property
    def nbytes(self) -> int:
        return sum(values.nbytes for _, values in self._named.values())

    def declarations(self) -> list[str]:
        return [_declare(name, values) for name, values in self._named.values()]

    def vector(self, values: NDArray[Any]) -> Element:
        """How to read these values: as a literal or a count where that will do, or from a table."""
        cast = f"({c_type(values.dtype)})"
        if len(np.unique(values)) == 1:
            return lambda _: literal(values[0])
        if values.dtype.kind != "f":
            first, step = int(values[0]), int(values[1]) - int(values[0])
            if np.array_equal(values, first + step * np.arange(len(values))):
                return lambda index: _count(first, step, index)
            stored, factor = narrowest(values), ""
        elif packed := pack(values):
            stored, factor = packed.counts, _times(packed.factors.ravel()[0])
        else:
            stored, factor = _as_single(values), ""
        name, cast = self._name(stored), "" if stored.dtype == values.dtype else cast
        return lambda index: f"({cast}{name}[{index}]{factor})" if cast else f"{name}[{index}]"

    def matrix(self, values: NDArray[Any], dtype: np.dtype[Any]) -> "Matrix":
        counts, factors = pack(values) or (values, np.ones((1, 1), dtype))
        # A metric is applied from both sides.
        is_turned = _key(counts.T) in self._named
        name = self._name(counts.T if is_turned else counts)
        cast = "" if counts.dtype == dtype else f"({c_type(dtype)})"
        factor = self.vector(factors.ravel().astype(dtype))
        is_one, is_by_column = bool((factors == 1).all()), factors.shape[1] > 1

        def entry(row: str, column: str) -> str:
            place = f"[{column}][{row}]" if is_turned else f"[{row}][{column}]"
            return f"{cast}{name}{place}" + (f" * {factor(column)}" if is_by_column else "")

        return entry, lambda row: "" if is_one or is_by_column else f"{factor(row)} * "

    def _name(self, values: NDArray[Any]) -> str:
        return self._named.setdefault(_key(values), (f"k{len(self._named)}", values))[0]


Matrix: TypeAlias = tuple[Callable[[str, str], str], Element]
"""An entry by row and column; and the start of a product, with what its row must be scaled by."""


def c_type(dtype: np.dtype[Any]) -> str:
    return _TYPES.get(dtype.name, f"{dtype.name}_t")


def item_bytes(dtype: np.dtype[Any]) -> int:
    return 4 if dtype == np.int64 else dtype.itemsize


def literal(value: np.generic) -> str:
    """The shortest C literal that reads back as the same value."""
    text = _bare_literal(value)
    return f"({text})" if text.startswith("-") else text


def declare_text(name: str, pieces: list[bytes]) -> str:
    """The declaration of an array of these pieces end to end, and then a zero."""
    whole = b"".join(pieces)
    if len(whole) > _LONGEST_STRING:
        return _declare(name, np.frombuffer(whole + b"\0", np.uint8))
    lines = "\n".join(f'    "{"".join(map(_escape, piece))}"' for piece in pieces or [b""])
    return f"static const uint8_t {name}[] =\n{lines};"


def _escape(byte: int) -> str:
    return chr(byte) if byte in _PLAIN else f"\\{byte:03o}"


def _key(values: NDArray[Any]) -> object:
    return values.dtype, values.shape, values.tobytes()


def _count(first: int, step: int, index: str) -> str:
    scaled = index if step == 1 else f"({index}) * {literal(np.int64(step))}"
    return f"({first} + {scaled})" if first else f"({scaled})"


def _times(factor: np.generic) -> str:
    return "" if factor == 1 else f" * {literal(factor)}"


def _as_single(values: NDArray[Any]) -> NDArray[Any]:
    """The values in float32, if that loses nothing."""
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    return single if np.array_equal(single, values, equal_nan=True) else values


def _declare(name: str, values: NDArray[Any]) -> str:
    def listed(row: NDArray[Any]) -> str:
        literals = map(_bare_literal, row) if row.dtype.kind == "f" else map(str, row.tolist())
        return "\n".join(_LINE.findall(", ".join(literals)))

    shape = "".join(f"[{size}]" for size in values.shape)
    rows = [listed(values)] if values.ndim == 1 else [f"{{{listed(row)}}}" for row in values]
    contents = textwrap.indent(",\n".join(rows), "    ")
    return f"static const {c_type(values.dtype)} {name}{shape} = {{\n{contents}\n}};"


def _bare_literal(value: np.generic) -> str:
    if not isinstance(value, np.floating):
        return str(value)
    if not math.isfinite(value):
        word = "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"
        return f"({c_type(value.dtype)}){word}"
    return f"{value!s}f" if value.dtype == np.float32 else repr(float(value))
