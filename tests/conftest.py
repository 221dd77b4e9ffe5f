"""Fixtures that start real servers.

With `--backend=shared` every one of them runs on PostgreSQL and S3, and otherwise on SQLite and a
local folder.
"""

import gc
import os
from contextlib import ExitStack

import pytest

from annealed.settings import Settings
from annealed.store.backend import Backend
from annealed.store.migration import prepare
from tests.backends import postgres, s3, shared_environment  # noqa: F401
from tests.server import FULL_PRIORITY, NUMBA_CACHE, Server

DEFAULTS = {"ANNEALED_WORKERS": 2, **FULL_PRIORITY}


def pytest_addoption(parser):
    parser.addoption("--backend", choices=["local", "shared"], default="local")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: a long test, which `make test` leaves to CI")
    config.addinivalue_line("markers", "both_backends: a slow test that CI runs on each backend")
    # Idle BLAS threads spin, on the core that the other test process needs.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    # The trees are compiled once, for tests and servers alike.
    os.environ["NUMBA_CACHE_DIR"] = str(NUMBA_CACHE)


def pytest_collection_finish():
    # Or every full collection of garbage would walk all the libraries and tests again.
    gc.freeze()


@pytest.fixture(scope="session")
def backend_environment(request):
    """A function that gives the variables for a new, empty database and storage."""
    if request.config.getoption("backend") == "local":
        return dict
    servers = [request.getfixturevalue(name) for name in ("postgres", "s3")]
    return lambda: shared_environment(*servers)


@pytest.fixture(scope="session")
def make_server(backend_environment, tmp_path_factory):
    """A function like `Server`, less the folder. Enter what it returns to start it."""

    def make(*arguments, environment=None, **options):
        environment = {**DEFAULTS, **backend_environment(), **(environment or {})}
        folder = tmp_path_factory.mktemp("server")
        return Server(folder, *arguments, environment=environment, **options)

    return make


@pytest.fixture
def start_server(make_server):
    """A function that starts a server of this test's own."""
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(make_server(*arguments, **options))


@pytest.fixture(scope="session")
def server(make_server):
    """One server without keys, shared by all tests that leave it so."""
    with make_server() as shared:
        yield shared


@pytest.fixture(scope="session")
def locked(make_server):
    """One server with an admin key and the fullest log, shared by the tests of keys and roles."""
    environment = {"ANNEALED_API_KEY": "the first admin key", "ANNEALED_LOG_LEVEL": "debug"}
    with make_server("--workers", 1, environment=environment) as shared:
        yield shared


@pytest.fixture(scope="session")
def client(server):
    return server.client


@pytest.fixture
def backend(backend_environment, tmp_path, monkeypatch):
    """A migrated database and a storage in this process, with no server."""
    for name, value in backend_environment().items():
        monkeypatch.setenv(name, value)
    backend = Backend(Settings(data_dir=tmp_path / "data"))
    prepare(backend)
    yield backend
    backend.database.close()
