"""Where stored files are: in a folder or in a bucket. `storage` decides which are wanted."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO, cast

import fsspec

from annealed.errors import Invalid, NotFound, ServiceError, Unavailable, translate
from annealed.settings import Settings
from annealed.store import folders

S3_OPTIONS = {
    "use_listings_cache": False,
    "config_kwargs": {"connect_timeout": 3, "read_timeout": 30, "retries": {"max_attempts": 1}},
}


class Place(ABC):
    def __init__(self, filesystem: fsspec.AbstractFileSystem, root: str) -> None:
        self.filesystem = filesystem
        self.root = root

    def locate(self, key: str) -> str:
        return f"{self.root}/{key}"

    def read(self, key: str) -> bytes:
        with _reading():
            return cast(bytes, self.filesystem.cat_file(self.locate(key)))

    def open(self, key: str) -> BinaryIO:
        with _reading():
            return cast(BinaryIO, self.filesystem.open(self.locate(key), "rb"))

    def download(self, key: str, path: Path) -> None:
        with _reading():
            self.filesystem.get_file(self.locate(key), str(path))

    def remove(self, key: str) -> None:
        with _translated(), suppress(FileNotFoundError):
            self.filesystem.rm_file(self.locate(key))

    @abstractmethod
    def put(self, path: Path, key: str) -> None:
        """Make a staged file durable."""

    @abstractmethod
    def check(self) -> None:
        """Raise `Unavailable` unless files can be reached."""

    @abstractmethod
    def create_if_absent(self) -> None: ...


class Folder(Place):
    def __init__(self, root: Path) -> None:
        super().__init__(fsspec.filesystem("file"), str(root.expanduser().resolve()))
        self.create_if_absent()

    def put(self, path: Path, key: str) -> None:
        assert str(path) == self.locate(key), "a file is staged in its place"
        with _translated():
            path.chmod(0o600)
            folders.sync(path)

    def check(self) -> None:
        with _translated():
            Path(self.root).stat()

    def create_if_absent(self) -> None:
        folders.make_private(Path(self.root))


class Bucket(Place):
    def __init__(self, root: str) -> None:
        super().__init__(fsspec.filesystem("s3", **S3_OPTIONS), root.rstrip("/"))
        self._name, _, self._prefix = self.root.partition("/")

    def put(self, path: Path, key: str) -> None:
        with _translated():
            self.filesystem.put_file(str(path), self.locate(key))

    def remove(self, key: str) -> None:
        # S3 keeps the parts of a large upload that was cut short, and no listing shows them.
        name = self.locate(key).partition("/")[2]
        call = partial(self.filesystem.call_s3, Bucket=self._name)
        with _translated(), suppress(PermissionError, FileNotFoundError):
            for upload in call("list_multipart_uploads", Prefix=name).get("Uploads", ()):
                call("abort_multipart_upload", Key=name, UploadId=upload["UploadId"])
        super().remove(key)

    def check(self) -> None:
        with _translated():
            self._list_one()

    def create_if_absent(self) -> None:
        with _translated():
            try:
                self._list_one()
            except FileNotFoundError:
                self.filesystem.mkdir(self._name)

    def _list_one(self) -> None:
        self.filesystem.call_s3(
            "list_objects_v2", Bucket=self._name, Prefix=self._prefix, MaxKeys=1
        )


def choose_place(settings: Settings) -> Place:
    url = settings.storage_url or str(settings.data_dir / "files")
    protocol, root = fsspec.core.split_protocol(url)
    if protocol == "s3":
        return Bucket(root)
    if protocol in (None, "file"):
        return Folder(Path(root))
    raise Invalid("invalid_setting", "ANNEALED_STORAGE_URL must be a folder or s3://BUCKET/PREFIX.")


@contextmanager
def _reading() -> Iterator[None]:
    with _translated():
        try:
            yield
        except FileNotFoundError as error:
            raise NotFound("file_not_found", "The stored file no longer exists.") from error


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except ServiceError:
        raise
    except Exception as error:  # s3fs passes on the errors of botocore and aiohttp
        detail = "The file storage cannot be reached. Try again shortly."
        raise translate(error) or Unavailable("storage_unavailable", detail) from error
