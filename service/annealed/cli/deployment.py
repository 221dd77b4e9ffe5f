"""The commands that set a deployment up and keep it safe."""

from pathlib import Path
from typing import Annotated

import typer

from annealed.cli.processes import DataDir, configured


def secrets(
    file: Annotated[Path, typer.Argument(help="Where to write the variables.")] = Path(".env"),
    tls_dir: Annotated[
        Path | None,
        typer.Option(help="Also write the cluster's certificates here, for ANNEALED_TLS_DIR."),
    ] = None,
) -> None:
    """Generate the first key, the passwords and the certificates that docker-compose.yml needs."""
    with configured():
        from annealed.processes.credentials import write_credentials

        write_credentials(file, tls_dir)
        typer.echo(f"Wrote {file}. Its ANNEALED_API_KEY is the first admin key.")


def backup(
    folder: Annotated[Path, typer.Argument(help="A new folder for the backup.")],
    data_dir: DataDir = None,
) -> None:
    """Copy the database and the stored files into a folder. The service may be running."""
    with configured(data_dir=data_dir) as settings:
        from annealed.store.backup import back_up

        copied = back_up(settings, folder)
        typer.echo(f"Backed up {copied} to {folder}.")
        _report_missing(copied.missing)


def restore(
    folder: Annotated[Path, typer.Argument(help="A folder made by `annealed backup`.")],
    data_dir: DataDir = None,
) -> None:
    """Fill an empty database and storage from a backup. Start the service afterwards."""
    with configured(data_dir=data_dir) as settings:
        from annealed.store.backup import restore

        copied = restore(settings, folder)
        typer.echo(f"Restored {copied} from {folder}.")
        _report_missing(copied.missing)


def _report_missing(lines: list[str]) -> None:
    if lines:
        typer.echo("\n".join(["Error: these files could not be copied:", *lines]), err=True)
        raise typer.Exit(1)
