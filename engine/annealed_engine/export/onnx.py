"""A classifier as an ONNX model, with its encoding, calibration and decision inside."""

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.export.onnx_inputs import StringInputs
from annealed_engine.export.program import Program, build_program


def onnx_program(classifier: Classifier) -> Program:
    return build_program(classifier, "ONNX", StringInputs(classifier.schema))


def to_onnx(classifier: Classifier) -> bytes:
    program = onnx_program(classifier)
    # The onnx package is slow to import, and most processes never need it.
    from annealed_engine.export.onnx_graph import write_model

    return write_model(classifier, program)
