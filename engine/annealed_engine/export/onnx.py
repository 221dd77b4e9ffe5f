"""A classifier as an ONNX model, with its encoding, calibration and decision inside."""

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.export.onnx_inputs import StringInputs
from annealed_engine.export.program import Program, describe


def describe_for_onnx(classifier: Classifier) -> Program:
    return describe(classifier, "ONNX", StringInputs(classifier.schema))


def to_onnx(classifier: Classifier) -> bytes:
    program = describe_for_onnx(classifier)
    from annealed_engine.export.onnx_graph import write_model

    return write_model(classifier, program)
