"""What the tests of the console, the client, the command line and the manual share."""

import csv
import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.server import TIMEOUT_S

HOSTILE_COLUMNS = ("<img src=x onerror=alert(1)>", 'it\'s $(touch ran) `touch ran` "%{x}"')
HOSTILE_LABELS = ('<a href="/clicked">a</a>', "=1+1 &amp; [bold]</script>")
SLOWLY = {
    "algorithm": {"kind": "mlp", "units": 500, "schedule": {"factor": 1.01}},
    "validation": {"folds": 20},
}
"""Settings for a job that a test has time to watch and cancel."""


def hostile_csv(rows=120):
    """Two clusters, under names and labels that a page, a shell or a spreadsheet might run."""
    points = np.random.default_rng(0).normal(size=(rows, 2)).round(3)
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow([*HOSTILE_COLUMNS, "label"])
    writer.writerows([*(xy + 8 * (i % 2)), HOSTILE_LABELS[i % 2]] for i, xy in enumerate(points))
    return text.getvalue()


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def user_environment(server, **variables):
    """A shell's variables, with this environment activated and the server chosen."""
    inherited = {name: text for name, text in os.environ.items() if "ANNEALED_" not in name}
    return inherited | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "ANNEALED_URL": server.url,
        **variables,
    }


def run_as_user(server, *command, cwd=None, **variables):
    return subprocess.run(
        list(map(str, command)),
        env=user_environment(server, **variables),
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=TIMEOUT_S,
    )


def output_of(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
