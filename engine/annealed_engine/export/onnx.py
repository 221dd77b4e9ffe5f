"""A classifier as an ONNX model, with its encoding, calibration and decision inside."""

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.export.base import Export, Precision
from annealed_engine.export.onnx_inputs import StringInputs
from annealed_engine.export.program import build_program


class Onnx(Export):
    title = "ONNX"
    description = "Runs wherever ONNX Runtime does."
    suffixes = (".onnx",)

    def write(self, classifier: Classifier, name: str, precision: Precision) -> bytes:
        return to_onnx(classifier)

    def check(self, classifier: Classifier) -> None:
        build_program(classifier, StringInputs(classifier.schema))


def to_onnx(classifier: Classifier) -> bytes:
    program = build_program(classifier, StringInputs(classifier.schema))
    # The onnx package is slow to import, and most processes never need it.
    from annealed_engine.export.onnx_graph import write_model

    return write_model(classifier, program)
