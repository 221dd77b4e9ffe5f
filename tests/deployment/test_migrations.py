"""The migrations make exactly the tables that the code declares, on both databases."""

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import text

from annealed.errors import Conflict
from annealed.settings import Settings
from annealed.store.database import Database
from annealed.store.migration import migrate
from annealed.store.tables import metadata


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    url = request.getfixturevalue("postgres").new_database() if request.param != "sqlite" else None
    database = Database(Settings(data_dir=tmp_path, database_url=url))
    migrate(database)
    yield database
    database.close()


def test_the_migrations_match_the_tables(database):
    migrate(database)
    with database.read() as session:
        options = {"compare_server_default": True}
        context = MigrationContext.configure(session.connection(), opts=options)
        assert compare_metadata(context, metadata) == []


def test_a_database_of_a_later_release_is_refused(database):
    with database.write() as session:
        session.execute(text("UPDATE alembic_version SET version_num = 'later'"))
    with pytest.raises(Conflict, match="newer annealed"):
        migrate(database)
