"""The `annealed` command.

Modules here import only Typer at the top, and the rest inside their commands, so that `--help`
answers at once.
"""

import atexit
import gc
from typing import Annotated

import typer

from annealed.cli import (
    datasets,
    deployment,
    drift,
    encoders,
    jobs,
    keys,
    logs,
    models,
    prediction,
    processes,
    training,
)

_OBJECTS_PER_COLLECTION = 500_000
"""A command's objects are mostly modules, and walking them for garbage, while they are imported
and again at exit, would take a sixth of its time."""

app = typer.Typer(
    help="Turn a labelled table into a prediction endpoint.",
    epilog="Commands call the server at ANNEALED_URL (default http://127.0.0.1:8000), with the key "
    "in ANNEALED_API_KEY. Exit status: 1 failed, 2 wrong usage, 3 refused, 4 access denied, "
    "5 not found, 6 no server, 130 interrupted.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    *(processes.serve, training.train, prediction.predict, training.evaluate, drift.drift),
    *(processes.scheduler, processes.worker, processes.migrate),
    *(deployment.secrets, deployment.backup, deployment.restore),
):
    app.command()(command)
app.add_typer(datasets.app, name="datasets")
app.add_typer(encoders.app, name="encoders")
app.add_typer(jobs.app, name="jobs")
app.add_typer(models.app, name="models")
app.add_typer(logs.app, name="log")
app.add_typer(keys.app, name="keys")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"annealed {version('annealed')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)
    app(prog_name="annealed")
