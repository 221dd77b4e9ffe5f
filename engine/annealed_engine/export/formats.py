"""The table of exports. The API, `algorithm.export` and `max_bytes` all follow from it."""

from annealed_engine.errors import InvalidSettings
from annealed_engine.export.base import Export
from annealed_engine.export.c import CHeader
from annealed_engine.export.onnx import Onnx
from annealed_engine.settings import TrainingSettings

EXPORTS: dict[str, Export] = {
    "onnx": Onnx(),
    "c": CHeader(),
}


def asked_export(settings: TrainingSettings) -> Export | None:
    """The export to train for. Its name is checked here, as the settings cannot see the table."""
    name, _ = settings.algorithm.limits()
    if name is not None and name not in EXPORTS:
        names = " or ".join(map(repr, EXPORTS))
        raise InvalidSettings("invalid_request", f"algorithm.export: Input should be {names}")
    return None if name is None else EXPORTS[name]
