"""A backup of a running service restores all that it showed, on the same or another backend."""

import subprocess

import pytest

from annealed.errors import Conflict
from annealed.settings import Settings
from annealed.store import backup
from annealed.store.backend import Backend
from annealed.store.migration import prepare
from annealed.store.storage import discard
from tests.backends import shared_environment
from tests.journey import predict_bananas, train_bananas
from tests.server import ANNEALED, FULL_PRIORITY, Server

KEYED = {"ANNEALED_API_KEY": "kept in the backup", "ANNEALED_WORKERS": 1, **FULL_PRIORITY}


def run(server, *arguments):
    """Run a command with the server's environment."""
    command = [*ANNEALED, *map(str, arguments)]
    return subprocess.run(command, env=server.environment, capture_output=True, text=True)


def observe(server, model):
    paths = ["/v1/datasets", "/v1/jobs", "/v1/models", "/v1/keys"]
    paths += [f"/v1/datasets/{model['dataset_id']}/rows", f"/v1/jobs/{model['job_id']}/events"]
    paths += [f"/v1/models/bananas@production{part}" for part in ("", "/trace", "/export")]
    shown = {path: server.client.get(path).raise_for_status().content for path in paths}
    return shown, predict_bananas(server, model)


@pytest.mark.parametrize("backend", ["local", pytest.param("shared", marks=pytest.mark.slow)])
def test_a_restored_service_shows_the_same_and_goes_on(backend, request, tmp_path):
    def make_server(name):
        environment = dict(KEYED)
        if backend == "shared":
            environment |= shared_environment(*map(request.getfixturevalue, ("postgres", "s3")))
        return Server(tmp_path / name, environment=environment)

    folder = tmp_path / "backup"
    with make_server("original") as original:
        model = train_bananas(original)
        original.client.put("/v1/models/bananas/aliases/production", json={"version": 1})
        before = observe(original, model)
        assert (taken := run(original, "backup", folder)).returncode == 0, taken.stderr
    assert "already holds" in run(original, "restore", folder).stderr

    restored = make_server("restored")
    del restored.environment["ANNEALED_API_KEY"]
    assert (done := run(restored, "restore", folder)).returncode == 0, done.stderr
    with restored:
        assert observe(restored, model) == before
        assert restored.client.get("/v1/jobs", headers={"Authorization": ""}).status_code == 401
        assert train_bananas(restored)["version"] == 2


@pytest.fixture
def source(tmp_path):
    backend = Backend(Settings(data_dir=tmp_path / "data"))
    prepare(backend)
    yield backend
    backend.database.close()


def store(backend):
    with backend.storage.draft("models", ".bin") as draft:
        draft.path.write_bytes(b"content")
        draft.seal()
        with backend.database.write() as session:
            draft.adopt(session)
    return draft


def test_a_backup_replaces_nothing(source, tmp_path):
    with pytest.raises(Conflict, match="exists"):
        backup.back_up(source.settings, tmp_path)


def test_files_that_change_during_a_backup_are_followed(source, tmp_path, monkeypatch):
    first, second = store(source), store(source)
    copy_file, added = backup._copy_file, []

    def replace_both_then_copy(*arguments):
        if arguments[-1] == second.key:
            with source.database.write() as session:
                discard(session, first.key, second.key)
            source.storage.sweep()
            added.append(store(source))
        return copy_file(*arguments)

    monkeypatch.setattr(backup, "_copy_file", replace_both_then_copy)
    assert backup.back_up(source.settings, tmp_path / "backup").files == 1
    assert [path.name for path in tmp_path.glob("backup/files/*/*")] == [added[0].path.name]


@pytest.mark.slow
def test_a_backup_saves_what_it_can_and_lists_what_is_lost(tmp_path):
    folder = tmp_path / "backup"
    with Server(tmp_path / "original", environment=KEYED) as original:
        model = train_bananas(original)
        (lost,) = original.data_dir.glob("files/datasets/*")
        lost.unlink()
        taken = run(original, "backup", folder)
    line = f"datasets/{lost.name} (datasets {model['dataset_id']}): file_not_found"
    assert (taken.returncode, taken.stderr.splitlines()[-1]) == (1, line)
    assert (folder / "missing.txt").read_text() == f"{line}\n"

    restored = Server(tmp_path / "restored", environment=KEYED)
    done = run(restored, "restore", folder)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (1, line)
    with restored:
        predict_bananas(restored, model)
