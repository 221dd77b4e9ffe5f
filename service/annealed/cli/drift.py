"""`annealed drift`"""

from typing import Annotated

import typer

from annealed.cli.output import percent, print_facts, print_json, print_table
from annealed.cli.shared import AsJson, ModelRef, connected

_SHOWN_COLUMNS = 20
"""With the facts above them, about a screen. `--json` gives all."""


def drift(
    model: ModelRef,
    since: Annotated[
        str | None, typer.Option(help="A date or a time, as in RFC 3339. Default: 7 days back.")
    ] = None,
    until: Annotated[str | None, typer.Option(help="Default: now.")] = None,
    as_json: AsJson = False,
) -> None:
    """Compare the rows that a model has served with those that it was trained on."""
    with connected() as client:
        found = client.models.drift(model, since=since, until=until)
        if as_json:
            return print_json(found)
        print_facts(
            {
                "rows": found.rows,
                "dropped rows": found.dropped_rows,
                "drifted": found.drifted,
                "predictions drifted": found.predictions["drifted"],
                "expected error": percent(found.expected_error),
                "in training": percent(found.training_expected_error),
            }
        )
        print()
        return print_table(
            ["column", "drifted", "distance", "missing", "unseen", "out of range"],
            [
                [each.name, each.drifted, f"{each.distance:.2f}"]
                + [percent(share) for share in (each.missing, each.unseen, each.out_of_range)]
                for each in found.columns[:_SHOWN_COLUMNS]
            ],
        )
