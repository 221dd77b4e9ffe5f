"""Stored files on S3, or on a store that speaks its protocol."""

import os
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any, BinaryIO, cast

import fsspec
from fsspec.spec import AbstractBufferedFile

from annealed.errors import Denied, NotFound
from annealed.settings import MEBIBYTE
from annealed.store.file_stores import FileStore, denied

S3_CONFIG = {
    "connect_timeout": 3,
    "read_timeout": 30,
    "retries": {"mode": "standard", "total_max_attempts": 3},
}
"""Few and short tries, since a job waits out an outage by itself and a request should not."""
S3_BODY_ATTEMPTS = 2
"""botocore repeats a request, but only s3fs one whose answer breaks off. The two multiply."""
S3_PART_BYTES, S3_PARTS_AT_ONCE = 8 * MEBIBYTE, 4
"""An upload holds these parts in memory. s3fs's own defaults would hold a gigabyte."""
READ_AHEAD_BYTES = MEBIBYTE
"""Enough to fetch the many small columns of a wide table in few requests."""
PROBE_KEY = "probe"
WRONG_MD5 = "AAAAAAAAAAAAAAAAAAAAAA=="
TRANSIENT_S3_ERRORS = ("RequestTimeout", "IncompleteBody", "OperationAborted")
TRANSIENT_STATUSES = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
SETTINGS_ERRORS = (
    "NoCredentialsError",
    "PartialCredentialsError",
    "ParamValidationError",
    "ProfileNotFound",
)
"""What botocore raises before it sends anything. By name, since botocore is optional."""
SETTINGS = "ANNEALED_STORAGE_URL and the AWS_ variables"


class Bucket(FileStore):
    """A bucket, or a prefix in one, given as `BUCKET/PREFIX`."""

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
        with self.reading():
            size = self._call("head_object", Key=self._prefix + key)["ContentLength"]
        return cast(BinaryIO, _ObjectFile(self, key, size))

    def put(self, path: Path, key: str) -> None:
        part_bytes = max(S3_PART_BYTES, path.stat().st_size // 9_999)  # S3 takes 10,000 parts
        with self._translated():
            self.filesystem.put_file(str(path), self.locate(key), chunksize=part_bytes)

    def remove(self, key: str) -> None:
        # S3 keeps the parts of a large upload that was cut short, and no listing shows them.
        name = self._prefix + key
        with self._translated(), suppress(PermissionError, FileNotFoundError):
            for upload in self._call("list_multipart_uploads", Prefix=name).get("Uploads", ()):
                self._call("abort_multipart_upload", Key=name, UploadId=upload["UploadId"])
        super().remove(key)

    def check_reachable(self) -> None:
        with self._translated():
            self._list_one()

    def check(self) -> None:
        self.check_reachable()
        # S3 checks the permission before the digest. So this stores nothing, where a true write
        # would add a version to a versioned bucket at every check.
        with self._translated():
            try:
                self._call("put_object", Key=self._prefix + PROBE_KEY, ContentMD5=WRONG_MD5)
            except OSError as error:
                if _find_s3_error(error)[0] != HTTPStatus.BAD_REQUEST:
                    raise

    def prepare(self) -> None:
        # Other replicas may be making the same bucket, and removing the same probe.
        with self._translated():
            try:
                self._list_one()
            except FileNotFoundError:
                with suppress(FileExistsError):
                    self._create()
            self._call("put_object", Key=self._prefix + PROBE_KEY)
        with suppress(NotFound):
            self.read(PROBE_KEY)
        self.remove(PROBE_KEY)

    def _find_denial(self, error: Exception) -> Denied | None:
        # The store's own message is left out: it may name the account.
        status, operation, code = _find_s3_error(error)
        is_transient = code in TRANSIENT_S3_ERRORS or status in TRANSIENT_STATUSES
        if (300 <= status < 500 and not is_transient) or status == HTTPStatus.NOT_IMPLEMENTED:
            return denied(f"{operation} ({code})", f"the bucket's policy, {SETTINGS}")
        if (kind := type(error).__name__) in SETTINGS_ERRORS:
            return denied(f"the service's settings ({kind})", SETTINGS)
        return None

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


class _ObjectFile(AbstractBufferedFile):  # type: ignore[misc]
    """An S3 object as a file, whose every read raises the service's errors."""

    def __init__(self, bucket: Bucket, key: str, size: int) -> None:
        path = bucket.locate(key)
        super().__init__(bucket.filesystem, path, block_size=READ_AHEAD_BYTES, size=size)
        self._bucket = bucket

    def _fetch_range(self, start: int, end: int) -> bytes:
        with self._bucket.reading():
            return cast(bytes, self.fs.cat_file(self.path, start=start, end=end))


def _find_s3_error(error: BaseException | None) -> tuple[int, str, str]:
    """The status, operation and code of the S3 error behind `error`. The status is 0 if none is."""
    while error is not None:
        if operation := getattr(error, "operation_name", None):
            answer = getattr(error, "response", {})
            status = answer.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
            return status, operation, answer.get("Error", {}).get("Code", str(status))
        error = error.__cause__
    return 0, "", ""
