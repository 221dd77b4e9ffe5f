"""`annealed log`"""

from typing import Annotated, Literal

import typer

from annealed.cli.output import note, percent, print_facts, print_json, print_table, warn
from annealed.cli.reports import print_dataset
from annealed.cli.shared import AsJson, ModelName, TableFile, connected, group

app = group("Keep the rows that a model answers, send their true labels, and use both.")

_SCORES = ("auc", "log_loss")
Since = Annotated[
    str | None, typer.Option(metavar="TIME", help="Rows served from then on, such as 2026-03-31.")
]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Rows served before then.")]


@app.command()
def start(
    name: ModelName,
    retention_days: Annotated[
        float, typer.Option(metavar="DAYS", help="How long rows and feedback are kept.")
    ],
) -> None:
    """Start a name's log, or change its retention."""
    with connected() as client:
        log = client.logs.start(name, retention_days)
        note(f"The rows of {name} are kept for {log.retention_days:g} days.")


@app.command()
def show(name: ModelName, as_json: AsJson = False) -> None:
    """Show how much a log holds, and how many rows it has dropped."""
    with connected() as client:
        log = client.logs.get(name)
        if as_json:
            print_json(log)
        else:
            print_facts({field.replace("_", " "): value for field, value in log})


@app.command()
def delete(name: ModelName) -> None:
    """Stop a log, and erase its rows and feedback."""
    with connected() as client:
        client.logs.delete(name)
        note(f"Erased the log of {name}.")


@app.command()
def feedback(name: ModelName, file: TableFile) -> None:
    """Send true labels: a CSV file with the columns id and label."""
    with connected() as client:
        receipt = client.logs.feedback(name, file)
        warn(receipt.warnings)
        note(f"Stored {receipt.received:,} labels.")


@app.command()
def performance(
    name: ModelName,
    since: Since = None,
    until: Until = None,
    interval: Annotated[
        Literal["day", "week", "month"], typer.Option(help="The length of a period, in UTC.")
    ] = "week",
    as_json: AsJson = False,
) -> None:
    """Measure each version on the logged rows that have feedback."""
    with connected() as client:
        versions = client.logs.performance(name, since=since, until=until, interval=interval)
        warn(versions[0].warnings if versions else [])
        if as_json:
            print_json(versions)
            return
        lines = []
        for each in versions:
            periods = {f"{period.start:%Y-%m-%d}": period.metrics for period in each.periods}
            for period, metrics in {"all": each.metrics, **periods}.items():
                scores = (metrics[score] and round(metrics[score], 4) for score in _SCORES)
                error = percent(metrics["error"])
                lines.append([f"{name}@{each.version}", period, metrics["rows"], error, *scores])
        print_table(["model", interval, "rows", "error", *_SCORES], lines)


@app.command()
def dataset(
    name: ModelName,
    labelled: Annotated[bool, typer.Option("--labelled", help="Only rows with feedback.")] = False,
    answers: Annotated[
        bool, typer.Option("--answers", help="Add each row's id, time and answer.")
    ] = False,
    since: Since = None,
    until: Until = None,
    as_json: AsJson = False,
) -> None:
    """Make a dataset of the logged rows."""
    with connected() as client:
        made = client.datasets.from_log(
            name, labelled=labelled, answers=answers, since=since, until=until
        )
        warn(made.warnings)
        (print_json if as_json else print_dataset)(made)
