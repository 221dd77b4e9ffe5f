"""A program as the statements of one C function.

An element-by-element node that is read once stays an expression inside its reader's loop. Only
the others get an array, which keeps the stack small.
"""

import re
import textwrap

import numpy as np

from annealed_engine.export.c_functions import MATHEMATICS
from annealed_engine.export.c_tables import Element, Tables, c_type, item_bytes
from annealed_engine.export.program import Program
from annealed_engine.numerics.graph import Node, count_uses

# {m} and {f} pick the function: the header's own or that of math.h, for float or for double.
_ELEMENTWISE = {
    "add": "({0} + {1})",
    "subtract": "({0} - {1})",
    "multiply": "({0} * {1})",
    "divide": "({0} / {1})",
    "min": "{m}fmin{f}({0}, {1})",
    "max": "{m}fmax{f}({0}, {1})",
    "<": "({0} < {1})",
    "<=": "({0} <= {1})",
    ">": "({0} > {1})",
    ">=": "({0} >= {1})",
    "==": "({0} <= {1} && {0} >= {1})",
    "exp": "{m}exp{f}({0})",
    "tanh": "{m}tanh{f}({0})",
    "sin": "{m}sin{f}({0})",
    "is_nan": "(isnan({0}) != 0)",
    "where": "({0} ? {1} : {2})",
    "cast": "({type})({0})",
}
_WORTH_STORING = {*_ELEMENTWISE, "gather"} - {"is_nan"}
"""The operations whose results get an array if they would be worked out more than once."""
_LARGEST_PORTABLE_INT = 32_767
_CODE_BYTES = {
    "for \\(": 14,
    r"\w\[": 5,
    " [-+*/] ": 4,
    " [<>]=? |isnan": 7,
    r"f\(": 14,
    r"\df\b": 5,
}
"""What a loop, a look-up, a sum, a test, a call and a float take on a Cortex-M4F at -Os."""


def _no_bias(_: str) -> str:
    return "0"


