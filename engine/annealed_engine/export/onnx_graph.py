"""A program in ONNX operators. Every value is a (rows, width) tensor, or a constant vector."""

import json
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.export.program import Program
from annealed_engine.features.inputs import Inputs
from annealed_engine.numerics.arrays import Floats
from annealed_engine.numerics.graph import Node
from annealed_engine.numerics.precision import narrowest, pack

FEATURES, LABEL, PROBABILITIES = "features", "label", "probabilities"

_ML = "ai.onnx.ml"
# The oldest versions that match strings by pattern; onnxruntime has them from 1.17.
_OPSETS = {"": 20, _ML: 2}
_IR_VERSION = 9
_FEW_INTEGERS = 32
"""More integers than this are stored in a narrow type, which saves more than its cast takes."""
_ELEMENTWISE = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "min": "Min",
    "max": "Max",
    "<": "Less",
    "<=": "LessOrEqual",
    ">": "Greater",
    ">=": "GreaterOrEqual",
    "==": "Equal",
    "exp": "Exp",
    "tanh": "Tanh",
    "sin": "Sin",
    "is_nan": "IsNaN",
    "where": "Where",
}
_REDUCTIONS = {"add": "ReduceSum", "min": "ReduceMin", "max": "ReduceMax"}


def write_model(classifier: Classifier, program: Program) -> bytes:
    writer = _Writer(program.inputs)
    # Gather counts back from the end, so an abstention finds the empty label.
    names = writer.constant([*classifier.classes, ""], object)
    decisions = writer.add("Squeeze", writer.write(program.decision), writer.constant([1]))
    labels = writer.add("Gather", names, decisions)
    writer.nodes += [
        helper.make_node("Identity", [labels], [LABEL]),
        helper.make_node("Identity", [writer.write(program.probabilities)], [PROBABILITIES]),
    ]
    outputs = [
        _tensor(LABEL, TensorProto.STRING),
        _tensor(PROBABILITIES, TensorProto.FLOAT, len(classifier.classes)),
    ]
    domains = {node.domain for node in writer.nodes}
    opsets = [helper.make_opsetid(*each) for each in _OPSETS.items() if each[0] in domains]
    model = helper.make_model(
        helper.make_graph(writer.nodes, classifier.kind, writer.inputs, outputs, writer.constants),
        opset_imports=opsets,
        ir_version=_IR_VERSION,
        producer_name="annealed",
    )
    facts = {"classes": classifier.classes, "features": writer.columns}
    helper.set_model_props(model, {key: json.dumps(fact) for key, fact in facts.items()})
    return bytes(model.SerializeToString())


