"""Where stored files are: in a folder, or in a `bucket`. `storage` decides which are wanted."""

import errno
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, cast

import fsspec

from annealed.errors import Denied, NotFound, ServiceError, Unavailable, translate
from annealed.store import folders


class FileStore(ABC):
    """A store of files by key. Its methods raise the service's errors, not its library's."""

    def __init__(self, filesystem: fsspec.AbstractFileSystem, root: str) -> None:
        self.filesystem = filesystem
        self.root = root

    def locate(self, key: str) -> str:
        return f"{self.root}/{key}"

    def read(self, key: str) -> bytes:
        with self.reading():
            return cast(bytes, self.filesystem.cat_file(self.locate(key)))

    def download(self, key: str, path: Path) -> None:
        with self.reading():
            self.filesystem.get_file(self.locate(key), str(path))

    def remove(self, key: str) -> None:
        with self._translated(), suppress(FileNotFoundError):
            self.filesystem.rm_file(self.locate(key))

    @abstractmethod
    def open(self, key: str) -> BinaryIO: ...

    @abstractmethod
    def put(self, path: Path, key: str) -> None:
        """Make a staged file durable."""

    @abstractmethod
    def check_reachable(self) -> None:
        """Raise `Unavailable` unless the store answers."""

    @abstractmethod
    def check(self) -> None:
        """Raise `Unavailable` unless the store answers and would take a file."""

    @abstractmethod
    def prepare(self) -> None:
        """Create the store if it is absent, and raise `Denied` if a permission is missing."""

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Translate the errors of a read, in which an absent file is the caller's concern."""
        with self._translated():
            try:
                yield
            except FileNotFoundError as error:
                raise NotFound("file_not_found", "The stored file no longer exists.") from error

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except ServiceError:
            raise
        except Exception as error:  # s3fs passes on the errors of botocore and aiohttp
            detail = "The file storage cannot be reached. Try again shortly."
            outage = Unavailable("storage_unavailable", detail)
            raise translate(error) or self._find_denial(error) or outage from error

    @abstractmethod
    def _find_denial(self, error: Exception) -> Denied | None:
        """The denial that an error stands for, or `None` if it may pass by itself."""


class Folder(FileStore):
    """A folder on a local or a shared disk."""

    def __init__(self, root: Path) -> None:
        super().__init__(fsspec.filesystem("file"), str(root.expanduser().resolve()))
        folders.make_private(Path(self.root))

    def open(self, key: str) -> BinaryIO:
        with self.reading():
            return cast(BinaryIO, self.filesystem.open(self.locate(key), "rb"))

    def put(self, path: Path, key: str) -> None:
        assert str(path) == self.locate(key), "a file is staged where it stays"
        with self._translated():
            path.chmod(0o600)
            folders.sync(path)

    def check_reachable(self) -> None:
        with self._translated():
            Path(self.root).stat()

    def check(self) -> None:
        self.check_reachable()
        if not os.access(self.root, os.R_OK | os.W_OK | os.X_OK):
            raise _folder_denied()

    def prepare(self) -> None:
        self.check()

    def _find_denial(self, error: Exception) -> Denied | None:
        return find_disk_denial(error)


def find_disk_denial(error: Exception) -> Denied | None:
    is_denied = isinstance(error, PermissionError) or getattr(error, "errno", 0) == errno.EROFS
    return _folder_denied() if is_denied else None


def denied(what: str, advice: str) -> Denied:
    return Denied("storage_refused", f"The file storage refuses {what}. Check {advice}.")


def _folder_denied() -> Denied:
    return denied("access to a folder", "the owner, mode and mount of the service's folders")
