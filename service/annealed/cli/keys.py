"""`annealed keys`"""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal

import typer

from annealed.cli.output import note, print_json, print_list
from annealed.cli.shared import AsJson, connected, group

app = group("Create, list and revoke API keys.")


@app.command()
def create(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Who or what will use it.")],
    role: Annotated[
        Literal["predict", "train", "admin"], typer.Option(help="What it may do.")
    ] = "predict",
    models: Annotated[
        list[str] | None,
        typer.Option("--model", help="Hold a predict key to this model name. Repeatable."),
    ] = None,
    days: Annotated[
        int | None, typer.Option(min=1, max=36_500, help="Let it expire after so many days.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Make a key and print it, this once."""
    expires_at = None if days is None else datetime.now(UTC) + timedelta(days=days)
    with connected() as client:
        created = client.keys.create(name, role, models=models or None, expires_at=expires_at)
        if as_json:
            print_json(created)
        else:
            note(f"Key {created.id} has the role {role}. Keep it now: it cannot be shown again.")
            print(created.key)


@app.command("list")
def list_keys(as_json: AsJson = False) -> None:
    """List keys, without their secrets."""
    with connected() as client:
        print_list(
            client.keys.list(),
            as_json,
            ["id", "name", "role", "prefix", "created", "revoked", "expires", "models"],
            lambda key: [
                *(key.id, key.name, key.role, key.prefix),
                *(key.created_at, key.revoked_at, key.expires_at),
                key.models and ",".join(key.models),
            ],
        )


@app.command()
def revoke(key_id: Annotated[str, typer.Argument(metavar="ID")]) -> None:
    """Stop a key from working."""
    with connected() as client:
        client.keys.revoke(key_id)
        note(f"Revoked key {key_id}.")
