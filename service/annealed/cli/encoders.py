"""`annealed encoders`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from annealed.cli.output import note, print_facts, print_json, print_list, warn
from annealed.cli.shared import AsJson, connected, group

if TYPE_CHECKING:
    from annealed.client import Encoder

app = group("Add, list and delete the sentence encoders that read text by its meaning.")

Name = Annotated[str, typer.Argument(metavar="NAME")]
Source = Annotated[
    str, typer.Argument(metavar="SOURCE", help="A Hugging Face repository, or a folder.")
]
Graph = Annotated[
    str | None,
    typer.Option(metavar="PATH", help="Which of its ONNX files. Default: the quantised one."),
]
Revision = Annotated[str | None, typer.Option(help="A branch, tag or commit of the repository.")]


@app.command()
def add(
    name: Name,
    source: Source,
    file: Graph = None,
    revision: Revision = None,
    pooling: Annotated[
        str | None, typer.Option(help="mean, cls, max, weightedmean or lasttoken.")
    ] = None,
    prefix: Annotated[str | None, typer.Option(help="What to put before every text.")] = None,
    max_tokens: Annotated[int | None, typer.Option(help="How much of a text is embedded.")] = None,
    as_json: AsJson = False,
) -> None:
    """Fetch an encoder and upload it. Its own settings hold unless they are given."""
    with connected() as client:
        added = client.encoders.add(
            name,
            source,
            file=file,
            revision=revision,
            pooling=pooling,
            prefix=prefix,
            max_tokens=max_tokens,
        )
        warn(added.warnings)
        (print_json if as_json else _print_encoder)(added)


@app.command()
def fetch(
    source: Source,
    path: Annotated[Path, typer.Argument(metavar="ZIP")],
    file: Graph = None,
    revision: Revision = None,
) -> None:
    """Save an encoder as a zip, which `add` and the estimators take. This needs no server."""
    from annealed.client import fetch_encoder

    with connected():
        note(f"Saved {fetch_encoder(source, path, file=file, revision=revision)}.")


@app.command("list")
def list_encoders(as_json: AsJson = False) -> None:
    """List encoders, newest first."""
    with connected() as client:
        print_list(
            client.encoders.list(),
            as_json,
            ["name", "dimensions", "max tokens", "bytes", "created"],
            lambda each: [each.name, each.dimensions, each.max_tokens, each.bytes, each.created_at],
        )


@app.command()
def show(name: Name, as_json: AsJson = False) -> None:
    """Show an encoder's settings."""
    with connected() as client:
        (print_json if as_json else _print_encoder)(client.encoders.get(name))


@app.command()
def delete(name: Name) -> None:
    """Delete an encoder that no model uses."""
    with connected() as client:
        client.encoders.delete(name)
        note(f"Deleted the encoder {name}.")


def _print_encoder(encoder: "Encoder") -> None:
    facts = {
        "encoder": encoder.name,
        "source": encoder.source,
        "dimensions": encoder.dimensions,
        "pooling": encoder.pooling or "by the network",
        "prefix": repr(encoder.prefix) if encoder.prefix else "none",
        "max tokens": encoder.max_tokens,
        "bytes": encoder.bytes,
    }
    print_facts(facts)
