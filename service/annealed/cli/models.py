"""`annealed models`"""

from itertools import islice
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Literal

import typer

from annealed.cli import decisions
from annealed.cli.output import note, percent, print_json, print_list, print_table
from annealed.cli.reports import headline_cells, print_model
from annealed.cli.shared import AsJson, Limit, ModelName, ModelRef, Reason, connected, group

app = group("List, alias, roll back, export, import and delete models.")

Alias = Annotated[str, typer.Argument(metavar="ALIAS", help="Such as production.")]
NewFile = Annotated[Path, typer.Argument(metavar="FILE", dir_okay=False)]
Force = Annotated[bool, typer.Option("--force", help="Replace FILE if it exists.")]


@app.command("list")
def list_models(
    name: Annotated[str | None, typer.Option(help="Only the versions of this name.")] = None,
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """List versions, newest first, with their headlines on held-out rows."""
    with connected() as client:
        print_list(
            islice(client.models.list(name=name), limit),
            as_json,
            ["model", "aliases", "kind", "metric", "value", "baseline", "bytes", "created"],
            lambda model: [
                model.ref,
                ",".join(model.aliases) or None,
                model.kind,
                *headline_cells(model.headline if model.metrics.get("validation") else None),
                model.size.bytes,
                model.created_at,
            ],
        )


@app.command()
def show(model: ModelRef, as_json: AsJson = False) -> None:
    """Show a model and its metrics."""
    with connected() as client:
        (print_json if as_json else print_model)(client.models.get(model))


@app.command()
def effects(model: ModelRef, as_json: AsJson = False) -> None:
    """Show each column's effect on the log odds, across its range."""
    with connected() as client:
        curves = list(client.models.effects(model))
        if as_json:
            return print_json(curves)
        return print_table(
            ["column", "value", "rows", "effect", "on"],
            (
                [
                    curve["column"],
                    str(point.get("value", "(missing)")).removesuffix(".0"),
                    percent(point["share"]),
                    f"{point['effect']:+.2f}",
                    curve["label"],
                ]
                for curve in curves
                for point in filter(None, [*curve["points"], curve["missing"]])
            ),
        )


@app.command()
def alias(model: ModelRef, alias: Alias, reason: Reason = None, as_json: AsJson = False) -> None:
    """Point an alias at this version."""
    with connected() as client:
        version = client.models.set_alias(model, alias, reason=reason)
        (print_json if as_json else print_model)(version)


@app.command()
def unalias(name: ModelName, alias: Alias, reason: Reason = None) -> None:
    """Remove an alias."""
    with connected() as client:
        client.models.remove_alias(name, alias, reason=reason)
        note(f"Removed {name}@{alias}.")


@app.command()
def rollback(
    name: ModelName, alias: Alias = "production", reason: Reason = None, as_json: AsJson = False
) -> None:
    """Point an alias back at the version that it last left."""
    with connected() as client:
        version = client.models.rollback(name, alias, reason=reason)
        (print_json if as_json else print_model)(version)


@app.command()
def history(name: ModelName, limit: Limit = 50, as_json: AsJson = False) -> None:
    """List the changes to a name's versions and aliases, newest first."""
    shown = ["at", "action", "alias", "version", "previous_version", "key", "reason"]
    with connected() as client:
        changes = islice(client.models.history(name), limit)
        print_list(changes, as_json, shown, attrgetter(*shown))


app.command()(decisions.decide)
app.command()(decisions.thresholds)
app.command()(decisions.held_out)


@app.command()
def export(
    model: ModelRef,
    path: NewFile,
    format: Annotated[
        str | None,
        typer.Option(help="Such as onnx or c. Default: by FILE's suffix, or else native."),
    ] = None,
    precision: Annotated[
        Literal["double", "single"] | None,
        typer.Option(help="For C: single gives a header with no double. Default: double."),
    ] = None,
    profile: Annotated[
        bool, typer.Option("--profile", help="Add the training profile, even past max_bytes.")
    ] = False,
    force: Force = False,
) -> None:
    """Save a model as a native file, or as an export such as FILE.onnx or FILE.h."""
    from annealed.client.errors import InvalidRequest

    _refuse_to_replace(path, force)
    with connected() as client:
        try:
            path = client.export(model, path, format, precision=precision, profile=profile)
        except InvalidRequest as error:
            # Only the server knows the formats, but a wrong one is still wrong usage.
            if error.detail.startswith("format:"):
                raise typer.BadParameter(error.detail) from None
            raise
    note(f"Wrote {path}.")


@app.command()
def report(model: ModelRef, path: NewFile, force: Force = False) -> None:
    """Save a model's report, as one HTML page."""
    _refuse_to_replace(path, force)
    with connected() as client:
        note(f"Wrote {client.models.report(model, path)}.")


def _refuse_to_replace(path: Path, force: bool) -> None:
    if path.exists() and not force:
        raise typer.BadParameter(f"{path} exists; --force replaces it.", param_hint="FILE")


@app.command("import")
def import_model(
    path: Annotated[Path, typer.Argument(metavar="FILE", exists=True, dir_okay=False)],
    name: Annotated[str | None, typer.Option(help="The name to register it under.")] = None,
    reason: Reason = None,
    as_json: AsJson = False,
) -> None:
    """Register a native file."""
    with connected() as client:
        version = client.models.upload(path, name=name, reason=reason)
        (print_json if as_json else print_model)(version)


@app.command()
def delete(model: ModelRef, reason: Reason = None) -> None:
    """Delete one version."""
    with connected() as client:
        version = client.models.get(model)
        client.models.delete(version, reason=reason)
        note(f"Deleted {version.ref}.")
