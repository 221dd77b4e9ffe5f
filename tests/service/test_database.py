from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import pytest
from sqlalchemy import select

from annealed.errors import Denied, Invalid
from annealed.jobs.tables import JobRow
from annealed.settings import Settings
from annealed.store.database import Database, Revision, microseconds_of, new_id, now
from annealed.store.storage import StoredFile


def test_what_a_write_transaction_reads_stays_true_until_it_commits(backend):
    def add_twenty(_):
        with closing(Database(backend.settings)) as own:
            for _ in range(20):
                with own.write() as session:
                    session.get(Revision, 1).number += 1

    with ThreadPoolExecutor() as threads:
        list(threads.map(add_twenty, range(4)))

    with backend.database.read() as session:
        assert session.scalar(select(Revision.number)) == 80


def test_a_read_transaction_keeps_its_view(backend):
    with backend.database.read() as reader:
        before = reader.scalar(select(Revision.number))
        with backend.database.write() as writer:
            writer.get(Revision, 1).number += 1

        assert reader.scalar(select(Revision.number)) == before


def test_times_come_back_in_utc(backend):
    moment = now()
    with backend.database.write() as session:
        session.add(StoredFile(key="a", state="kept", touched_at=moment))

    with backend.database.read() as session:
        stored = session.get(StoredFile, "a").touched_at

    assert (stored, stored.utcoffset()) == (moment, timedelta(0))


@pytest.mark.parametrize("fields", [{"type": "\ud800"}, {"attempt": 2**64}, {"request": "\ud800"}])
def test_a_value_that_cannot_be_stored_is_the_callers_error(backend, fields):
    with pytest.raises(Invalid), backend.database.write() as session:
        session.add(JobRow(**{"type": "train", "request": {}, **fields}))


@pytest.mark.parametrize("url", ["mysql://me:secret@host/name", "sqlite://", "secret"])
def test_an_unusable_url_is_refused_without_being_quoted(url, tmp_path):
    with pytest.raises(Invalid, match="postgresql://") as refusal:
        Database(Settings(data_dir=tmp_path, database_url=url))

    assert "secret" not in str(refusal.value)


def test_ids_sort_by_time():
    ids = [new_id() for _ in range(100)]

    assert list(map(microseconds_of, sorted(ids))) == list(map(microseconds_of, ids))


def test_a_file_that_is_no_database_is_named_as_such(tmp_path):
    (tmp_path / "annealed.db").write_text("something else" * 100)
    with pytest.raises(Denied, match="not a database"):
        Database(Settings(data_dir=tmp_path)).check()
