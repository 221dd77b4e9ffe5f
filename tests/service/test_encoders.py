"""Sentence encoders in the service: added, shared, exported, backed up and deleted."""

import json
import shutil
import sys

import numpy as np
import pytest

from annealed import ApiError, Client
from annealed.client import BadArgument
from tests.encoders import graph, rows_of, tickets, word_vectors, write_encoder
from tests.faces import output_of, run_as_user
from tests.server import ANNEALED, Command, Server, wait_until

ADMIN = "an-admin-key-that-is-long-enough"
KEYED = {"ANNEALED_API_KEY": ADMIN}
LINEAR = {"kind": "auto", "kinds": ["maxent", "committee"]}
MAXENT = {"kind": "auto", "kinds": ["maxent"]}
NEW = rows_of(tickets(30, seed=1))


@pytest.fixture(scope="module")
def server(make_server):
    with make_server("--workers", 1, environment=KEYED) as own:
        yield own


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_encoder(tmp_path_factory.mktemp("toy"))


@pytest.fixture(scope="module")
def admin(server, folder):
    output_of(run_as_user(server, *ANNEALED, "encoders", "add", "toy", folder, **KEYED))
    with Client(server.url, ADMIN) as client:
        yield client


@pytest.fixture(scope="module")
def model(admin):
    return admin.train(rows_of(tickets()), "label", algorithm=LINEAR, model_name="tickets")


def with_role(server, admin, role):
    return Client(server.url, admin.keys.create(role, role).key)


def refusal(call, *arguments, **options):
    with pytest.raises(ApiError) as refused:
        call(*arguments, **options)
    return refused.value.status, refused.value.code


def embedded_by(server, job):
    events = server.client.get(f"/v1/jobs/{job.id}/events").text.splitlines()
    steps = [json.loads(line[5:]) for line in events if line.startswith("data:")]
    return max((step.get("embedded", 0) for step in steps), default=0)


def test_auto_uses_an_added_encoder_and_no_row_sways_another(admin, model):
    assert model.encoders["text"].digest == admin.encoders.get("toy").digest
    together = admin.predict(model, NEW)
    assert np.mean(np.array(together.labels) == [row["label"] for row in NEW]) > 0.9
    alone = [admin.predict(model, [row]).probabilities[0] for row in NEW[:5]]
    assert np.allclose(alone, together.probabilities[:5], atol=1e-5)
    assert admin.evaluate(model, NEW).metrics["error"] < 0.1


def test_later_jobs_embed_nothing_until_the_dataset_is_deleted(server, admin):
    rows, settings = rows_of(tickets(seed=2)), {"algorithm": MAXENT, "model_name": "again"}
    first = admin.train(rows, "label", **settings)
    uploaded_again = admin.train(rows, "label", **settings)
    admin.datasets.delete(first.dataset)
    last = admin.train(uploaded_again.dataset, "label", **settings)
    # Sixty texts, and the names of three classes.
    assert [embedded_by(server, each.job) for each in (first, uploaded_again, last)] == [63, 0, 63]


def test_the_embeddings_of_a_validation_dataset_are_deleted_with_it(server, admin):
    training = admin.datasets.upload(rows_of(tickets(seed=3)))
    counts = []
    for _ in range(2):
        second = admin.datasets.upload(rows_of(tickets(30, seed=4)))
        settings = {"algorithm": MAXENT, "validation": {"dataset_id": second.id}}
        model = admin.train(training, "label", model_name="validated", **settings)
        counts.append(embedded_by(server, model.job))
        admin.datasets.delete(second)
    assert counts == [93, 30]


def test_only_an_admin_adds_and_only_a_trainer_sees_typical_examples(server, admin, model, folder):
    with with_role(server, admin, "train") as trainer, with_role(server, admin, "predict") as app:
        assert refusal(trainer.encoders.add, "mine", folder) == (403, "forbidden")
        assert "toy" in [each.name for each in trainer.encoders.list()]
        typical = [each["values"]["text"] for each in trainer.models.prototypes(model)]
        assert set(typical) <= set(tickets()["text"])
        assert refusal(lambda: list(app.models.prototypes(model))) == (403, "forbidden")
        shown = str([app.models.get(model).model_dump(), app.explain(model, NEW).explanations])
        assert not any(text in shown for text in typical)


