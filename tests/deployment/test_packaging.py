"""Each way to install the package gives a service that trains and predicts, away from here."""

import io
import json
import re
import shutil
import subprocess
import sys

import openpyxl
import pyarrow.csv
import pyarrow.parquet
import pytest

from annealed_engine.learners.kinds import LEARNERS
from tests.backends import program, shared_environment
from tests.deployment.compose import read_instruction
from tests.encoders import rows_of, tickets, write_encoder
from tests.journey import BANANAS, REPOSITORY, ROWS, predict_bananas, train_bananas
from tests.server import Server

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]
PINS = REPOSITORY / "requirements" / "runtime.txt"


def run(*command, **options):
    subprocess.run(list(map(str, command)), check=True, **options)


def wheel_from_the_sdist(folder):
    run(sys.executable, "-m", "build", "--outdir", folder, REPOSITORY)
    return next(folder.glob("*.whl"))


def git_url(_):
    return f"git+{REPOSITORY.as_uri()}"


def files_that_the_dockerfile_copies(folder):
    for line in (REPOSITORY / "Dockerfile").read_text().splitlines():
        if line.startswith("COPY") and "--from" not in line:
            _, *sources, target = line.split()
            for source in sources:
                copy = shutil.copytree if (REPOSITORY / source).is_dir() else shutil.copy
                copy(REPOSITORY / source, folder / target)
    return folder


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """Those of a clean environment. It never gets the extras, which shows that they are extra."""
    folder = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", folder)
    return folder / "bin"


@pytest.mark.parametrize("make_package", [wheel_from_the_sdist, git_url])
def test_an_installed_package_serves_trains_and_predicts(make_package, programs, tmp_path):
    (tmp_path / "package").mkdir()
    package = make_package(tmp_path / "package")
    run(programs / "pip", "uninstall", "--quiet", "--yes", "annealed")
    run(programs / "pip", "install", "--quiet", "--constraint", PINS, package, cwd=tmp_path)

    (entry_point,) = json.loads(read_instruction("ENTRYPOINT"))
    with Server(tmp_path, "--workers", 1, command=[programs / entry_point], cwd=tmp_path) as server:
        model = train_bananas(server, algorithm={"kind": "auto"}, validation={"method": "auto"})
        predict_bananas(server, model)
        for page in ("/", "/docs", "/console/vendor/plotly.min.js", "/v1/samples/bananas"):
            assert server.client.get(page).status_code == 200
        manual = (REPOSITORY / "docs" / "client.md").read_text()
        example = re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1]
        environment = server.environment | {"ANNEALED_URL": server.url}
        run(programs / "python", "-c", example, cwd=tmp_path, env=environment)


def install(folder, python, *arguments):
    """Make an environment without the development packages, and return its `annealed`."""
    uv = sys.executable, "-m", "uv", "--quiet", "--no-python-downloads"
    run(*uv, "venv", "--python", python, folder)
    run(*uv, "pip", "install", "--python", folder, "--only-binary", ":all:", *arguments)
    return folder / "bin/annealed"


def bananas_in_each_format():
    table = pyarrow.csv.read_csv(BANANAS)
    pyarrow.parquet.write_table(table, parquet := io.BytesIO())
    workbook = openpyxl.Workbook()
    for row in (table.column_names, *zip(*table.to_pydict().values(), strict=True)):
        workbook.active.append(row)
    workbook.save(xlsx := io.BytesIO())
    return {
        "bananas.parquet": parquet.getvalue(),
        "bananas.xlsx": xlsx.getvalue(),
        "bananas.json": json.dumps(table.to_pylist()),
        "bananas.csv": BANANAS.read_bytes(),
    }


def use_an_encoder(server):
    command = server.command[0], "encoders", "add", "toy", write_encoder(server.folder / "toy")
    run(*command, env=server.environment | {"ANNEALED_URL": server.url})
    rows = rows_of(tickets())
    dataset = server.upload(json.dumps(rows), "tickets.json")
    settings = {"algorithm": {"kind": "maxent"}, "features": {"encoders": {"text": "toy"}}}
    path = f"/v1/models/{server.train(dataset['id'], **settings)['id']}"
    answer = server.client.post(f"{path}/predict", json={"rows": rows[:3]}).json()
    assert answer["labels"] == [row["label"] for row in rows[:3]]
    deletions = "/v1/encoders/toy", path, "/v1/encoders/toy"
    assert [server.client.delete(each).status_code for each in deletions] == [409, 204, 204]


def do_the_main_job(server):
    """Upload, train, predict, explain, score a batch and export, which uses every dependency."""

    def call(method, path, **request):
        response = server.client.request(method, path, **request)
        assert response.is_success, f"{response.text}\n{server.log[-4000:]}"
        return response

    datasets = [server.upload(file, name) for name, file in bananas_in_each_format().items()]
    assert [dataset["row_count"] for dataset in datasets] == [400] * 4
    dataset_id = datasets[0]["id"]
    for kind in LEARNERS:
        settings = {"algorithm": {"kind": kind}, "validation": {"method": "none"}}
        predict_bananas(server, server.train(dataset_id, **settings))
    model = server.train(dataset_id)
    predict_bananas(server, model)

    path = f"/v1/models/{model['id']}"
    call("POST", f"{path}/explain", json={"rows": ROWS})
    batch = server.finish(call("POST", f"{path}/batches", json={"dataset_id": dataset_id}).json())
    assert len(call("GET", batch["result"]["url"]).text.splitlines()) == 401
    assert "succeeded" in call("GET", f"/v1/jobs/{batch['id']}/events").text
    for format_name in ("c", "onnx", "native"):
        exported = call("GET", f"{path}/export", params={"format": format_name}).content
    predict_bananas(server, call("POST", "/v1/models", files={"file": exported}).json())

    use_an_encoder(server)

    refusal = server.client.post("/v1/jobs", json={"dataset_id": dataset_id, "target": []})
    assert (refusal.status_code, "target" in refusal.json()["detail"]) == (422, True)
    pages = "/", "/docs", "/openapi.json", "/metrics", f"/v1/datasets/{dataset_id}/rows"
    for page in (*pages, "/console/vendor/plotly.min.js", "/console/vendor/swagger-ui.css"):
        call("GET", page)
    command = [server.command[0], "models", "list"]
    run(*command, env=server.environment | {"ANNEALED_URL": server.url})
    assert '"level": "error"' not in server.log


def test_the_main_job_runs_on_the_lowest_declared_versions(postgres, s3, tmp_path):
    package = f"{REPOSITORY}[postgres,s3,onnx]"
    lowest = "--resolution", "lowest-direct", "--editable", package
    annealed = install(tmp_path / "environment", sys.executable, *lowest)
    environment = shared_environment(postgres, s3) | {"ANNEALED_WORKER_NICENESS": 0}

    with Server(tmp_path, "--workers", 2, command=[annealed], environment=environment) as server:
        do_the_main_job(server)


def test_the_main_job_runs_on_what_the_image_holds(tmp_path):
    python = program("python" + re.match(r"python:([\d.]+)", read_instruction("FROM"))[1])
    (tmp_path / "source").mkdir()
    source = files_that_the_dockerfile_copies(tmp_path / "source")
    pinned = "--requirement", source / PINS.name, "--no-binary", "annealed", source
    annealed = install(tmp_path / "environment", python, *pinned)
    environment = {"ANNEALED_WORKER_NICENESS": 0}

    with Server(tmp_path, "--workers", 2, command=[annealed], environment=environment) as server:
        do_the_main_job(server)
