"""What an interrupted job needs in order to go on."""

from dataclasses import dataclass
from typing import TypeAlias

from annealed_engine.errors import InvalidModelFile
from annealed_engine.export.archive import Archive
from annealed_engine.learners.base import Fit
from annealed_engine.selection.candidates import Candidate
from annealed_engine.settings import LearnerOptions

FitKey: TypeAlias = tuple[LearnerOptions, int | None, bool]
"""A fit's options, its limit on size, and whether it has a teacher."""


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """The search's finished rounds, and the final fit so far."""

    candidates: tuple[Candidate, ...] = ()
    final: Fit | None = None
    """The fit on every row, as far as it had come."""
    seconds: float = 0.0
    """Spent so far, which counts against the time limit."""
    final_key: FitKey | None = None
    """Which fit `final` is. A job may make several, and no other may resume it."""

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
