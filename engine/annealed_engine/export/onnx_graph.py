"""A program in ONNX operators. Every value is a (rows, width) tensor, or a constant vector."""

import json
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.export.program import Program
from annealed_engine.numerics.graph import Node

FEATURES, LABEL, PROBABILITIES = "features", "label", "probabilities"

# The oldest that match strings by pattern; onnxruntime has them from 1.17.
_OPSETS = {"": 20}
_IR_VERSION = 9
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
    "is_nan": "IsNaN",
    "where": "Where",
}
_REDUCTIONS = {"add": "ReduceSum", "min": "ReduceMin", "max": "ReduceMax"}


def write_model(classifier: Classifier, program: Program) -> bytes:
    writer = _Writer(classifier, program)
    labels = writer.add("Gather", writer.constant(classifier.classes, object), writer.decision())
    writer.nodes += [
        helper.make_node("Identity", [labels], [LABEL]),
        helper.make_node("Identity", [writer.write(program.probabilities)], [PROBABILITIES]),
    ]
    outputs = [
        _tensor(LABEL, TensorProto.STRING),
        _tensor(PROBABILITIES, TensorProto.FLOAT, len(classifier.classes)),
    ]
    domains = {node.domain for node in writer.nodes}
    model = helper.make_model(
        helper.make_graph(writer.nodes, classifier.kind, writer.inputs, outputs, writer.constants),
        opset_imports=[
            helper.make_opsetid(*each) for each in _OPSETS.items() if each[0] in domains
        ],
        ir_version=_IR_VERSION,
        producer_name="annealed",
    )
    facts = {"classes": classifier.classes, "features": writer.columns}
    helper.set_model_props(model, {key: json.dumps(fact) for key, fact in facts.items()})
    return bytes(model.SerializeToString())


class _Writer:
    def __init__(self, classifier: Classifier, program: Program) -> None:
        self._program = program
        self.columns = list(dict.fromkeys([*classifier.schema.names, *program.number_names]))
        self._input_names = _input_names(self.columns)
        self._is_one_tensor = not classifier.schema.words
        if self._is_one_tensor:
            self.inputs = [_tensor(FEATURES, TensorProto.DOUBLE, len(self.columns))]
        else:
            words = {column.name for column in classifier.schema.words}
            self.inputs = [
                _tensor(name, TensorProto.STRING if column in words else TensorProto.DOUBLE, 1)
                for column, name in self._input_names.items()
            ]
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._written: dict[Node, str] = {}
        taken = set(self._input_names.values())
        self._fresh_names = (name for number in count() if (name := f"v{number}") not in taken)

    def decision(self) -> str:
        return self.add("Squeeze", self.write(self._program.decision), self.constant([1]))

    def write(self, node: Node) -> str:
        if node not in self._written:
            self._written[node] = self._translate(node, *map(self.write, node.inputs))
        return self._written[node]

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = next(self._fresh_names)
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def constant(self, values: ArrayLike, dtype: Any = np.int64) -> str:
        name = next(self._fresh_names)
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def _translate(self, node: Node, *inputs: str) -> str:
        detail = node.detail
        match node.operation:
            case "numbers" if self._is_one_tensor:
                return FEATURES
            case "numbers":
                names = (self._input_names[name] for name in self._program.number_names)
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
                return self._cast(inputs[0], node)
            case "take":
                return self.add("Gather", *inputs, self.constant(detail), axis=1)
            case "repeat":
                positions = np.arange(node.width) // detail
                return self.add("Gather", *inputs, self.constant(positions), axis=1)
            case "join":
                return self.add("Concat", *inputs, axis=1)
            case "product":
                weights = self.constant(detail, np.float32)
                if node.dtype != np.float32:
                    weights = self._cast(weights, node)
                return self.add("MatMul", *inputs, weights)
            case "reduce":
                shape = self.constant([-1, node.width, node.inputs[0].width // node.width])
                runs = self.add("Reshape", *inputs, shape)
                return self.add(_REDUCTIONS[detail], runs, self.constant([2]), keepdims=0)
            case "argmax":
                return self.add("ArgMax", *inputs, axis=1)
        return self.add(_ELEMENTWISE[node.operation], *inputs)

    def _cast(self, value: str, node: Node) -> str:
        return self.add("Cast", value, to=helper.np_dtype_to_tensor_dtype(node.dtype))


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
