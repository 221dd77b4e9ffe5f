"""What every process shares with the others: settings, database and storage."""

from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from annealed.settings import Settings
from annealed.store import folders
from annealed.store.database import Database
from annealed.store.storage import Storage


class Backend:
    def __init__(self, settings: Settings) -> None:
        folders.make_private(settings.data_dir)
        self.settings = settings
        self.database = Database(settings)
        self.storage = Storage(settings, self.database)

    def close(self) -> None:
        self.database.close()


P = ParamSpec("P")
T = TypeVar("T")
_current: Backend | None = None


def connect(settings: Settings) -> Backend:
    """Open the backend that the tasks given to this process will use."""
    global _current
    _current = Backend(settings)
    return _current


def with_backend(
    work: Callable[Concatenate[Backend, P], T], *args: P.args, **kwargs: P.kwargs
) -> T:
    """In a process of the pool: call `work` with that process's backend."""
    return work(current_backend(), *args, **kwargs)


def current_backend() -> Backend:
    """The backend of this pool process or worker."""
    assert _current is not None, "a process connects before it takes tasks"
    return _current
