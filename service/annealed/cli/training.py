"""`annealed train` and `annealed evaluate`"""

from typing import Annotated, Any

import typer

from annealed.cli.decisions import Goal, MinFamiliarity, Threshold, decision_of
from annealed.cli.output import note, print_facts, print_json, warn
from annealed.cli.reports import metric_facts, print_model, print_segments
from annealed.cli.shared import AsJson, ModelRef, ReadAs, Reason, TableFile, connected, json_object

SegmentBy = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN", help="Give the metrics for each of its values. Repeatable."),
]


def train(
    file: TableFile,
    target: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column to predict.")
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="The model's name. Default: made from the file's.")
    ] = None,
    kind: Annotated[
        str | None,
        typer.Option(help="One kind of model, such as trees. Default: auto, which tries all."),
    ] = None,
    max_bytes: Annotated[
        int | None, typer.Option(metavar="BYTES", help="The most that auto's model may take.")
    ] = None,
    export: Annotated[
        str | None,
        typer.Option(
            metavar="FORMAT",
            help="Train for an export, such as onnx or c. "
            "With c, --max-bytes bounds the header's constants.",
        ),
    ] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Leave a column out. Repeatable.")
    ] = None,
    increasing: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="More of it never lowers the probability. Repeatable."),
    ] = None,
    decreasing: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="More of it never raises the probability. Repeatable."),
    ] = None,
    encoder: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN=NAME", help="A text column's encoder; no NAME means none."),
    ] = None,
    positive_class: Annotated[
        str | None, typer.Option(metavar="CLASS", help="Of two classes. Default: the rarer.")
    ] = None,
    optimize: Annotated[
        str | None,
        typer.Option(metavar="METRIC", help="What to choose the model by, such as auc."),
    ] = None,
    segment_by: SegmentBy = None,
    threshold: Threshold = None,
    goal: Goal = None,
    min_familiarity: MinFamiliarity = None,
    like: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Reuse that model's target and settings.")
    ] = None,
    time_limit: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Stop with the best model so far.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Default: 0.")] = None,
    reason: Reason = None,
    settings: Annotated[
        str | None, typer.Option(metavar="JSON", help="Any other fields of POST /v1/jobs.")
    ] = None,
    read_as: ReadAs = None,
    as_json: AsJson = False,
) -> None:
    """Upload a table, train a model on it and report. Ctrl-C cancels the job."""
    request = json_object(settings, "--settings")
    monotone = dict.fromkeys(increasing or (), "increasing")
    if both := monotone.keys() & set(decreasing or ()):
        raise typer.BadParameter(f"{min(both)} is also --increasing.", param_hint="--decreasing")
    monotone |= dict.fromkeys(decreasing or (), "decreasing")
    flags = {
        "target": target,
        "model_name": name,
        "algorithm.kind": kind,
        "algorithm.max_bytes": max_bytes,
        "algorithm.export": export,
        "features.exclude": exclude,
        "features.monotone": monotone or None,
        "features.encoders": _by_column(encoder) if encoder else None,
        "positive_class": positive_class,
        "optimize": optimize,
        "segment_by": segment_by,
        "decision.threshold": threshold,
        "decision.goal": decision_of(goal).get("goal"),
        "decision.min_familiarity": min_familiarity,
        "like": like,
        "time_limit_s": time_limit,
        "seed": seed,
        "reason": reason,
    }
    for field, value in flags.items():
        if value is not None:
            _put(request, field, value)
    if max_bytes is not None or export is not None:
        request["algorithm"].setdefault("kind", "auto")
    if not request.keys() & {"target", "like"}:
        raise typer.BadParameter("name the column to predict.", param_hint="--target")
    if clashes := request.keys() & {"dataset_id", "data", "progress", "read_as"}:
        raise typer.BadParameter(f"{min(clashes)} does not apply here.", param_hint="--settings")
    with connected() as client:
        if kind is not None or export is not None:
            _check_offered(client.models.capabilities(), kind, export)
        model = client.train(file, read_as=json_object(read_as, "--read-as"), **request)
        warn([*model.dataset.warnings, *model.job.warnings])
        if as_json:
            print_json(model)
        else:
            print_model(model)
            note(f"Predict with `annealed predict {model.ref} FILE`.")
            note(f"See more at {client.url}/#/models/{model.ref}")


def _check_offered(capabilities: dict[str, Any], kind: str | None, export: str | None) -> None:
    """Refuse a typo now. The server would too, but only after the upload."""
    kinds = ["auto", *capabilities["kinds"]]
    exports = [name for name, each in capabilities["formats"].items() if each["is_export"]]
    for flag, given, offered in (("--kind", kind, kinds), ("--export", export, exports)):
        if given not in (None, *offered):
            fault = f"{given!r} is not one of {', '.join(offered)}."
            raise typer.BadParameter(fault, param_hint=flag)


def _by_column(pairs: list[str]) -> dict[str, str | None]:
    if not all("=" in pair for pair in pairs):
        raise typer.BadParameter("expected COLUMN=NAME.", param_hint="--encoder")
    return {column: name or None for column, _, name in (pair.rpartition("=") for pair in pairs)}


def _put(request: dict[str, Any], dotted_field: str, value: object) -> None:
    section, _, field = dotted_field.rpartition(".")
    fields = request.setdefault(section, {}) if section else request
    if not isinstance(fields, dict) or field in fields:
        message = f"{dotted_field} is also given by an option of its own."
        raise typer.BadParameter(message, param_hint="--settings")
    fields[field] = value


def evaluate(
    model: ModelRef,
    file: TableFile,
    segment_by: SegmentBy = None,
    min_familiarity: MinFamiliarity = None,
    read_as: ReadAs = None,
    as_json: AsJson = False,
) -> None:
    """Measure a model on a labelled table."""
    with connected() as client:
        evaluation = client.evaluate(
            model,
            file,
            decision=decision_of(min_familiarity=min_familiarity) or None,
            segment_by=segment_by,
            read_as=json_object(read_as, "--read-as"),
        )
        warn(evaluation.warnings)
        if as_json:
            print_json(evaluation)
        else:
            print_facts(metric_facts(evaluation.metrics, evaluation.headline, "rows"))
            print_segments(evaluation.metrics)
