"""The commands that run the service and its parts."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

if TYPE_CHECKING:
    from annealed.settings import Settings

DataDir = Annotated[
    Path | None,
    typer.Option(help="Where data is kept.  [default: the platform's user data folder]"),
]
Workers = Annotated[
    int | None,
    typer.Option(min=1, help="Training workers on this machine.  [default: by cores and memory]"),
]


def serve(
    host: Annotated[
        str | None,
        typer.Option(help="Any but loopback needs ANNEALED_API_KEY.  [default: 127.0.0.1]"),
    ] = None,
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="[default: 8000]")] = None,
    data_dir: DataDir = None,
    workers: Workers = None,
    http_processes: Annotated[
        int | None, typer.Option(min=1, help="Processes that answer requests.  [default: 1]")
    ] = None,
) -> None:
    """Run the service: the API and, unless ANNEALED_SCHEDULER is set, its own workers."""
    with configured(
        host=host, port=port, data_dir=data_dir, workers=workers, http_processes=http_processes
    ) as settings:
        from annealed.processes import launch

        if workers is not None and settings.scheduler is not None:
            _refuse("--workers does not apply with ANNEALED_SCHEDULER. Run `annealed worker`.")
        raise typer.Exit(0 if launch.serve(settings) else 1)


def scheduler(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8786,
) -> None:
    """Run a scheduler for the APIs and workers that hold the certificates in ANNEALED_TLS_DIR."""
    with configured() as settings:
        from annealed.processes import launch

        raise typer.Exit(0 if launch.run_scheduler(settings, host, port) else 1)


def worker(data_dir: DataDir = None, workers: Workers = None) -> None:
    """Run training workers for the scheduler at ANNEALED_SCHEDULER."""
    with configured(data_dir=data_dir, workers=workers) as settings:
        from annealed.processes import launch

        raise typer.Exit(0 if launch.run_workers(settings) else 1)


def migrate(data_dir: DataDir = None) -> None:
    """Create or upgrade the database's tables. `serve` does so too."""
    with configured(data_dir=data_dir) as settings:
        from annealed.store.backend import Backend
        from annealed.store.migration import prepare

        prepare(Backend(settings))
        typer.echo("The database is up to date.")


@contextmanager
def configured(**options: Any) -> Iterator["Settings"]:
    """Settings from the options that were given and the environment. A refusal ends the command."""
    from pydantic import ValidationError

    from annealed.errors import ServiceError
    from annealed.logs import configure_logging, hide_secrets
    from annealed.settings import Settings

    os.umask(0o077)
    try:
        settings = Settings(**{name: value for name, value in options.items() if value is not None})
    except ValidationError as error:
        faults = [(str(fault["loc"][0]).upper(), fault["msg"]) for fault in error.errors()]
        _refuse("; ".join(f"ANNEALED_{name}: {message}" for name, message in faults))
    configure_logging(settings.log_level)
    try:
        yield settings
    except (ServiceError, OSError) as error:
        _refuse(hide_secrets(str(error)))


def _refuse(reason: str) -> NoReturn:
    typer.echo(f"Error: {reason}", err=True)
    raise typer.Exit(1)
