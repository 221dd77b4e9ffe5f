"""What the commands have in common: the connection, exit codes and recurring options."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from annealed.cli.output import note

if TYPE_CHECKING:
    from annealed.client import Client


class ExitCode(IntEnum):
    FAILED = 1
    USAGE = 2
    REFUSED = 3
    ACCESS_DENIED = 4
    NOT_FOUND = 5
    UNREACHABLE = 6


def json_object(text: str | None, option: str) -> dict[str, Any]:
    try:
        value = {} if text is None else json.loads(text)
    except json.JSONDecodeError as error:
        raise typer.BadParameter(f"not JSON: {error}", param_hint=option) from error
    if not isinstance(value, dict):
        raise typer.BadParameter('expected a JSON object, such as {"a": 1}', param_hint=option)
    return value


AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead.")]
Limit = Annotated[int, typer.Option(min=1, help="The most to list.")]
ModelRef = Annotated[
    str, typer.Argument(metavar="MODEL", help="An id, NAME, NAME@VERSION or NAME@ALIAS.")
]
ModelName = Annotated[str, typer.Argument(metavar="NAME", help="A model's name.")]
Reason = Annotated[str | None, typer.Option(metavar="TEXT", help="Why, for the name's history.")]
TableFile = Annotated[
    Path,
    typer.Argument(
        metavar="FILE",
        exists=True,
        dir_okay=False,
        allow_dash=True,
        callback=lambda path: Path("/dev/stdin") if str(path) == "-" else path,
        help="CSV, a workbook, Parquet, JSON..., or - for standard input.",
    ),
]
ReadAs = Annotated[
    str | None,
    typer.Option(metavar="JSON", help='Overrule how the file is read: {"delimiter": ";"}.'),
]


def group(summary: str) -> typer.Typer:
    return typer.Typer(help=summary, no_args_is_help=True)


def fail(message: str, code: ExitCode) -> NoReturn:
    note(f"Error: {message}")
    raise typer.Exit(code)


def _where_to_settle(code: str) -> str:
    if not code.startswith("ambiguous_"):
        return ""
    return f" Pass it as JSON in {'--settings' if code == 'ambiguous_labels' else '--read-as'}."


@contextmanager
def connected() -> Iterator["Client"]:
    """A client whose errors end the command with a message and an exit code."""
    # httpx would load a command line of its own, with Rich and Pygments, but does without it.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    from annealed.client import Client, errors

    try:
        with Client() as client:
            yield client
            sys.stdout.flush()
    except errors.InvalidRequest as error:
        fail(f"{error}{_where_to_settle(error.code)}", ExitCode.REFUSED)
    except errors.AccessDenied as error:
        fail(f"{error} The command reads its key from ANNEALED_API_KEY.", ExitCode.ACCESS_DENIED)
    except errors.NotFound as error:
        fail(str(error), ExitCode.NOT_FOUND)
    except errors.Unreachable as error:
        fail(str(error), ExitCode.UNREACHABLE)
    except errors.BadArgument as error:
        fail(str(error), ExitCode.USAGE)
    except BrokenPipeError:
        # The reader has all that it wants, as with `| head`. Python would complain at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (errors.AnnealedError, OSError) as error:
        fail(str(error), ExitCode.FAILED)
