"""`annealed models decide`, `thresholds` and `held-out`, and the options that name a decision."""

from itertools import islice
from typing import Annotated, Any

import typer

from annealed.cli.output import percent, print_json, print_list, warn
from annealed.cli.reports import print_model
from annealed.cli.shared import AsJson, Limit, ModelRef, Reason, connected, json_object

Threshold = Annotated[
    float | None, typer.Option(min=0, max=1, help="Positive from this probability up.")
]
Goal = Annotated[
    str | None,
    typer.Option(metavar="NAME=SHARE", help="Find the threshold for precision, recall or rate."),
]
Costs = Annotated[
    str | None, typer.Option(metavar="JSON", help='Decide by least cost: {"yes": {"no": 5}}.')
]
MinConfidence = Annotated[
    float | None, typer.Option(min=0, max=1, help="Leave a less certain row's label empty.")
]
AbstainWithin = Annotated[
    float | None, typer.Option(min=0, max=1, help="Leave the label empty this near the threshold.")
]
MinFamiliarity = Annotated[
    float | None,
    typer.Option(min=0, max=1, help="No label if less familiar than this share of known rows."),
]
_DEFAULT_THRESHOLDS = [step / 20 for step in range(1, 20)]


def decision_of(
    goal: str | None = None, costs: str | None = None, **shares: float | None
) -> dict[str, Any]:
    """The `decision` of a request, from the options that were given."""
    decision: dict[str, Any] = {name: each for name, each in shares.items() if each is not None}
    if costs is not None:
        decision["costs"] = json_object(costs, "--costs")
    if goal is not None:
        name, _, share = goal.partition("=")
        try:
            decision["goal"] = {name: float(share)}
        except ValueError:
            raise typer.BadParameter(
                "expected the like of recall=0.9", param_hint="--goal"
            ) from None
    return decision


def decide(
    model: ModelRef,
    threshold: Threshold = None,
    goal: Goal = None,
    costs: Costs = None,
    min_confidence: MinConfidence = None,
    abstain_within: AbstainWithin = None,
    min_familiarity: MinFamiliarity = None,
    reason: Reason = None,
    as_json: AsJson = False,
) -> None:
    """Make a version of the same fit with this decision or, given none, with no stored one."""
    decision = decision_of(
        goal,
        costs,
        threshold=threshold,
        min_confidence=min_confidence,
        abstain_within=abstain_within,
        min_familiarity=min_familiarity,
    )
    with connected() as client:
        version = client.models.decide(model, decision, reason=reason)
        warn(version.warnings)
        (print_json if as_json else print_model)(version)


def thresholds(
    model: ModelRef,
    at: Annotated[
        list[float] | None, typer.Option(min=0, max=1, help="Repeatable. Default: every 0.05.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show what each threshold would give on the held-out rows."""
    shares, counts = ("precision", "recall", "rate"), ("false_positives", "false_negatives")
    with connected() as client:
        print_list(
            client.models.thresholds(model, at or _DEFAULT_THRESHOLDS),
            as_json,
            ["threshold", *shares, *counts],
            lambda each: [
                f"{each['threshold']:g}",
                *(percent(each[name]) for name in shares),
                *(round(each[name]) for name in counts),
            ],
        )


def held_out(model: ModelRef, limit: Limit = 50, as_json: AsJson = False) -> None:
    """List the held-out rows whose labels are least likely."""
    with connected() as client:
        print_list(
            islice(client.models.held_out(model), limit),
            as_json,
            ["row", "label", "predicted", "probability"],
            lambda row: [row["row"], row["label"], row["predicted"], f"{row['probability']:.3g}"],
        )
