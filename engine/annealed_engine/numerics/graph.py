"""A small language for what happens to one row, from which every export is written.

Each node is a vector. Where two meet element by element, one of width 1 stands for every element.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from annealed_engine.numerics.arrays import Floats, Indices
from annealed_engine.numerics.softmax import LOWEST_EXPONENT

Arithmetic: TypeAlias = Literal["add", "subtract", "multiply", "divide", "min", "max"]
Comparison: TypeAlias = Literal["<", "<=", ">", ">=", "=="]
Function: TypeAlias = Literal["exp", "tanh", "sin"]
Elementwise: TypeAlias = Arithmetic | Comparison | Function | Literal["is_nan", "where", "cast"]
Operation: TypeAlias = (
    Elementwise
    | Literal["numbers", "matches", "zero", "constant"]
    | Literal["take", "repeat", "join", "product", "pick", "gather", "find", "reduce", "argmax"]
)
Operand: TypeAlias = "Node | ArrayLike"


@dataclass(frozen=True, eq=False)
class Node:
    """A vector that is computed for each row, from other nodes."""

    operation: Operation
    inputs: tuple["Node", ...]
    width: int
    dtype: np.dtype[Any]
    detail: Any = None
    """What the operation needs beside its inputs; the function that makes the node says what."""

    def __add__(self, other: Operand) -> "Node":
        return self.combine("add", other)

    def __sub__(self, other: Operand) -> "Node":
        return self.combine("subtract", other)

    def __mul__(self, other: Operand) -> "Node":
        return self.combine("multiply", other)

    def __truediv__(self, other: Operand) -> "Node":
        """Integers round toward zero."""
        return self.combine("divide", other)

    def __mod__(self, divisor: int) -> "Node":
        """For integers that are not negative."""
        return self - self / divisor * divisor

    def __matmul__(self, weights: Floats) -> "Node":
        return Node("product", (self,), weights.shape[1], self.dtype, weights)

    def combine(self, operation: Arithmetic, other: Operand) -> "Node":
        return _elementwise(operation, self.dtype, self, self._like(other))

    def compare(self, operation: Comparison, other: Operand) -> "Node":
        """False wherever either side is NaN."""
        return _elementwise(operation, np.bool_, self, self._like(other))

    def clip(self, low: Operand, high: Operand) -> "Node":
        """What becomes of NaN is left open."""
        return self.combine("max", low).combine("min", high)

    def apply(self, function: Function) -> "Node":
        return _elementwise(function, self.dtype, self)

    def exp(self) -> "Node":
        """The exponential, with the floor that scoring puts under an exponent."""
        return self.combine("max", LOWEST_EXPONENT).apply("exp")

    def floor(self) -> "Node":
        """For numbers that an int32 holds."""
        whole = self.cast(np.int32).cast(self.dtype)
        return whole - whole.compare(">", self).cast(self.dtype)

    def any(self) -> "Node":
        """Whether some element is true."""
        return self if self.width == 1 else self.cast(np.float32).reduce("max").compare(">", 0)

    def is_nan(self) -> "Node":
        return _elementwise("is_nan", np.bool_, self)

    def unless(self, condition: "Node", substitute: Operand) -> "Node":
        return _elementwise("where", self.dtype, condition, self._like(substitute), self)

    def cast(self, dtype: DTypeLike) -> "Node":
        return self if self.dtype == dtype else _elementwise("cast", dtype, self)

    def take(self, positions: Sequence[int] | Indices) -> "Node":
        if np.array_equal(positions, np.arange(self.width)):
            return self
        return Node("take", (self,), len(positions), self.dtype, np.array(positions, np.int64))

    def repeat(self, times: int) -> "Node":
        """Each element so many times in a row."""
        return Node("repeat", (self,), self.width * times, self.dtype, times)

    def pick(self, tables: Floats, width: int) -> "Node":
        """The sum of one run of `width` values from each row of `tables`.

        Element i is the number of the run that row i gives.
        """
        return Node("pick", (self,), width, tables.dtype, tables)

    def gather(self, table: NDArray[Any]) -> "Node":
        """The entry of a table at each element."""
        return Node("gather", (self,), self.width, table.dtype, table)

    def find(self, ascending: NDArray[Any]) -> "Node":
        """The position of each element in a table that is not empty, or -1."""
        return Node("find", (self,), self.width, np.dtype(np.int64), ascending.astype(self.dtype))

    def reduce(self, operation: Literal["add", "min", "max"], groups: int = 1) -> "Node":
        """Fold each of so many equal runs of elements into one."""
        if groups == self.width:
            return self
        return Node("reduce", (self,), groups, self.dtype, operation)

    def argmax(self) -> "Node":
        """The position of the first of the largest elements."""
        return Node("argmax", (self,), 1, np.dtype(np.int64))

    def _like(self, other: Operand) -> "Node":
        # A bound beyond float32 becomes infinite, which bounds the same numbers.
        with np.errstate(over="ignore"):
            return other if isinstance(other, Node) else constant(np.asarray(other, self.dtype))


def numbers(width: int, dtype: DTypeLike) -> Node:
    """The row's numeric columns, NaN where missing."""
    return Node("numbers", (), width, np.dtype(dtype))


def matches(column: str, pattern: str) -> Node:
    """Whether an RE2 pattern matches the whole of a categorical column's value."""
    return Node("matches", (), 1, np.dtype(np.bool_), (column, pattern))


def zero(dtype: DTypeLike) -> Node:
    """Unlike a constant, it has a value for each row."""
    return Node("zero", (), 1, np.dtype(dtype))


def constant(values: NDArray[Any]) -> Node:
    return Node("constant", (), values.size, values.dtype, values.ravel())


def join(nodes: Sequence[Node]) -> Node:
    if len(nodes) == 1:
        return nodes[0]
    return Node("join", tuple(nodes), sum(node.width for node in nodes), nodes[0].dtype)


def count_uses(outputs: Sequence[Node]) -> Counter[Node]:
    """How often each node is read, an output counting once."""
    uses: Counter[Node] = Counter()
    waiting = list(outputs)
    while waiting:
        node = waiting.pop()
        uses[node] += 1
        if uses[node] == 1:
            waiting += node.inputs
    return uses


def _elementwise(operation: Elementwise, dtype: DTypeLike, *inputs: Node) -> Node:
    return Node(operation, inputs, max(node.width for node in inputs), np.dtype(dtype))