class Body:
    """The statements that read `features`, fill `probabilities` and return the decision."""

    def __init__(self, program: Program, own_prefix: str | None) -> None:
        """Given a prefix, it calls the functions of that name in place of those of math.h."""
        self.tables, self.array_bytes, self._own_prefix = Tables(), 0, own_prefix
        self._arrays: list[str] = []
        self._statements: list[str] = []
        self._elements: dict[Node, Element] = {}
        self._uses = count_uses([program.probabilities, program.decision])
        self._spread = {each for node in self._uses for each in node.inputs if _spreads(node, each)}
        widest = max(node.width for node in self._uses)
        self._index = "int" if widest <= _LARGEST_PORTABLE_INT else "int32_t"

        if not any(node.operation == "numbers" for node in self._uses):
            self._statements.append("(void)features;")
        probability = self._element(program.probabilities)
        self._loop(program.probabilities.width, f"probabilities[i] = {probability('i')};")
        self._statements.append(f"return (int){self._element(program.decision)('0')};")

    @property
    def text(self) -> str:
        sections = self.tables.declarations(), self._arrays, self._statements
        return textwrap.indent("\n\n".join(map("\n".join, filter(None, sections))), "    ")

    @property
    def own_functions(self) -> list[str]:
        """The keys in `MATHEMATICS` of those that it calls."""
        text = "".join(self._statements) if self._own_prefix else ""
        return [name for name in MATHEMATICS if f"_{name}f(" in text]

    @property
    def code_bytes(self) -> int:
        text = "".join(self._statements)
        return sum(size * len(re.findall(pattern, text)) for pattern, size in _CODE_BYTES.items())

    def _element(self, node: Node) -> Element:
        if node not in self._elements:
            element = self._translate(node)
            is_expression = node.operation in _WORTH_STORING
            is_expression &= node.operation != "add" or not self._takes_bias(*node.inputs)
            if is_expression and (self._uses[node] > 1 or node in self._spread):
                element = self._store(node, element)
            self._elements[node] = element if node.width > 1 else lambda _: element("0")
        return self._elements[node]

    def _translate(self, node: Node) -> Element:
        if node.operation == "add" and self._takes_bias(*node.inputs):
            product, bias = node.inputs
            return self._product(product, self._element(product.inputs[0]), self._element(bias))
        inputs, detail = [self._element(each) for each in node.inputs], node.detail
        match node.operation:
            case "numbers":
                return _subscript("features")
            case "zero":
                return self.tables.vector(np.zeros(1, node.dtype))
            case "constant":
                return self.tables.vector(detail)
            case "take":
                positions = self.tables.vector(detail)
                return lambda index: inputs[0](positions(index))
            case "repeat":
                return lambda index: inputs[0](f"({index}) / {detail}")
            case "join":
                return self._join(node, inputs)
            case "product":
                return self._product(node, inputs[0])
            case "pick":
                return self._pick(node, inputs[0])
            case "gather":
                entry = self.tables.vector(detail)
                return lambda index: entry(inputs[0](index))
            case "find":
                return self._find(node, inputs[0])
            case "reduce":
                return self._reduce(node, inputs[0])
            case "argmax":
                values, count = inputs[0], node.inputs[0].width
                self._statements.append("int best = 0;")
                self._loop(count, f"if ({values('i')} > {values('best')}) best = (int)i;")
                return lambda _: "best"
        return lambda index: self._apply(node.operation, node, *(each(index) for each in inputs))

    def _join(self, node: Node, parts: list[Element]) -> Element:
        joined, start = self._array(node), 0
        for part, element in zip(node.inputs, parts, strict=True):
            self._loop(part.width, f"{joined(f'{start} + i' if start else 'i')} = {element('i')};")
            start += part.width
        return joined

    def _takes_bias(self, product: Node, bias: Node) -> bool:
        """Whether a product's sums can start from what is added to them, which saves a loop."""
        is_bias = bias.operation == "constant" and bias.width <= product.width
        return is_bias and product.operation == "product" and self._uses[product] == 1

    def _product(self, node: Node, element: Element, bias: Element = _no_bias) -> Element:
        """A product taken input by input, so that each is worked out once and is not stored."""
        entry, factor = self.tables.matrix(node.detail, node.dtype)
        first = f"const {c_type(node.dtype)} input = {factor('i')}{element('i')};"
        return self._add_rows(node, first, f"input * {entry('i', 'j')}", bias)

    def _pick(self, node: Node, element: Element) -> Element:
        entry, factor = self.tables.matrix(node.detail, node.dtype)
        first = f"const int32_t start = {element('i')} * {node.width};"
        return self._add_rows(node, first, f"{factor('i')}{entry('i', 'start + j')}")

    def _add_rows(self, node: Node, first: str, term: str, bias: Element = _no_bias) -> Element:
        totals = self._array(node)
        self._loop(node.width, f"{totals('i')} = {bias('i')};")
        add = f"{self._for('j', 0, node.width)} {totals('j')} += {term};"
        self._loop(len(node.detail), first, add)
        return totals

    def _find(self, node: Node, element: Element) -> Element:
        """A binary search."""
        found, key = self._array(node), self.tables.vector(node.detail)
        self._loop(
            node.width,
            f"const {c_type(node.detail.dtype)} wanted = {element('i')};",
            f"int32_t low = 0, high = {len(node.detail) - 1};",
            "while (low < high) {",
            "    const int32_t middle = (low + high) / 2;",
            f"    if ({key('middle')} < wanted) low = middle + 1; else high = middle;",
            "}",
            f"{found('i')} = {self._apply('==', node, key('low'), 'wanted')} ? low : -1;",
        )
        return found

    def _reduce(self, node: Node, element: Element) -> Element:
        totals, run = self._array(node), node.inputs[0].width // node.width
        first, later = ("0", "j") if node.width == 1 else (f"i * {run}", f"i * {run} + j")
        folded = self._apply(node.detail, node, totals("i"), element(later))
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
        self._arrays.append(f"{c_type(node.dtype)} {name}[{node.width}];")
        self.array_bytes += node.width * item_bytes(node.dtype)
        return _subscript(name)

    def _loop(self, count: int, *statements: str) -> None:
        lines = [f"{self._for('i', 0, count)} {{", *(f"    {each}" for each in statements), "}"]
        self._statements += lines

    def _for(self, index: str, start: int, stop: int) -> str:
        return f"for ({self._index} {index} = {start}; {index} < {stop}; {index}++)"

    def _apply(self, operation: str, node: Node, *arguments: str) -> str:
        if operation == "==" and node.inputs[0].dtype.kind != "f":
            return "({} == {})".format(*arguments)
        suffix, own = "f" if node.dtype == np.float32 else "", self._own_prefix or ""
        return _ELEMENTWISE[operation].format(*arguments, m=own, f=suffix, type=c_type(node.dtype))


def _spreads(reader: Node, node: Node) -> bool:
    """Whether a reader would work each of a node's elements out several times."""
    return reader.operation in (*_ELEMENTWISE, "take", "repeat") and reader.width > node.width


def _subscript(array: str) -> Element:
    return lambda index: f"{array}[{index}]"
