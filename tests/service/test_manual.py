"""The examples, and the commands and code that the manual prints, run as written.

Blocks marked `sh` and `python` are run. Those marked `console` start a server or need the
reader's own files, and are not.
"""

import re
import shutil
import sys

import pandas as pd
import pytest

from tests.faces import output_of, program, run_as_user
from tests.journey import BANANAS, QUICKLY, REPOSITORY

EXAMPLES = REPOSITORY / "examples"


@pytest.fixture
def run_page(server, tmp_path):
    """A function that runs a page's blocks of one language in order, and returns their output."""
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    runners = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}

    def run(page, language):
        text = (REPOSITORY / page).read_text()
        blocks = re.findall(rf"^```{language}\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)
        code = re.sub(r"(localhost|127\.0\.0\.1):8000", f"127.0.0.1:{server.port}", "".join(blocks))
        return output_of(run_as_user(server, *runners[language], code, cwd=tmp_path))

    return run


def test_the_readme(run_page):
    assert '"labels":["ripe"]' in run_page("README.md", "sh")
    run_page("README.md", "python")


@pytest.mark.slow
def test_the_tutorial(run_page, tmp_path):
    printed = run_page("docs/tutorial.md", "sh")
    assert re.search(r"^AUC +0\.8\d+ on [\d,]+ held-out rows", printed, re.MULTILINE)
    assert re.search(r"^region +islands", printed, re.MULTILINE)
    assert re.search(r"churn@2 +production", printed)
    assert '"labels":["yes"]' in printed
    scored = pd.read_csv(tmp_path / "scored.csv")
    assert {"customer_id", "probability_yes", "reason_3_column"} < set(scored)
    assert "for a rate of 20.0%" in (tmp_path / "report.html").read_text()

    count, *calls = run_page("docs/tutorial.md", "python").splitlines()
    assert count == f"{sum(scored.label == 'yes')} customers to call"
    assert 140 < int(count.split()[0]) < 260
    assert [bool(re.fullmatch(r"C\d+ \d+% (\w+ = \S+ ?){3}", each)) for each in calls] == [True] * 3


@pytest.mark.slow
def test_the_page_on_the_client(run_page, tmp_path):
    assert "'many'" in run_page("docs/client.md", "python")
    assert (tmp_path / "scored.csv").read_text().count("\n") == 101
    assert "fruit@2" in run_page("docs/client.md", "sh")
    assert (tmp_path / "predictions.csv").read_text().count("\n") == 401


def test_the_node_caller_prints_labels_or_the_servers_reason(server):
    server.train(server.upload(BANANAS.read_text())["id"], model_name="from-node", **QUICKLY)
    result = run_as_user(server, program("node"), EXAMPLES / "predict.mjs", "from-node")
    assert '{"spots":1,"age_days":2}: unripe' in output_of(result)
    result = run_as_user(server, program("node"), EXAMPLES / "predict.mjs", "nobody")
    assert (result.returncode, "nobody" in result.stderr) == (1, True)
