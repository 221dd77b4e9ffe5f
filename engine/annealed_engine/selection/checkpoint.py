"""What an interrupted job needs in order to go on."""

from dataclasses import dataclass

from annealed_engine.errors import InvalidModelFile
from annealed_engine.export.archive import Archive
from annealed_engine.learners.base import Fit
from annealed_engine.selection.candidates import Candidate
from annealed_engine.settings import LearnerOptions


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """The search's finished rounds, and the final fit so far."""

    candidates: tuple[Candidate, ...] = ()
    final: Fit | None = None
    """The fit on every row, as far as it had come."""
    seconds: float = 0.0
    """Spent so far, which counts against the time limit."""
    final_options: LearnerOptions | None = None
    """Those of `final`. A committee makes several such fits, and only its own may resume it."""

    def dump(self) -> bytes:
        return _ARCHIVE.dump(self)

    @staticmethod
    def load(data: bytes | None) -> "Checkpoint":
        try:
            return Checkpoint() if data is None else _ARCHIVE.load(data)
        except InvalidModelFile:
            # One left by another release holds nothing that cannot be computed again.
            return Checkpoint()


_ARCHIVE = Archive(Checkpoint, "annealed-checkpoint", 3)
