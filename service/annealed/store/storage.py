"""Files in a local folder or on S3, each with a row that says whether it is wanted.

    with storage.draft("models", ".bin") as draft:    # the row, as pending
        draft.path.write_bytes(data)
        draft.seal()                                  # synced, or uploaded
        with database.write() as session:
            draft.adopt(session)                      # kept, together with what refers to it

Wherever a process dies, the sweeper finds a row for every file that it left.
"""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import BinaryIO, Literal

import fsspec
from sqlalchemy import String, bindparam, delete, insert, select, update
from sqlalchemy.orm import Mapped, Session, mapped_column

from annealed.errors import DiskFull, Invalid, Unavailable, translate
from annealed.settings import Settings
from annealed.store import folders
from annealed.store.bucket import Bucket
from annealed.store.database import Base, Database, new_id, now
from annealed.store.file_stores import FileStore, Folder, find_disk_denial


class StoredFile(Base):
    """The row of a file: being written, referred to, or waiting for the sweeper."""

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

    file_store: FileStore
    key: str
    path: Path
    is_sealed: bool = False

    def seal(self) -> None:
        """Make the finished file durable. `path` stays readable until the draft's block ends."""
        self.file_store.put(self.path, self.key)
        self.is_sealed = True

    def adopt(self, session: Session) -> None:
        assert self.is_sealed, "a draft is sealed before it is adopted"
        if not session.connection().execute(_ADOPT, {"adopted": self.key}).rowcount:
            raise Unavailable("file_expired", "The file took too long to write. Try again.")


class Storage:
    """The stored files of a service, and its scratch space."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._database = database
        self._abandoned_after = timedelta(seconds=settings.abandoned_after_s)
        self._scratch = folders.Scratch(settings.data_dir)
        self.file_store = choose_file_store(settings)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A private temporary folder in the data folder, removed even if the process is killed."""
        with _translating_disk_errors(), self._scratch.folder() as folder:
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
        with _translating_disk_errors(), ExitStack() as stack:
            stack.callback(self._drop_unless_kept, keys)
            stack.enter_context(self._keeping_alive(keys))
            paths = stack.enter_context(self.staging(keys))
            yield [Draft(self.file_store, key, path) for key, path in zip(keys, paths, strict=True)]

    @contextmanager
    def staging(self, keys: Sequence[str]) -> Iterator[list[Path]]:
        """Where to write new files before `FileStore.put`: in their own folder, or in scratch."""
        is_local = isinstance(self.file_store, Folder)
        with nullcontext(Path(self.file_store.root)) if is_local else self.scratch() as root:
            for key in keys:
                (root / key).parent.mkdir(mode=0o700, exist_ok=True)
            yield [root / key for key in keys]

    def read(self, key: str) -> bytes:
        return self.file_store.read(key)

    def open(self, key: str) -> BinaryIO:
        """A seekable file, which fetches from S3 only the parts that are read."""
        return self.file_store.open(key)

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
            # The keys become one statement's parameters. The next sweep takes any others.
            discarded = select(StoredFile.key).where(StoredFile.state == "discarded").limit(500)
            keys = session.scalars(discarded).all()
        if keys:
            self._remove(*keys)

    def remove_drafts(self, suffix: str) -> None:
        """Remove the unfinished files with a suffix now. Their writers may be alive, and fail."""
        is_draft = (StoredFile.state == "pending") & StoredFile.key.endswith(suffix)
        with self._database.read() as session:
            keys = session.scalars(select(StoredFile.key).where(is_draft)).all()
        # The rows stay for the sweeper, since a writer could yet make its file and then die.
        for key in keys:
            self.file_store.remove(key)

    def sweep_scratch(self) -> None:
        """Remove the scratch folders of dead processes."""
        self._scratch.sweep()

    def _remove(self, *keys: str) -> None:
        for key in keys:
            self.file_store.remove(key)
        with self._database.write() as session:
            session.execute(delete(StoredFile).where(StoredFile.key.in_(keys)))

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


def choose_file_store(settings: Settings) -> FileStore:
    url = settings.storage_url or str(settings.data_dir / "files")
    protocol, root = fsspec.core.split_protocol(url)
    if protocol == "s3":
        return Bucket(root)
    if protocol in (None, "file"):
        return Folder(Path(root))
    raise Invalid("invalid_setting", "ANNEALED_STORAGE_URL must be a folder or s3://BUCKET/PREFIX.")


@contextmanager
def _translating_disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if known := translate(error) or find_disk_denial(error):
            raise known from error
        raise
