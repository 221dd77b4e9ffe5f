import errno
import os
from datetime import timedelta

import pytest
from sqlalchemy import select, update

from annealed.errors import Denied, NotFound, Unavailable
from annealed.store.database import now
from annealed.store.storage import StoredFile, discard
from tests.service.job_helpers import list_keys


def rows_of(backend):
    with backend.database.read() as session:
        return dict(session.execute(select(StoredFile.key, StoredFile.state)).all())


def write(draft):
    draft.path.write_bytes(b"content")
    draft.seal()


def test_an_adopted_file_stays_until_it_is_discarded(backend):
    storage = backend.storage
    with storage.draft("things", ".bin") as draft:
        write(draft)
        with backend.database.write() as session:
            draft.adopt(session)
    storage.sweep()

    assert storage.read(draft.key) == b"content"
    with storage.open(draft.key) as file:
        assert file.read() == b"content"

    with backend.database.write() as session:
        discard(session, draft.key)
    storage.sweep()

    assert (list_keys(backend), rows_of(backend)) == (set(), {})
    with pytest.raises(NotFound):
        storage.read(draft.key)


def test_a_file_whose_adoption_is_rolled_back_is_removed_at_once(backend):
    def adopt_and_fail():
        with backend.storage.draft("things", ".bin") as draft:
            write(draft)
            with backend.database.write() as session:
                draft.adopt(session)
                raise LookupError

    with pytest.raises(LookupError):
        adopt_and_fail()

    assert (list_keys(backend), rows_of(backend)) == (set(), {})


def test_the_sweeper_takes_a_draft_only_once_its_writer_is_silent(backend):
    with backend.storage.draft("things", ".bin") as draft:
        write(draft)
        backend.storage.sweep()
        assert list_keys(backend) == {draft.key}

        with backend.database.write() as session:
            session.execute(update(StoredFile).values(touched_at=now() - timedelta(hours=1)))
        backend.storage.sweep()
        assert list_keys(backend) == set()

        write(draft)
        with pytest.raises(Unavailable), backend.database.write() as session:
            draft.adopt(session)

    assert (list_keys(backend), rows_of(backend)) == (set(), {})


def test_the_sweeper_takes_only_scratch_folders_that_nobody_holds(backend):
    with backend.storage.scratch() as held:
        left = held.with_name("left-by-a-dead-process")
        left.mkdir()
        (left / "upload").touch()
        for folder in (held, left):
            os.utime(folder, (0, 0))

        backend.storage.sweep()

        assert list(held.parent.iterdir()) == [held]


@pytest.mark.parametrize("number", [errno.EACCES, errno.EROFS])
def test_a_folder_that_takes_no_writes_is_a_refusal(backend, number):
    with pytest.raises(Denied, match="mode and mount"), backend.storage.draft("things", ".bin"):
        raise OSError(number, os.strerror(number))
