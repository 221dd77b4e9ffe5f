"""What the engine refuses, and what it warns of."""

from dataclasses import dataclass


class Refusal(Exception):
    """An error with a stable `code` and a `detail` that names the cause."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(code, detail)
        self.code = code
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


class EngineError(Refusal):
    """Whatever the engine refuses."""


class InvalidSettings(EngineError, ValueError):
    """The settings contradict each other or the table."""


class Declined(InvalidSettings):
    """A learner cannot take this table. A search over kinds goes on without it."""


class OutOfTime(InvalidSettings):
    """The time limit ended before there was anything to deliver."""


class InvalidData(EngineError, ValueError):
    """The table or the rows cannot be used as they are."""


class InvalidModelFile(EngineError, ValueError):
    """The bytes are not a model file that this release can open."""


class InvalidEncoder(EngineError, ValueError):
    """The files are not a sentence encoder that can be used, or are not at hand."""


class CannotExport(EngineError):
    """The format cannot reproduce the model faithfully."""

    def __init__(self, detail: str) -> None:
        super().__init__("cannot_export", detail)
        self.args = (detail,)  # What pickle calls the class with.


@dataclass(frozen=True)
class Notice:
    """Something that the user should know, though the work went ahead."""

    code: str
    detail: str
