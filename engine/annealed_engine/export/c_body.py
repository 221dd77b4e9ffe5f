"""A program as the statements of one C function.

An element-by-element node that is read once stays an expression inside its reader's loop. Only
the others get an array, which keeps the stack small.
"""

import math
import re
import textwrap
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from annealed_engine.export.program import Program
from annealed_engine.numerics.graph import Node, count_uses
from annealed_engine.numerics.precision import exact_bytes, narrowest

Element: TypeAlias = Callable[[str], str]
"""From an expression for an index to the expression for that element."""

# No integer of a program needs more than the 32 bits that a long is sure to have.
_TYPES = {
    "float32": "float",
    "float64": "double",
    "bool": "unsigned char",
    "uint8": "unsigned char",
    "uint16": "unsigned short",
    "uint32": "unsigned long",
    "int8": "signed char",
    "int16": "short",
    "int32": "long",
    "int64": "long",
}
# {f} is the suffix that picks the function for float.
_ELEMENTWISE = {
    "add": "({0} + {1})",
    "subtract": "({0} - {1})",
    "multiply": "({0} * {1})",
    "divide": "({0} / {1})",
    "min": "fmin{f}({0}, {1})",
    "max": "fmax{f}({0}, {1})",
    "<": "({0} < {1})",
    "<=": "({0} <= {1})",
    ">": "({0} > {1})",
    ">=": "({0} >= {1})",
    "==": "({0} <= {1} && {0} >= {1})",
    "exp": "exp{f}({0})",
    "tanh": "tanh{f}({0})",
    "is_nan": "(isnan({0}) != 0)",
    "where": "({0} ? {1} : {2})",
    "cast": "({type})({0})",
}
_FREE_TO_REREAD = ("numbers", "constant", "zero", "take", "is_nan")
_LARGEST_PORTABLE_INT = 32_767
_LONG_BYTES = 8
"""At most; sizes are stated for the machines on which they are largest."""
_LINE = re.compile(r"(\S.{0,91})(?: |$)")
"""As much as fits a line. `textwrap` would take seconds over a table of leaves."""


