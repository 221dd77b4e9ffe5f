"""Datasets, jobs, models and metrics, as short reports."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from annealed.cli.output import percent, print_facts, print_table

if TYPE_CHECKING:
    from annealed.client import Dataset, Job, Model

_MOST_NAMES = 8


def _some(names: Sequence[str]) -> str:
    rest = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {rest:,} more" if rest > 0 else "")


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def metric_facts(metrics: dict[str, Any], rows: str) -> dict[str, object]:
    error = f"{percent(metrics['error'])} on {metrics['rows']:,} {rows}"
    if interval := metrics["error_interval"]:
        error += f" (95% interval {percent(interval[0])} to {percent(interval[1])})"
    return {
        "Error": error,
        "Baseline": f"{percent(metrics['baseline_error'])} by always guessing the commonest class",
        "Macro F1": percent(metrics["macro_f1"]),
    }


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
    if held_out:
        facts |= metric_facts(held_out, "held-out rows")
    elif training:
        facts |= metric_facts(training, "training rows, none held out")
    print_facts(facts)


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
