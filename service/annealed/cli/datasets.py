"""`annealed datasets`"""

from itertools import islice
from typing import Annotated

import typer

from annealed.cli.output import note, print_json, print_list, warn
from annealed.cli.reports import print_dataset
from annealed.cli.shared import AsJson, Limit, ReadAs, TableFile, connected, group, json_object

app = group("Upload, list, show and delete tables.")

DatasetId = Annotated[str, typer.Argument(metavar="ID")]


@app.command()
def upload(
    file: TableFile,
    name: Annotated[str | None, typer.Option(help="Default: made from the file's name.")] = None,
    read_as: ReadAs = None,
    as_json: AsJson = False,
) -> None:
    """Store a table and show how it was read."""
    with connected() as client:
        dataset = client.upload(file, name=name, options=json_object(read_as, "--read-as"))
        warn(dataset.warnings)
        (print_json if as_json else print_dataset)(dataset)


@app.command("list")
def list_datasets(
    search: Annotated[str | None, typer.Option(help="Text that the name must hold.")] = None,
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """List datasets, newest first."""
    with connected() as client:
        print_list(
            islice(client.datasets.list(search=search), limit),
            as_json,
            ["id", "name", "rows", "columns", "created"],
            lambda each: [each.id, each.name, each.row_count, len(each.columns), each.created_at],
        )


@app.command()
def show(dataset_id: DatasetId, as_json: AsJson = False) -> None:
    """Show a dataset's columns."""
    with connected() as client:
        (print_json if as_json else print_dataset)(client.datasets.get(dataset_id))


@app.command()
def delete(dataset_id: DatasetId) -> None:
    """Delete a dataset. Its models keep working."""
    with connected() as client:
        client.datasets.delete(dataset_id)
        note(f"Deleted dataset {dataset_id}.")
