"""Every example of the manual runs as written, and prints what its page shows.

As for a reader, each page starts from the files and the model that the tutorial leaves.
"""

import re
import shutil

import pandas as pd
import pytest

from tests.encoders import tickets, write_encoder
from tests.faces import output_of, program, run_as_user
from tests.journey import BANANAS, QUICKLY, REPOSITORY
from tests.manual.pages import BENCHMARKS, PAGES, blocks
from tests.manual.reader import RUN, Reader, is_excerpt, reads_as
from tests.server import TIMEOUT_S, Server

EXAMPLES = REPOSITORY / "examples"
README, TUTORIAL, DEPLOYMENT = "README.md", "docs/tutorial.md", "docs/deployment.md"
OTHER_PAGES = [
    page
    for page in PAGES
    if page not in (README, TUTORIAL, DEPLOYMENT, BENCHMARKS)
    and any(block.language in RUN for block in blocks(page))
]


@pytest.fixture(scope="module")
def tutorial(make_server, tmp_path_factory):
    """A reader who has finished the tutorial."""
    folder = tmp_path_factory.mktemp("tutorial")
    shutil.copytree(EXAMPLES, folder / "examples", ignore=shutil.ignore_patterns("node_modules"))
    with make_server() as server:
        reader = Reader(server, folder)
        reader.follow(TUTORIAL)
        yield reader


def write_own_files(folder):
    """The files that pages leave to the reader. A folder stands in for the hub's encoder."""
    pd.DataFrame(tickets()).rename(columns={"label": "queue"}).to_csv(
        folder / "tickets.csv", index=False
    )
    write_encoder(folder / "Xenova/all-MiniLM-L6-v2")
    pd.read_csv(BANANAS).to_excel(folder / "orders.xlsx", sheet_name="March", index=False)


def test_the_readme_needs_no_clone(server, tmp_path):
    assert '"labels":["ripe"]' in Reader(server, tmp_path).follow(README)


@pytest.mark.slow
def test_the_tutorial(tutorial):
    printed = "".join(tutorial.printed)
    assert re.search(r"^AUC +0\.8\d+ on [\d,]+ held-out rows", printed, re.MULTILINE)
    assert re.search(r"^region +islands", printed, re.MULTILINE)
    assert re.search(r"churn@2 +production", printed)
    assert "for a rate of 20.0%" in (tutorial.folder / "report.html").read_text()
    scored = pd.read_csv(tutorial.folder / "scored.csv")
    assert {"customer_id", "probability_yes", "reason_3_column"} < set(scored)
    to_call = sum(scored.label == "yes")
    assert f"{to_call} customers to call" in printed
    assert 140 < to_call < 260


@pytest.mark.slow
@pytest.mark.parametrize("page", OTHER_PAGES)
def test_a_page(page, tutorial, tmp_path):
    shutil.copytree(tutorial.folder, tmp_path, dirs_exist_ok=True)
    write_own_files(tmp_path)
    server = tutorial.server
    earlier = job_ids(server)
    Reader(server, tmp_path).follow(page)
    # A call that starts a job succeeds even if the job then fails.
    for job_id in job_ids(server) - earlier:
        job = server.job(job_id, wait=TIMEOUT_S)
        assert job["status"] == "succeeded", job


def job_ids(server):
    return {job["id"] for job in server.client.get("/v1/jobs?limit=1000").json()["items"]}


@pytest.mark.slow
def test_the_page_on_deployment(tmp_path):
    """It makes keys, which would lock the other pages out, and backs up a local data folder."""
    environment = {
        "ANNEALED_API_KEY": "k" * 48,
        "ANNEALED_WORKERS": 1,
        "ANNEALED_WORKER_NICENESS": 0,
    }
    with Server(tmp_path / "server", environment=environment) as server:
        Reader(server, tmp_path).follow(DEPLOYMENT)
        assert len(server.client.get("/v1/keys").json()["items"]) > 1
    assert (tmp_path / "restored/annealed.db").exists()


def test_shown_output_may_differ_only_in_its_numbers_and_by_what_it_leaves_out():
    answer = {"id": "6f", "rows": 3, "met": True, "items": [{"a": "x"}, {"a": None, "b": 0.5}]}
    assert is_excerpt({"id": "…", "rows": 4.5, "met": True, "items": [{"a": None}]}, answer)
    wrong = {"row": 3}, {"rows": "3"}, {"met": False}, {"met": 1}, {"items": [{"a": "y"}]}
    assert not any(is_excerpt(shown, answer) for shown in (*wrong, {"items": []}))
    assert reads_as("AUC  0.83 on 4,000 …", "AUC 0.8 on 12 rows")
    assert not reads_as("AUC 0.83", "Error 0.83")


def test_the_node_caller_prints_labels_or_the_servers_reason(server):
    server.train(server.upload(BANANAS.read_text())["id"], model_name="from-node", **QUICKLY)
    result = run_as_user(server, program("node"), EXAMPLES / "predict.mjs", "from-node")
    assert '{"spots":1,"age_days":2}: unripe' in output_of(result)
    result = run_as_user(server, program("node"), EXAMPLES / "predict.mjs", "nobody")
    assert (result.returncode, "nobody" in result.stderr) == (1, True)
