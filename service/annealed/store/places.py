"""Where stored files are: in a folder or in a bucket. `storage` decides which are wanted."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, cast

import fsspec
from fsspec.spec import AbstractBufferedFile

from annealed.errors import Invalid, NotFound, Refused, ServiceError, Unavailable, translate
from annealed.settings import MEBIBYTE, Settings
from annealed.store import folders

S3_CONFIG = {
    "connect_timeout": 3,
    "read_timeout": 30,
    "retries": {"mode": "standard", "total_max_attempts": 3},
}
S3_BODY_ATTEMPTS = 2
"""botocore repeats a request, but only s3fs one whose answer breaks off. The two multiply."""
S3_PART_BYTES = 8 * MEBIBYTE
S3_PARTS_AT_ONCE = 4
READ_AHEAD_BYTES = MEBIBYTE
"""Enough to fetch the many small columns of a wide table in few requests."""
PROBE_KEY = "probe"
WRONG_MD5 = "AAAAAAAAAAAAAAAAAAAAAA=="
TRANSIENT_S3_ERRORS = ("RequestTimeout", "IncompleteBody", "OperationAborted", "408", "429")
"""The errors below status 500 that may pass when the request is repeated."""


class Place(ABC):
    def __init__(self, filesystem: fsspec.AbstractFileSystem, root: str) -> None:
        self.filesystem = filesystem
        self.root = root

    def locate(self, key: str) -> str:
        return f"{self.root}/{key}"

    def read(self, key: str) -> bytes:
        with _reading():
            return cast(bytes, self.filesystem.cat_file(self.locate(key)))

    def download(self, key: str, path: Path) -> None:
        with _reading():
            self.filesystem.get_file(self.locate(key), str(path))

    def remove(self, key: str) -> None:
        with _translated(), suppress(FileNotFoundError):
            self.filesystem.rm_file(self.locate(key))

    @abstractmethod
    def open(self, key: str) -> BinaryIO: ...

    @abstractmethod
    def put(self, path: Path, key: str) -> None:
        """Make a staged file durable."""

    @abstractmethod
    def check_reachable(self) -> None:
        """Raise `Unavailable` unless the place answers."""

    @abstractmethod
    def check(self) -> None:
        """Raise `Unavailable` unless the place answers and would take a file."""

    @abstractmethod
    def prepare(self) -> None:
        """Create the place if it is absent, and raise `Refused` if a permission is missing."""


class Folder(Place):
    def __init__(self, root: Path) -> None:
        super().__init__(fsspec.filesystem("file"), str(root.expanduser().resolve()))
        folders.make_private(Path(self.root))

    def open(self, key: str) -> BinaryIO:
        with _reading():
            return cast(BinaryIO, self.filesystem.open(self.locate(key), "rb"))

    def put(self, path: Path, key: str) -> None:
        assert str(path) == self.locate(key), "a file is staged in its place"
        with _translated():
            path.chmod(0o600)
            folders.sync(path)

    def check_reachable(self) -> None:
        with _translated():
            Path(self.root).stat()

    def check(self) -> None:
        self.check_reachable()
        if not os.access(self.root, os.R_OK | os.W_OK | os.X_OK):
            raise _refused("writing to its folder", "the folder's owner, mode and mount")

    def prepare(self) -> None:
        self.check()


class Bucket(Place):
    def __init__(self, root: str) -> None:
        # By default botocore sends checksum headers that many S3-compatible stores refuse.
        os.environ.setdefault("AWS_REQUEST_CHECKSUM_CALCULATION", "when_required")
        os.environ.setdefault("AWS_RESPONSE_CHECKSUM_VALIDATION", "when_required")
        filesystem = fsspec.filesystem(
            "s3",
            skip_instance_cache=True,
            use_listings_cache=False,
            default_block_size=S3_PART_BYTES,
            max_concurrency=S3_PARTS_AT_ONCE,
            config_kwargs=S3_CONFIG,
        )
        filesystem.retries = S3_BODY_ATTEMPTS
        super().__init__(filesystem, root.rstrip("/"))
        # The prefix keeps its slash: a policy that allows listing `PREFIX/*` refuses `PREFIX`.
        self._name, _, self._prefix = self.locate("").partition("/")

    def open(self, key: str) -> BinaryIO:
        with _reading():
            size = self._call("head_object", Key=self._prefix + key)["ContentLength"]
        file = _Object(self.filesystem, self.locate(key), block_size=READ_AHEAD_BYTES, size=size)
        return cast(BinaryIO, file)

    def put(self, path: Path, key: str) -> None:
        part_bytes = max(S3_PART_BYTES, path.stat().st_size // 9_999)  # S3 takes 10,000 parts
        with _translated():
            self.filesystem.put_file(str(path), self.locate(key), chunksize=part_bytes)

    def remove(self, key: str) -> None:
        # S3 keeps the parts of a large upload that was cut short, and no listing shows them.
        name = self._prefix + key
        with _translated(), suppress(PermissionError, FileNotFoundError):
            for upload in self._call("list_multipart_uploads", Prefix=name).get("Uploads", ()):
                self._call("abort_multipart_upload", Key=name, UploadId=upload["UploadId"])
        super().remove(key)

    def check_reachable(self) -> None:
        with _translated():
            self._list_one()

    def check(self) -> None:
        self.check_reachable()
        # S3 checks the permission before the digest. So this stores nothing, where a true write
        # would add a version to a versioned bucket at every check.
        with _translated():
            try:
                self._call("put_object", Key=self._prefix + PROBE_KEY, ContentMD5=WRONG_MD5)
            except OSError as error:
                if _find_answer(error)[0] != 400:
                    raise

    def prepare(self) -> None:
        # Other replicas may be making the same bucket, and removing the same probe.
        with _translated():
            try:
                self._list_one()
            except FileNotFoundError:
                with suppress(FileExistsError):
                    self._create()
            self._call("put_object", Key=self._prefix + PROBE_KEY)
        with suppress(NotFound):
            self.read(PROBE_KEY)
        self.remove(PROBE_KEY)

    def _create(self) -> None:
        region = self.filesystem.s3.meta.region_name
        # AWS wants every region named but its first, which it refuses by name.
        is_first = region in (None, "us-east-1", "aws-global")
        where = {} if is_first else {"CreateBucketConfiguration": {"LocationConstraint": region}}
        self._call("create_bucket", **where)

    def _list_one(self) -> None:
        self._call("list_objects_v2", Prefix=self._prefix, MaxKeys=1)

    def _call(self, operation: str, **parameters: Any) -> Any:
        return self.filesystem.call_s3(operation, Bucket=self._name, **parameters)


class _Object(AbstractBufferedFile):  # type: ignore[misc]
    """An S3 object as a file, whose every read raises the service's errors."""

    def _fetch_range(self, start: int, end: int) -> bytes:
        with _reading():
            return cast(bytes, self.fs.cat_file(self.path, start=start, end=end))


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
        raise translate(error) or _explain(error) from error


