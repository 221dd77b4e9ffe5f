"""Datasets, jobs, models and metrics, as short reports."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from annealed.cli.output import percent, print_facts, print_table
from annealed.figures import guess_text, interval_text, metric_text, metric_title

if TYPE_CHECKING:
    from annealed.client import Dataset, Job, Model
    from annealed.client.records import Headline

_MOST_NAMES = 8
"""Of classes or features: about a line."""


def _some(names: Sequence[str]) -> str:
    rest = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {rest:,} more" if rest > 0 else "")


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _with_interval(metrics: dict[str, Any], metric: str) -> str:
    interval = interval_text(metrics.get(f"{metric}_interval"), metric)
    return metric_text(metrics[metric], metric) + (interval and f" ({interval})")


def metric_facts(
    metrics: dict[str, Any], headline: "Headline | None", rows: str
) -> dict[str, object]:
    """The headline and its baseline, then the figures that are most asked for."""
    facts: dict[str, object] = {}
    if headline is not None:
        metric = headline.metric
        value = f"{metric_text(headline.value, metric)} on {metrics['rows']:,} {rows}"
        if interval := interval_text(headline.interval, metric):
            value += f" (95% interval {interval})"
        baseline = f"{metric_text(headline.baseline, metric)} {guess_text(dict(headline))}"
        facts = {metric_title(metric): value, "Baseline": baseline}
    if metrics.get("abstained_rows"):
        facts["Answered"] = f"{percent(metrics['coverage'])} of rows"
    for metric in ("error", "macro_f1", "auc"):
        facts.setdefault(metric_title(metric), _with_interval(metrics, metric))
    if metrics.get("positive_rate") is not None:
        label = metrics["positive_class"]
        facts["Positive"] = f"{percent(metrics['positive_rate'])} of rows are labelled {label}"
        facts |= {each.title(): _with_interval(metrics, each) for each in ("precision", "recall")}
        facts["Lift"] = f"{metric_text(metrics['lift'], 'lift')} in the likeliest tenth of the rows"
    return facts


def print_segments(metrics: dict[str, Any]) -> None:
    if not (segments := metrics.get("segments")):
        return
    is_binary = metrics["positive_class"] is not None
    shown = ("positive_rate", "precision", "recall", "auc") if is_binary else ("error", "auc")
    print()
    print_table(
        ["column", "value", "rows", *(metric.replace("_", " ") for metric in shown)],
        (
            [
                each["column"],
                "(missing)" if each["value"] is None else each["value"],
                each["rows"],
                *(_with_interval(each, metric) for metric in shown),
            ]
            for each in segments
        ),
    )


def headline_cells(headline: "Headline | None") -> list[str | None]:
    """A headline's metric, value and baseline, as cells of a table."""
    if headline is None:
        return [None] * 3
    figures = headline.value, headline.baseline
    return [headline.metric, *(metric_text(each, headline.metric) for each in figures)]


def _describe_decision(decision: dict[str, Any], positive_class: str | None) -> str:
    parts = []
    if decision["threshold"] is not None:
        parts.append(f"{positive_class} from a probability of {decision['threshold']:.4g}")
    if decision["costs"] is not None:
        parts.append("by least expected cost")
    for name, share in (decision["goal"] or {}).items():
        parts.append(
            f"for a {name} of {share:g}{'' if decision['goal_met'] else ' (out of reach)'}"
        )
    if decision["min_confidence"]:
        parts.append(f"no label below a confidence of {decision['min_confidence']:g}")
    if decision["abstain_within"]:
        parts.append(f"no label within {decision['abstain_within']:g} of the threshold")
    if decision["min_familiarity"]:
        parts.append(f"no label below a familiarity of {decision['min_familiarity']:g}")
    return ", ".join(parts)


def print_model(model: "Model") -> None:
    units = [_counted(each.size.units, each.unit) for each in model.members]
    made_of = units[0] if len(units) == 1 else _counted(len(units), "member")
    held_out, training = model.metrics.get("validation"), model.metrics.get("train")
    features = [feature.name for feature in model.features]
    if sparse := model.sparse_features:
        features.append(f"{sparse.first} to {sparse.last}")
    facts: dict[str, object] = {
        "Model": " ".join([model.ref, *(f"@{alias}" for alias in model.aliases)]),
        "Kind": f"{model.kind}, {made_of}, {model.size.bytes:,} bytes",
    }
    if [each.kind for each in model.members] != [model.kind]:
        pairs = zip(model.members, units, strict=True)
        facts["Members"] = ", ".join(f"{m.weight:.0%} {m.kind} ({size})" for m, size in pairs)
    facts |= {"Classes": _some(model.classes), "Features": _some(features)}
    if model.decision:
        facts["Decision"] = _describe_decision(model.decision, model.positive_class)
    if held_out:
        facts |= metric_facts(held_out, model.headline, "held-out rows")
    elif training:
        facts |= metric_facts(training, model.headline, "training rows, none held out")
    print_facts(facts)
    print_segments(held_out or training or {})


def print_dataset(dataset: "Dataset") -> None:
    size = f"{_counted(dataset.row_count, 'row')}, {_counted(len(dataset.columns), 'column')}"
    if dataset.sparse:
        size += f" and {_counted(dataset.sparse.count, 'sparse column')}"
    print_facts({"Dataset": dataset.id, "Name": dataset.name, "Size": size})
    print()
    print_table(
        ["column", "type", "missing", "distinct"],
        ([column.name, column.type, column.missing, column.distinct] for column in dataset.columns),
    )


def print_job(job: "Job") -> None:
    facts: dict[str, object] = {
        "Job": job.id,
        "Type": job.type,
        "Status": job.status,
        "Progress": percent(job.progress),
        "Created": job.created_at,
        "Finished": job.finished_at,
    }
    if job.error:
        facts["Error"] = job.error.detail
    results = (job.result or {}).items()
    print_facts(facts | {name: value for name, value in results if isinstance(value, str)})
