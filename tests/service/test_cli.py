"""The command line against a real server."""

import csv
import io
import json
import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import version

import pandas as pd
import pytest
from typer.testing import CliRunner

from annealed.cli import app
from annealed.client.datasets import Datasets
from tests.backends import free_ports
from tests.faces import HOSTILE_LABELS, SLOWLY, hostile_csv, user_environment
from tests.journey import BANANAS, QUICKLY
from tests.server import ANNEALED, TIMEOUT_S, wait_until

QUICK = ("--target", "label", "--settings", json.dumps(QUICKLY))


@pytest.fixture(scope="module")
def annealed(server):
    def run(*arguments, status=0, url=server.url):
        variables = {"ANNEALED_URL": url, "ANNEALED_API_KEY": None}
        result = CliRunner().invoke(app, list(map(str, arguments)), env=variables)
        assert result.exit_code == status, (result.output, result.exception)
        return result

    return run


@pytest.fixture(scope="module")
def model(annealed):
    return json.loads(annealed("train", BANANAS, *QUICK, "--name", "cli", "--json").stdout)


def table(text):
    return list(csv.reader(io.StringIO(text)))


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "annealed", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"httpx", "pydantic", "rich", "numpy", "fastapi", "sqlalchemy"}


def test_train_reports_the_held_out_error_beside_the_baseline(annealed):
    options = ("--target", "label", "--kind", "maxent", "--exclude", "age_days", "--name", "spotty")
    lines = annealed("train", BANANAS, *options).stdout.splitlines()
    report = dict(line.split(maxsplit=1) for line in lines)
    assert (report["Model"], report["Features"]) == ("spotty@1", "spots")
    assert "held-out rows (95% interval" in report["Error"]
    assert report["Baseline"].startswith("46.8%")


def test_predict_writes_the_same_csv_for_any_format(annealed, model, tmp_path):
    pd.read_csv(BANANAS).to_excel(tmp_path / "rows.xlsx", index=False)
    direct, batch = (
        pd.read_csv(io.StringIO(annealed("predict", "cli", file).stdout))
        for file in (BANANAS, tmp_path / "rows.xlsx")
    )
    assert list(direct) == ["label", "probability_ripe", "probability_unripe"]
    assert len(direct) == 400
    pd.testing.assert_frame_equal(direct, batch, atol=1e-6)


@pytest.mark.parametrize("route", [(), ("--keep", "spots")], ids=["request", "batch"])
def test_an_unsure_row_keeps_its_line_without_a_label(annealed, model, route):
    text = annealed("predict", "cli", BANANAS, "--min-confidence", 0.9, *route).stdout
    rows = pd.read_csv(io.StringIO(text))
    is_unsure = rows[["probability_ripe", "probability_unripe"]].max(axis=1) < 0.9
    assert is_unsure.any()
    assert rows.label.isna().equals(is_unsure)


def test_users_text_is_neither_a_formula_nor_a_terminal_command(annealed, tmp_path):
    file = tmp_path / "cli-hostile.csv"
    file.write_text(hostile_csv().replace("[bold]", "\x1b[2J[bold]"))
    report = annealed("train", file, *QUICK).stdout
    assert r"\x1b[2J[bold]" in report
    assert "\x1b" not in report
    _, first, second, *_ = table(annealed("predict", "cli-hostile", file).stdout)
    assert (first[0], second[0][:5]) == (HOSTILE_LABELS[0], "'=1+1")


def test_the_groups_list_show_and_delete(annealed, model, tmp_path):
    dataset = json.loads(annealed("datasets", "upload", BANANAS, "--json").stdout)
    assert dataset["id"] in annealed("datasets", "list").stdout
    assert "age_days" in annealed("datasets", "show", dataset["id"]).stdout
    annealed("datasets", "delete", dataset["id"])
    annealed("datasets", "show", dataset["id"], status=5)

    listed = annealed("jobs", "list", "--status", "succeeded", "--limit", 1, "--json").stdout
    assert [job["status"] for job in json.loads(listed)] == ["succeeded"]
    assert model["job_id"] in annealed("jobs", "list").stdout
    assert model["id"] in annealed("jobs", "watch", model["job_id"]).stdout
    annealed("jobs", "delete", model["job_id"])
    annealed("jobs", "show", model["job_id"], status=5)
    assert "on 400 rows" in annealed("evaluate", "cli", BANANAS).stdout

    annealed("models", "export", "cli", tmp_path / "model")
    annealed("models", "export", "cli", tmp_path / "model", status=2)
    annealed("models", "import", tmp_path / "model", "--name", "cli-copy")
    annealed("models", "alias", "cli-copy@1", "staging")
    assert "staging" in annealed("models", "list", "--name", "cli-copy").stdout
    annealed("models", "delete", "cli-copy@1", status=3)
    annealed("models", "unalias", "cli-copy", "staging")
    assert "cli-copy@1" in annealed("models", "delete", "cli-copy@latest").stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["train", BANANAS], 2, "--target"),
        (["train", "absent.csv", "--target", "label"], 2, "absent.csv"),
        (["train", BANANAS, *QUICK, "--kind", "rbf"], 2, "algorithm.kind"),
        (["train", BANANAS, "--target", "label", "--settings", "{"], 2, "not JSON"),
        (["train", BANANAS, "--target", "lable"], 3, "Did you mean 'label'"),
        (["train", BANANAS, "--target", "label", "--time-limit", "nan"], 2, "cannot be written"),
        (["predict", "nobody", BANANAS], 5, "nobody"),
    ],
)
def test_a_failure_has_its_status_and_names_its_cause(annealed, arguments, status, message):
    result = annealed(*arguments, status=status)
    assert message in result.stderr
    assert result.stdout == ""


