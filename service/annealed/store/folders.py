"""The data folder on this machine's disk: its privacy, its lock and its scratch space."""

import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from annealed.errors import Conflict

UNLOCKED_GRACE_S = 2
"""A scratch folder is made a moment before it is locked, and is not swept in between."""


def make_private(folder: Path) -> Path:
    """Create a folder if it is absent, and close it to other users."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    # A mounted volume may belong to another user, who then decides its mode.
    status = folder.stat()
    if status.st_uid == os.getuid() and status.st_mode & 0o077:
        folder.chmod(0o700)
    return folder


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Hold a folder until the block or the process ends; raise `BlockingIOError` if it is held."""
    with _opened(folder) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield


@contextmanager
def locked_data_dir(data_dir: Path) -> Iterator[None]:
    """Keep any other service, and any restore, out of a data folder."""
    with ExitStack() as stack:
        try:
            stack.enter_context(_locked(make_private(data_dir)))
        except BlockingIOError:
            detail = f"Another service is using {data_dir}. Stop it, or pass --data-dir."
            raise Conflict("data_folder_locked", detail) from None
        yield


def sync(path: Path) -> None:
    """Make a file, and its entry in its folder, survive a loss of power."""
    for target in (path, path.parent):
        with _opened(target) as descriptor:
            os.fsync(descriptor)


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


class Scratch:
    """Temporary folders. Each is locked while in use, which tells it from a dead process's."""

    def __init__(self, data_dir: Path) -> None:
        self.root = make_private(data_dir / "scratch")

    @contextmanager
    def folder(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.root) as name, _locked(Path(name)):
            yield Path(name)

    def sweep(self) -> None:
        for folder in self.root.iterdir():
            with suppress(BlockingIOError, FileNotFoundError, NotADirectoryError):
                if time.time() - folder.stat().st_mtime > UNLOCKED_GRACE_S:
                    with _locked(folder):
                        shutil.rmtree(folder)