class _Writer:
    """Gathers the operators and constants of the nodes that it is asked to write."""

    def __init__(self, inputs: Inputs) -> None:
        self._number_names, words = inputs.number_names, inputs.categorical
        read = {*words, *inputs.number_names}
        names = dict.fromkeys([*inputs.schema.names, *inputs.number_names])
        self.columns = [name for name in names if name in read]
        self._input_names = _input_names(self.columns)
        self._is_one_tensor = not words
        if self._is_one_tensor:
            self.inputs = [_tensor(FEATURES, TensorProto.DOUBLE, len(self.columns))]
        else:
            self.inputs = [
                _tensor(name, TensorProto.STRING if column in words else TensorProto.DOUBLE, 1)
                for column, name in self._input_names.items()
            ]
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._written: dict[object, str] = {}
        taken = set(self._input_names.values())
        self._fresh_names = (name for number in count() if (name := f"v{number}") not in taken)

    def write(self, node: Node) -> str:
        # Several encoders may look up one column, and patterns are long.
        key = node.detail if node.operation == "matches" else node
        if key not in self._written:
            self._written[key] = self._translate(node, *map(self.write, node.inputs))
        return self._written[key]

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = next(self._fresh_names)
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def constant(self, values: ArrayLike, dtype: Any = np.int64) -> str:
        """A constant, stored narrow if it is long. A runtime widens it once, on loading."""
        name, array = next(self._fresh_names), np.asarray(values, dtype)
        is_long = array.dtype.kind == "i" and array.size > _FEW_INTEGERS
        stored = narrowest(array) if is_long else array
        self.constants.append(numpy_helper.from_array(stored, name))
        return self._cast(name, stored.dtype, array.dtype)

    def _table(self, values: Floats, dtype: np.dtype[Any]) -> str:
        single = np.dtype(np.float32)
        if (short := pack(values)) is None:
            return self._cast(self.constant(values, single), single, dtype)
        counts, factors = (self._cast(self.constant(x, x.dtype), x.dtype, dtype) for x in short)
        return self.add("Mul", counts, factors)

    def _translate(self, node: Node, *inputs: str) -> str:
        detail = node.detail
        match node.operation:
            case "numbers" if self._is_one_tensor:
                return FEATURES
            case "numbers":
                names = (self._input_names[name] for name in self._number_names)
                return self.add("Concat", *names, axis=1)
            case "matches":
                column, pattern = detail
                return self.add("RegexFullMatch", self._input_names[column], pattern=pattern)
            case "zero":
                rows = self.add("Shape", self.inputs[0].name, end=1)
                shape = self.add("Concat", rows, self.constant([1]), axis=0)
                return self.add("Expand", self.constant(0, node.dtype), shape)
            case "constant":
                return self.constant(detail, node.dtype)
            case "cast":
                return self._cast(inputs[0], node.inputs[0].dtype, node.dtype)
            case "take":
                return self._take(inputs[0], detail)
            case "repeat":
                return self._take(inputs[0], np.arange(node.width) // detail)
            case "join":
                return self.add("Concat", *inputs, axis=1)
            case "product":
                return self.add("MatMul", *inputs, self._table(detail, node.dtype))
            case "pick":
                return self._pick(node, *inputs)
            case "gather":
                return self.add("Gather", self.constant(detail, node.dtype), *inputs)
            case "find":
                keys = "keys_floats" if detail.dtype.kind == "f" else "keys_int64s"
                table = {keys: detail.tolist(), "values_int64s": range(len(detail))}
                return self.add("LabelEncoder", *inputs, domain=_ML, default_int64=-1, **table)
            case "reduce":
                shape = self.constant([-1, node.width, node.inputs[0].width // node.width])
                runs = self.add("Reshape", *inputs, shape)
                return self.add(_REDUCTIONS[detail], runs, self.constant([2]), keepdims=0)
            case "argmax":
                return self.add("ArgMax", *inputs, axis=1)
        return self.add(_ELEMENTWISE[node.operation], *inputs)

    def _take(self, value: str, positions: ArrayLike) -> str:
        # Transposed, so that the runtime copies an element of every row at once.
        by_column = self.add("Transpose", value, perm=[1, 0])
        taken = self.add("Gather", by_column, self.constant(positions))
        return self.add("Transpose", taken, perm=[1, 0])

    def _pick(self, node: Node, numbers: str) -> str:
        tables, index = node.detail, node.inputs[0].dtype
        shape = self.constant([-1, node.width])
        runs = self.add("Reshape", self._table(tables, node.dtype), shape)
        firsts = np.arange(len(tables)) * (tables.shape[1] // node.width)
        picked = self.add("Gather", runs, self.add("Add", numbers, self.constant(firsts, index)))
        return self.add("ReduceSum", picked, self.constant([1]), keepdims=0)

    def _cast(self, value: str, source: np.dtype[Any], target: np.dtype[Any]) -> str:
        if source == target:
            return value
        return self.add("Cast", value, to=helper.np_dtype_to_tensor_dtype(target))


def _input_names(columns: list[str]) -> dict[str, str]:
    """Each column's own name, with underscores added if that is empty or an output's."""
    names = {}
    taken = {"", LABEL, PROBABILITIES, *columns}
    for column in columns:
        name = column
        while column in ("", LABEL, PROBABILITIES) and name in taken:
            name += "_"
        names[column] = name
    return names


def _tensor(name: str, element: int, *widths: int) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, element, ["rows", *widths])