def test_an_unknown_kind_or_export_is_wrong_usage_and_nothing_is_uploaded(annealed, monkeypatch):
    monkeypatch.setattr(Datasets, "upload", lambda *_, **__: pytest.fail("It was uploaded."))
    refused = annealed("train", BANANAS, "--target", "label", "--export", "onxx", status=2)
    assert "--export: 'onxx' is not one of onnx, c." in refused.stderr
    refused = annealed("train", BANANAS, "--target", "label", "--kind", "tree", status=2)
    assert "--kind: 'tree' is not one of auto, " in refused.stderr


def test_an_ambiguous_file_names_the_flag_that_settles_it(annealed, tmp_path):
    (tmp_path / "days.csv").write_text("day,label\n03/04/2026,a\n04/03/2026,b\n")
    upload = ("datasets", "upload", tmp_path / "days.csv")
    refused = annealed("train", tmp_path / "days.csv", "--target", "label", status=3)
    assert "--read-as" in refused.stderr
    assert "datetime" in annealed(*upload, "--read-as", '{"date_order": "dmy"}').stdout


def test_without_a_server_it_says_how_to_start_one(annealed):
    (port,) = free_ports(1)
    result = annealed("models", "list", status=6, url=f"http://127.0.0.1:{port}")
    assert "annealed serve" in result.stderr


def test_a_terminal_shows_progress_and_ctrl_c_cancels_the_job(server):
    arguments = [
        "train",
        BANANAS,
        "--target=label",
        "--name=slow",
        "--settings",
        json.dumps(SLOWLY),
    ]
    terminal, its_other_end = pty.openpty()
    with subprocess.Popen(
        [*ANNEALED, *arguments],
        env=user_environment(server, TERM="xterm"),
        stderr=its_other_end,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        os.close(its_other_end)
        wait_until(lambda: re.search(b"running|annealing", os.read(terminal, 65536)), interval=0)
        process.send_signal(signal.SIGINT)
        with suppress(OSError):
            while os.read(terminal, 65536):
                pass
        assert process.wait(TIMEOUT_S) == 130
    os.close(terminal)
    (job,) = server.client.get("/v1/jobs", params={"limit": 1}).json()["items"]
    assert (job["request"]["model_name"], job["status"]) == ("slow", "cancelled")


def test_rows_may_come_from_standard_input(server, model, annealed):
    piped = subprocess.check_output(
        [*ANNEALED, "predict", "cli", "-"], env=user_environment(server), input=BANANAS.read_bytes()
    )
    assert piped.decode() == annealed("predict", "cli", BANANAS).stdout


def test_it_tells_its_version(annealed):
    assert annealed("--version").stdout == f"annealed {version('annealed')}\n"


@pytest.mark.parametrize(
    "command", [("predict", "cli", BANANAS), ("drift", "cli"), ("models", "effects", "cli")]
)
def test_a_reader_that_stops_early_is_no_error(server, model, command):
    with subprocess.Popen(
        [*ANNEALED, *command],
        env=user_environment(server),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait(TIMEOUT_S)) == (b"", 0)


def test_a_committees_report_lists_its_members(annealed):
    members = [{"kind": "maxent"}, {"kind": "trees", "trees": 3}]
    settings = json.dumps(QUICKLY | {"algorithm": {"members": members}})
    arguments = "--target", "label", "--kind", "committee", "--settings", settings
    report = annealed("train", BANANAS, *arguments, "--name", "pooled").stdout
    assert "committee, 2 members" in report
    assert "50% maxent (2 features), 50% trees (3 trees)" in report


def test_directions_reasons_and_effects_reach_the_command_line(annealed):
    column = BANANAS.read_text().split(",")[0]
    arguments = "--target", "label", "--kind", "maxent", "--name", "ordered", "--json"
    model = json.loads(annealed("train", BANANAS, *arguments, "--increasing", column).stdout)
    assert model["settings"]["features"]["monotone"] == {column: "increasing"}
    assert "EFFECT" in annealed("models", "effects", "ordered").stdout
    online, batch = (
        list(csv.DictReader(io.StringIO(annealed("predict", "ordered", BANANAS, *more).stdout)))
        for more in (("--reasons", 1), ("--reasons", 1, "--keep", "label"))
    )
    for part in ("reason_1_column", "reason_1_value"):
        assert [row[part] for row in online] == [row[part] for row in batch]


def test_max_bytes_reaches_auto(annealed):
    arguments = "--target", "label", "--settings", '{"algorithm": {"kinds": ["maxent"]}}', "--json"
    model = json.loads(annealed("train", BANANAS, *arguments, "--max-bytes", 3000).stdout)
    assert model["settings"]["algorithm"]["max_bytes"] == 3000
