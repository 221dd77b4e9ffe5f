"""Files in a local folder or on S3, each with a row that says whether it is wanted.

    with storage.draft("models", ".bin") as draft:    # the row, as pending
        draft.path.write_bytes(data)
        draft.seal()                                  # synced, or uploaded
        with database.write() as session:
            draft.adopt(session)                      # kept, together with what refers to it

Wherever a process dies, the sweeper finds a row for every file that it left.
"""

import shutil
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import BinaryIO, Literal, cast

import fsspec
from sqlalchemy import String, bindparam, delete, insert, select, update
from sqlalchemy.orm import Mapped, Session, mapped_column

from annealed.errors import (
    DiskFull,
    Invalid,
    NotFound,
    ServiceError,
    Unavailable,
    disk_full,
    is_disk_full,
)
from annealed.settings import Settings
from annealed.store import folders
from annealed.store.database import Base, Database, new_id, now

S3_OPTIONS = {
    "use_listings_cache": False,
    "config_kwargs": {"connect_timeout": 3, "read_timeout": 30, "retries": {"max_attempts": 1}},
}


class StoredFile(Base):
    __tablename__ = "files"

    key: Mapped[str] = mapped_column(primary_key=True)
    state: Mapped[Literal["pending", "kept", "discarded"]] = mapped_column(String, index=True)
    touched_at: Mapped[datetime] = mapped_column(default=now)


_ADOPT = (
    update(StoredFile)
    .where(StoredFile.key == bindparam("adopted"), StoredFile.state == "pending")
    .values(state="kept")
)


def discard(session: Session, *keys: str) -> None:
    """Give files to the sweeper, in the transaction that stops referring to them."""
    session.execute(update(StoredFile).where(StoredFile.key.in_(keys)).values(state="discarded"))


@dataclass
class Draft:
    """A file being written at the local `path`, to be known by `key`."""

    storage: "Storage"
    key: str
    path: Path
    is_sealed: bool = False

    def seal(self) -> None:
        """Make the finished file durable. `path` stays readable until the draft's block ends."""
        self.storage.publish(self.path, self.key)
        self.is_sealed = True

    def adopt(self, session: Session) -> None:
        assert self.is_sealed, "a draft is sealed before it is adopted"
        if not session.connection().execute(_ADOPT, {"adopted": self.key}).rowcount:
            raise Unavailable("file_expired", "The file took too long to write. Try again.")