def _explain(error: Exception) -> Unavailable:
    """An outage, or a refusal. The store's own message is left out: it may name the account."""
    status, operation, code = _find_answer(error)
    is_transient = code in TRANSIENT_S3_ERRORS or str(status) in TRANSIENT_S3_ERRORS
    if (300 <= status < 500 and not is_transient) or status == 501:
        advice = "ANNEALED_STORAGE_URL, the AWS_ variables and the bucket's policy"
        return _refused(f"{operation} ({code})", advice)
    # By name, since botocore is optional.
    if (kind := type(error).__name__) in ("NoCredentialsError", "PartialCredentialsError"):
        return _refused(f"a request without credentials ({kind})", "the AWS_ variables")
    if kind in ("ParamValidationError", "SSLError", "ProfileNotFound"):
        return _refused(f"its settings ({kind})", "ANNEALED_STORAGE_URL and the AWS_ variables")
    if isinstance(error, PermissionError):
        return _refused("access to a file", "the folder's owner and mode")
    detail = "The file storage cannot be reached. Try again shortly."
    return Unavailable("storage_unavailable", detail)


def _find_answer(error: BaseException | None) -> tuple[int, str, str]:
    """The status, operation and code of the S3 error behind `error`. The status is 0 if none is."""
    while error is not None:
        if operation := getattr(error, "operation_name", None):
            answer = getattr(error, "response", {})
            status = answer.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
            return status, operation, answer.get("Error", {}).get("Code", str(status))
        error = error.__cause__
    return 0, "", ""


def _refused(what: str, advice: str) -> Refused:
    return Refused("storage_refused", f"The file storage refuses {what}. Check {advice}.")
