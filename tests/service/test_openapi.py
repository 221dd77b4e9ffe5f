"""Schemathesis, from the service's own OpenAPI document: no 5xx and no undocumented answer."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.journey import train_bananas

CHECKS = (
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
)
# Real ids take most requests past the 404. Deleting them would undo that, so DELETE gets none.
# Nor may it revoke the key that it calls with.
CONFIG = """
[parameters]
key_id = "absent"

[[operations]]
include-method = ["GET", "POST", "PUT"]

[operations.parameters]
"path.ref" = "{id}"
"path.job_id" = "{job_id}"
"path.dataset_id" = "{dataset_id}"
"body.dataset_id" = "{dataset_id}"
"body.target" = "label"
"query.wait" = 0

[[operations]]
include-path-regex = "^/v2/models"

[operations.parameters]
"path.name" = "{name}"
"path.version" = "{version}"
"""


@pytest.mark.parametrize(
    ("phases", "examples"),
    [pytest.param("fuzzing", 4, marks=pytest.mark.both_backends), ("coverage,fuzzing", 25)],
)
@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_generated_requests_get_documented_answers(start_server, phases, examples):
    server = start_server("--workers", 1, environment={"ANNEALED_API_KEY": "for schemathesis"})
    (server.folder / "schemathesis.toml").write_text(CONFIG.format(**train_bananas(server)))
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{server.url}/openapi.json",
        f"--header=Authorization: Bearer {server.api_key}",
        f"--checks={','.join(CHECKS)}",
        f"--phases={phases}",
        f"--max-examples={examples}",
        "--seed=1",
        "--generation-database=none",
        "--suppress-health-check=all",
        "--request-timeout=120",
        "--no-shrink",
    ]
    result = subprocess.run(command, cwd=server.folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert '"level": "error"' not in server.log
    assert server.client.get("/v1/keys").status_code == 200
