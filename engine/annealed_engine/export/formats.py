"""The table of formats that a classifier can be exported in."""

from collections.abc import Callable
from dataclasses import dataclass

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.export import native
from annealed_engine.export.c import Precision, to_c
from annealed_engine.export.onnx import to_onnx


@dataclass(frozen=True)
class Format:
    """A file format, and the function that writes a classifier in it."""

    suffix: str
    write: Callable[[Classifier, str, Precision], bytes]
    """It is given the model's name, and raises `CannotExport` unless it can be faithful."""
    media_type: str = "application/octet-stream"
    takes_precision: bool = False


FORMATS = {
    "native": Format("annealed", lambda classifier, *_: native.dump_whole(classifier)),
    "onnx": Format("onnx", lambda classifier, *_: to_onnx(classifier)),
    "c": Format("h", lambda *arguments: to_c(*arguments).encode(), takes_precision=True),
}
