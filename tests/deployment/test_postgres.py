"""PostgreSQL as it is run in practice: behind PgBouncer, and with roles that may not do all."""

import secrets
from contextlib import closing

import psycopg
import pytest

from annealed.errors import Denied
from annealed.settings import Settings
from annealed.store.backend import Backend
from annealed.store.migration import prepare
from tests.backends import PgBouncer
from tests.journey import QUICKLY, predict_bananas, train_bananas
from tests.server import Server, refusal_of

pytestmark = pytest.mark.slow


def execute(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(statement)


@pytest.fixture
def role(postgres):
    """The owner's URL of a new database, a role with no privileges in it, and that role's URL."""
    owner_url, name = postgres.new_database(), f"role_{secrets.token_hex(4)}"
    execute(owner_url, f"CREATE ROLE {name} LOGIN PASSWORD '{postgres.password}'")
    execute(owner_url, "REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    return owner_url, name, owner_url.replace(f"//{postgres.user}:", f"//{name}:")


def start(url, folder):
    with closing(Backend(Settings(data_dir=folder, database_url=url))) as backend:
        prepare(backend)


def test_jobs_run_behind_pgbouncer_in_transaction_mode(postgres, tmp_path):
    with PgBouncer(postgres) as pooler:
        url = postgres.new_database().replace(f":{postgres.port}/", f":{pooler.port}/")
        environment = {"ANNEALED_DATABASE_URL": url, "ANNEALED_WORKER_NICENESS": 0}
        with Server(tmp_path, "--workers", 2, environment=environment) as server:
            model = train_bananas(server)
            jobs = [server.submit(model["dataset_id"], **QUICKLY) for _ in range(8)]
            assert [server.finish(job)["attempt"] for job in jobs] == [1] * 8
            predict_bananas(server, model)
            assert '"level": "error"' not in server.log


def test_a_role_without_create_is_told_what_to_be_granted(role, postgres, tmp_path):
    *_, url = role
    log = refusal_of(tmp_path, "serve", "--port", 0, ANNEALED_DATABASE_URL=url)

    assert "permission denied for schema public" in log
    assert "CREATE" in log
    assert postgres.password not in log


def test_a_role_needs_no_create_once_the_tables_exist_but_must_be_able_to_write(role, tmp_path):
    owner_url, name, url = role
    start(owner_url, tmp_path)

    execute(owner_url, f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {name}")
    with pytest.raises(Denied, match="permission denied for table"):
        start(url, tmp_path)

    execute(owner_url, f"GRANT INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {name}")
    start(url, tmp_path)

    execute(owner_url, f"ALTER ROLE {name} SET default_transaction_read_only = on")
    with pytest.raises(Denied, match="read-only"):
        start(url, tmp_path)


def test_a_refused_login_is_named_at_once(postgres, tmp_path):
    with pytest.raises(Denied, match="password authentication failed"):
        start(postgres.url("postgres").replace(postgres.password, "wrong"), tmp_path)
    with pytest.raises(Denied, match='database "absent" does not exist'):
        start(postgres.url("absent"), tmp_path)