class Body:
    """Reads `features`, fills `probabilities` and returns the decision."""

    def __init__(self, program: Program) -> None:
        self.constant_bytes = self.array_bytes = 0
        self._constants: list[str] = []
        self._tables: dict[object, str] = {}
        self._arrays: list[str] = []
        self._statements: list[str] = []
        self._elements: dict[Node, Element] = {}
        self._uses = count_uses([program.probabilities, program.decision])
        widest = max(node.width for node in self._uses)
        self._index = "int" if widest <= _LARGEST_PORTABLE_INT else "long"

        if not any(node.operation == "numbers" for node in self._uses):
            self._statements.append("(void)features;")
        probability = self._element(program.probabilities)
        self._loop(program.probabilities.width, f"probabilities[i] = {probability('i')};")
        self._statements.append(f"return {self._element(program.decision)('0')};")

    @property
    def text(self) -> str:
        sections = self._constants, self._arrays, self._statements
        return textwrap.indent("\n\n".join(map("\n".join, filter(None, sections))), "    ")

    def _element(self, node: Node) -> Element:
        if node not in self._elements:
            element = self._translate(node)
            is_expression = node.operation in _ELEMENTWISE and node.operation not in _FREE_TO_REREAD
            if is_expression and self._uses[node] > 1:
                element = self._store(node, element)
            self._elements[node] = element if node.width > 1 else lambda _: element("0")
        return self._elements[node]

    def _translate(self, node: Node) -> Element:
        inputs, detail = [self._element(each) for each in node.inputs], node.detail
        match node.operation:
            case "numbers":
                return _subscript("features")
            case "zero":
                return self._vector(np.zeros(1, node.dtype))
            case "constant":
                return self._vector(detail)
            case "take":
                positions = self._vector(narrowest(detail))
                return lambda index: inputs[0](positions(index))
            case "repeat":
                return lambda index: inputs[0](f"({index}) / {detail}")
            case "join":
                return self._join(node, inputs)
            case "product":
                return self._product(node, inputs[0])
            case "pick":
                return self._pick(node, inputs[0])
            case "find":
                return self._find(node, inputs[0])
            case "reduce":
                return self._reduce(node, inputs[0])
            case "argmax":
                values, count = inputs[0], node.inputs[0].width
                self._statements.append("int best = 0;")
                self._loop(count, f"if ({values('i')} > {values('best')}) best = (int)i;")
                return lambda _: "best"
        return lambda index: _apply(node.operation, node, *(each(index) for each in inputs))

    def _join(self, node: Node, parts: list[Element]) -> Element:
        joined, start = self._array(node), 0
        for part, element in zip(node.inputs, parts, strict=True):
            self._loop(part.width, f"{joined(f'{start} + i' if start else 'i')} = {element('i')};")
            start += part.width
        return joined

    def _product(self, node: Node, element: Element) -> Element:
        """Input by input, so that each is worked out once and need not be stored."""
        row, factor = self._rows(node)
        first = f"const {_type(node.dtype)} input = {factor}{element('i')};"
        return self._add_rows(node, first, f"input * {row}[j]")

    def _pick(self, node: Node, element: Element) -> Element:
        row, factor = self._rows(node)
        first = f"const long start = {element('i')} * {node.width};"
        return self._add_rows(node, first, f"{factor}{row}[start + j]")

    def _rows(self, node: Node) -> tuple[str, str]:
        """Row i of the node's table; and, if that is kept in bytes, the start of a product."""
        cast = f"({_type(node.dtype)})"
        if (short := exact_bytes(node.detail)) is None:
            return f"{cast}{self._table(node.detail)}[i]", ""
        return (
            f"{cast}{self._table(short[0])}[i]",
            f"{cast}{self._vector(short[1].ravel())('i')} * ",
        )

    def _add_rows(self, node: Node, first: str, term: str) -> Element:
        totals = self._array(node)
        self._loop(node.width, f"{totals('i')} = 0;")
        add = f"{self._for('j', 0, node.width)} {totals('j')} += {term};"
        self._loop(len(node.detail), first, add)
        return totals

    def _find(self, node: Node, element: Element) -> Element:
        """A binary search."""
        found, key = self._array(node), self._vector(node.detail)
        self._loop(
            node.width,
            f"const {_type(node.detail.dtype)} wanted = {element('i')};",
            f"long low = 0, high = {len(node.detail) - 1};",
            "while (low < high) {",
            "    const long middle = (low + high) / 2;",
            f"    if ({key('middle')} < wanted) low = middle + 1; else high = middle;",
            "}",
            f"{found('i')} = {_apply('==', node, key('low'), 'wanted')} ? low : -1;",
        )
        return found

    def _reduce(self, node: Node, element: Element) -> Element:
        totals, run = self._array(node), node.inputs[0].width // node.width
        first, later = ("0", "j") if node.width == 1 else (f"i * {run}", f"i * {run} + j")
        folded = _apply(node.detail, node, totals("i"), element(later))
        self._loop(
            node.width,
            f"{totals('i')} = {element(first)};",
            f"{self._for('j', 1, run)} {totals('i')} = {folded};",
        )
        return totals

    def _store(self, node: Node, element: Element) -> Element:
        stored = self._array(node)
        self._loop(node.width, f"{stored('i')} = {element('i')};")
        return stored

    def _array(self, node: Node) -> Element:
        name = f"v{len(self._arrays)}"
        self._arrays.append(f"{_type(node.dtype)} {name}[{node.width}];")
        self.array_bytes += node.width * _item_bytes(node.dtype)
        return _subscript(name)

    def _loop(self, count: int, *statements: str) -> None:
        lines = [f"{self._for('i', 0, count)} {{", *(f"    {each}" for each in statements), "}"]
        self._statements += lines

    def _for(self, index: str, start: int, stop: int) -> str:
        return f"for ({self._index} {index} = {start}; {index} < {stop}; {index}++)"

    def _vector(self, values: NDArray[Any]) -> Element:
        if len(np.unique(values)) > 1:
            if values.dtype == np.int64:
                table = self._table(narrowest(values))
                return lambda index: f"(long){table}[{index}]"
            return _subscript(self._table(values))
        literal = _literal(values[0])
        return lambda _: f"({literal})" if literal.startswith("-") else literal

    def _table(self, values: NDArray[Any]) -> str:
        def listed(row: NDArray[Any]) -> str:
            literals = map(_literal, row) if row.dtype.kind == "f" else map(str, row.tolist())
            return "\n".join(_LINE.findall(", ".join(literals)))

        key = values.dtype, values.shape, values.tobytes()
        if key in self._tables:
            return self._tables[key]
        name, shape = f"k{len(self._constants)}", "".join(f"[{size}]" for size in values.shape)
        rows = [listed(values)] if values.ndim == 1 else [f"{{{listed(row)}}}" for row in values]
        contents = textwrap.indent(",\n".join(rows), "    ")
        self._constants.append(
            f"static const {_type(values.dtype)} {name}{shape} = {{\n{contents}\n}};"
        )
        self.constant_bytes += values.size * _item_bytes(values.dtype)
        self._tables[key] = name
        return name


def _apply(operation: str, node: Node, *arguments: str) -> str:
    suffix = "f" if node.dtype == np.float32 else ""
    return _ELEMENTWISE[operation].format(*arguments, f=suffix, type=_type(node.dtype))


def _subscript(array: str) -> Element:
    return lambda index: f"{array}[{index}]"


def _type(dtype: np.dtype[Any]) -> str:
    return _TYPES[dtype.name]


def _item_bytes(dtype: np.dtype[Any]) -> int:
    return _LONG_BYTES if _type(dtype).endswith("long") else dtype.itemsize


def _literal(value: np.generic) -> str:
    """The shortest that reads back as the same value."""
    if not isinstance(value, np.floating):
        return str(value)
    if not math.isfinite(value):
        word = "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"
        return f"({_type(value.dtype)}){word}"
    return f"{value!s}f" if value.dtype == np.float32 else repr(float(value))