class Storage:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._database = database
        self._abandoned_after = timedelta(seconds=settings.abandoned_after_s)
        self._scratch = folders.Scratch(settings.data_dir)
        url = settings.storage_url or str(settings.data_dir / "files")
        protocol, root = fsspec.core.split_protocol(url)
        if protocol not in (None, "file", "s3"):
            raise Invalid(
                "invalid_setting", "ANNEALED_STORAGE_URL must be a folder or s3://BUCKET/PREFIX."
            )
        self.is_local = protocol != "s3"
        if self.is_local:
            self._files = fsspec.filesystem("file")
            self._root = str(folders.make_private(Path(root).expanduser().resolve()))
        else:
            self._files = fsspec.filesystem("s3", **S3_OPTIONS)
            self._root = root.rstrip("/")

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A private temporary folder in the data folder, removed even if the process is killed."""
        with _reporting_full_disk(), self._scratch.folder() as folder:
            yield folder

    @contextmanager
    def draft(self, folder: str, suffix: str) -> Iterator[Draft]:
        """A new file, which is removed on leaving the block unless its adoption was committed."""
        with self._drafts([(folder, suffix)]) as (draft,):
            yield draft

    @contextmanager
    def sealed_drafts(self, files: Mapping[tuple[str, str], bytes]) -> Iterator[list[Draft]]:
        """Drafts of these contents, by folder and suffix. Made together, they share syncs."""
        with self._drafts(files) as drafts:
            for draft, content in zip(drafts, files.values(), strict=True):
                draft.path.write_bytes(content)
            for draft in drafts:
                draft.seal()
            yield drafts

    @contextmanager
    def _drafts(self, names: Iterable[tuple[str, str]]) -> Iterator[list[Draft]]:
        keys = [f"{folder}/{new_id()}{suffix}" for folder, suffix in names]
        with self._database.write() as session:
            rows = [{"key": key, "state": "pending"} for key in keys]
            session.connection().execute(insert(StoredFile), rows)
        with _reporting_full_disk(), ExitStack() as stack:
            stack.callback(self._drop_unless_kept, keys)
            stack.enter_context(self._keeping_alive(keys))
            root = Path(self._root) if self.is_local else stack.enter_context(self.scratch())
            for key in keys:
                (root / key).parent.mkdir(mode=0o700, exist_ok=True)
            yield [Draft(self, key, root / key) for key in keys]

    def publish(self, path: Path, key: str) -> None:
        with self._translated():
            if self.is_local:
                path.chmod(0o600)
                folders.sync(path)
            else:
                self._files.put_file(str(path), self._locate(key))

    def put(self, path: Path, key: str) -> None:
        """Copy in a file whose row exists already, as when a backup is restored."""
        if self.is_local:
            copy = Path(self._locate(key))
            copy.parent.mkdir(mode=0o700, exist_ok=True)
            path = Path(shutil.copyfile(path, copy))
        self.publish(path, key)

    def read(self, key: str) -> bytes:
        with self._reading():
            return cast(bytes, self._files.cat_file(self._locate(key)))

    def open(self, key: str) -> BinaryIO:
        """A seekable file, which fetches from S3 only the parts that are read."""
        with self._reading():
            return cast(BinaryIO, self._files.open(self._locate(key), "rb"))

    @contextmanager
    def local_path(self, key: str) -> Iterator[Path]:
        """The file itself, or a copy that lasts as long as the block."""
        if self.is_local:
            yield Path(self._locate(key))
            return
        with self.scratch() as folder:
            path = folder / Path(key).name
            with self._reading():
                self._files.get_file(self._locate(key), str(path))
            yield path

    def list_keys(self) -> set[str]:
        with self._translated():
            paths = self._files.find(self._root)
        # On S3 a folder that has been emptied may list itself.
        return {path.removeprefix(f"{self._root}/") for path in paths if path != self._root}

    def check(self) -> None:
        with self._translated():
            if self.is_local:
                Path(self._root).stat()
            else:
                bucket, _, prefix = self._root.partition("/")
                self._files.call_s3("list_objects_v2", Bucket=bucket, Prefix=prefix, MaxKeys=1)

    def create_if_absent(self) -> None:
        if not self.is_local:
            bucket = self._root.partition("/")[0]
            with self._translated():
                try:
                    self.check()
                except Unavailable as error:
                    if not isinstance(error.__cause__, FileNotFoundError):
                        raise
                    self._files.mkdir(bucket)

    def sweep(self) -> None:
        """Remove discarded and abandoned files. Any number of processes may do so at once."""
        self.sweep_scratch()
        is_abandoned = (StoredFile.state == "pending") & (
            StoredFile.touched_at < now() - self._abandoned_after
        )
        with self._database.read() as session:
            any_abandoned = session.scalar(select(StoredFile.key).where(is_abandoned).limit(1))
        if any_abandoned:
            with self._database.write() as session:
                session.execute(update(StoredFile).where(is_abandoned).values(state="discarded"))
        with self._database.read() as session:
            discarded = select(StoredFile.key).where(StoredFile.state == "discarded").limit(500)
            keys = session.scalars(discarded).all()
        if keys:
            self._remove(*keys)

    def sweep_scratch(self) -> None:
        self._scratch.sweep()

    def _locate(self, key: str) -> str:
        return f"{self._root}/{key}"

    def _remove(self, *keys: str) -> None:
        for key in keys:
            if not self.is_local:
                self._abort_uploads(key)
            with self._translated(), suppress(FileNotFoundError):
                self._files.rm_file(self._locate(key))
        with self._database.write() as session:
            session.execute(delete(StoredFile).where(StoredFile.key.in_(keys)))

    def _abort_uploads(self, key: str) -> None:
        """S3 keeps the parts of a large upload that was cut short, and no listing shows them."""
        bucket, _, name = self._locate(key).partition("/")
        with self._translated(), suppress(PermissionError):
            found = self._files.call_s3("list_multipart_uploads", Bucket=bucket, Prefix=name)
            for upload in found.get("Uploads", ()):
                with suppress(FileNotFoundError):
                    self._files.call_s3(
                        "abort_multipart_upload",
                        Bucket=bucket,
                        Key=name,
                        UploadId=upload["UploadId"],
                    )

    def _drop_unless_kept(self, keys: Sequence[str]) -> None:
        # Only the database knows whether a commit went through. If it is away, the sweeper asks.
        are_kept = StoredFile.key.in_(keys) & (StoredFile.state == "kept")
        with suppress(Unavailable, DiskFull):
            with self._database.read() as session:
                kept = session.scalars(select(StoredFile.key).where(are_kept)).all()
            if unwanted := set(keys).difference(kept):
                self._remove(*unwanted)

    @contextmanager
    def _keeping_alive(self, keys: Sequence[str]) -> Iterator[None]:
        done = threading.Event()

        def touch() -> None:
            while not done.wait(self._abandoned_after.total_seconds() / 4):
                with suppress(Unavailable, DiskFull), self._database.write() as session:
                    rows = update(StoredFile).where(StoredFile.key.in_(keys))
                    session.execute(rows.values(touched_at=now()))

        threading.Thread(target=touch, name="draft", daemon=True).start()
        try:
            yield
        finally:
            done.set()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        with self._translated():
            try:
                yield
            except FileNotFoundError as error:
                raise NotFound("file_not_found", "The stored file no longer exists.") from error

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            with _reporting_full_disk():
                yield
        except ServiceError:
            raise
        except Exception as error:  # s3fs passes on the errors of botocore and aiohttp
            detail = "The file storage cannot be reached. Try again shortly."
            raise Unavailable("storage_unavailable", detail) from error


@contextmanager
def _reporting_full_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if is_disk_full(error):
            raise disk_full() from error
        raise