def test_refusals(admin, model, folder, tmp_path):
    (tmp_path / "file").write_text("not a zip")
    assert refusal(admin.encoders.add, "bad", tmp_path / "file") == (422, "invalid_encoder")
    assert refusal(admin.encoders.add, "bad", folder, pooling="median") == (422, "invalid_request")
    assert refusal(admin.encoders.add, "toy", folder, prefix="x") == (409, "encoder_exists")
    assert admin.encoders.add("toy", folder) == admin.encoders.get("toy")
    assert refusal(admin.encoders.get, "bad") == (404, "encoder_not_found")
    assert refusal(admin.encoders.delete, "toy") == (409, "in_use")
    assert refusal(admin.export, model, tmp_path / "model.onnx") == (422, "cannot_export")
    unknown = {"encoders": {"text": "bad"}}
    assert refusal(admin.train, model.dataset, "label", features=unknown)[1] == "unknown_encoder"
    with pytest.raises(BadArgument, match="has no ONNX file"):
        admin.encoders.add("bad", tmp_path)


def test_options_that_are_not_json_are_named(server):
    fields = {"name": "broken", "options": "{"}
    answer = server.client.post("/v1/encoders", data=fields, files={"file": b"PK"})
    assert (answer.status_code, answer.json()["detail"][:8]) == (422, "options:")


def test_a_file_carries_its_encoder_to_a_program_and_back(server, admin, tmp_path):
    admin.encoders.add("own", write_encoder(tmp_path / "own", graph(word_vectors() + 1)))
    settings = {"features": {"encoders": {"text": "own"}}, "algorithm": {"kind": "maxent", "l2": 1}}
    model = admin.train(rows_of(tickets()), "label", model_name="carried", **settings)
    expected = admin.predict(model, NEW).probabilities
    file = admin.export(model, tmp_path / "model.annealed")
    admin.models.delete(model)
    admin.encoders.delete("own")

    program = f"import annealed_engine as e; print(e.load('{file}').predict({NEW})[1].tolist())"
    printed = output_of(run_as_user(server, sys.executable, "-c", program))
    assert np.allclose(json.loads(printed), expected)
    with with_role(server, admin, "train") as trainer:
        assert refusal(trainer.models.upload, file) == (403, "forbidden")
        imported = [admin.models.upload(file), trainer.models.upload(file)]
    assert admin.predict(imported[1], NEW).probabilities == expected
    assert admin.export(imported[1], tmp_path / "again").read_bytes() == file.read_bytes()
    for each in imported:
        assert refusal(admin.encoders.delete, "own") == (409, "in_use")
        admin.models.delete(each)
    admin.encoders.delete("own")


@pytest.mark.slow
def test_a_backup_holds_the_files_once_and_serves_alike(server, admin, model, folder, tmp_path):
    def back_up(name):
        environment = server.environment | {"ANNEALED_DATA_DIR": server.data_dir}
        with Command(tmp_path, "backup", tmp_path / name, environment=environment) as command:
            assert command.process.wait() == 0, command.log
        return len(list((tmp_path / name / "files/encoders").iterdir()))

    admin.encoders.add("twin", folder, max_tokens=20)
    assert back_up("both") == 1
    admin.encoders.delete("twin")
    assert back_up("one") == 1

    restored = Server(
        tmp_path / "restored", environment=KEYED | {"ANNEALED_EMBEDDING_CACHE_BYTES": 0}
    )
    shutil.copytree(tmp_path / "one", restored.data_dir)
    assert any((restored.data_dir / "files/embeddings").iterdir())
    with restored, Client(restored.url, ADMIN) as client:
        assert client.predict(model, NEW).probabilities == admin.predict(model, NEW).probabilities
        wait_until(lambda: not any((restored.data_dir / "files/embeddings").iterdir()))
