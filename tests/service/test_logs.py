"""What the log leaves out, for our records and for those of libraries."""

import json
import subprocess
import sys

import pytest

from annealed.keys.tokens import new_token
from annealed.logs import hide_secrets

FAILING_PROCESS = """
import distributed, logging, sys, structlog
from annealed.logs import configure_logging
configure_logging("info")
cell = sys.argv[1]
try:
    float(cell)
except ValueError as error:
    structlog.get_logger().exception("ours")
    for name in ("uvicorn.error", "distributed.client", "tornado.application"):
        logging.getLogger(name).error("theirs", exc_info=error)
    raise OSError(28, "No space left on device") from error
"""


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("at postgresql://me:p@ss@db:5432/x now", "at postgresql://me:***@db:5432/x now"),
        ("postgresql://db/x?password=hush&a=1", "postgresql://db/x?password=***&a=1"),
        pytest.param(f"/v1/keys/{new_token()}", "/v1/keys/***", id="a key"),
        ("http://127.0.0.1:8000/v1/models/churn@3", "http://127.0.0.1:8000/v1/models/churn@3"),
    ],
)
def test_secrets_are_hidden(text, hidden):
    assert hide_secrets(text) == hidden


def test_an_exception_is_logged_without_the_cell_that_it_quotes():
    command = [sys.executable, "-c", FAILING_PROCESS, "a private cell"]
    log = subprocess.run(command, capture_output=True, text=True).stderr
    records = [json.loads(line) for line in log.splitlines()]
    assert [record["event"] for record in records] == ["ours", *["theirs"] * 3, "process failed"]
    assert all("ValueError" in record["exception"] for record in records)
    assert records[-1]["exception"].endswith("No space left on device")
    assert "private" not in log
