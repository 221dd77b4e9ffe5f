"""Retrain a model from its feedback, and promote the new version only if it is better.

    annealed log start churn --retention-days 90             # once
    python examples/weekly_retrain.py churn --also 2025.csv  # every week, as from cron

The application sends `ids` with its predictions, and later their true labels as feedback. The
last seven days that have feedback are held out, and the new version trains on the rows before
them. It takes its columns and settings from NAME@production, so callers need no change.

Exit status: 0 promoted, 1 something failed, 2 bad arguments, 3 the new version was no better,
4 there is too little feedback yet. Production changes only with 0.
"""

import argparse
import sys
from contextlib import ExitStack
from datetime import datetime, timedelta
from itertools import accumulate
from pathlib import Path

from annealed import AnnealedError, Client
from annealed.client import Dataset

PROMOTED, FAILED, NO_BETTER, TOO_SOON = 0, 1, 3, 4
HELD_OUT_DAYS = 7


def choose_split(client: Client, name: str, min_rows: int) -> datetime | None:
    """Labels come late, so count back from the last day that has any: a week, or until enough."""
    days = [day for each in client.logs.performance(name) for day in each.periods]
    days.sort(key=lambda day: day.start, reverse=True)
    for day, rows in zip(days, accumulate(day.rows for day in days), strict=True):
        if rows >= min_rows:
            return min(day.start, days[0].start - timedelta(days=HELD_OUT_DAYS - 1))
    return None


def count_labelled(client: Client, name: str, **period: datetime) -> int:
    return sum(each.rows for each in client.logs.performance(name, **period))


def retrain(client: Client, arguments: argparse.Namespace, cleanup: ExitStack) -> int:
    def temporary(dataset: Dataset) -> Dataset:
        # A dataset would keep its copy of the logged rows beyond the log's retention.
        cleanup.callback(delete, client, dataset)
        return dataset

    name = arguments.name
    current = client.models.get(f"{name}@production")
    split = arguments.split or choose_split(client, name, arguments.min_rows)
    if split is None:
        print(f"Too little feedback: fewer than {arguments.min_rows:,} rows.")
        return TOO_SOON
    sides = [count_labelled(client, name, **{end: split}) for end in ("until", "since")]
    if min(sides) < arguments.min_rows:
        print(
            f"Too little feedback: {sides[0]:,} rows to train on, and {sides[1]:,} to compare on."
        )
        return TOO_SOON

    held_out = temporary(client.datasets.from_log(name, labelled=True, since=split))
    training = temporary(client.datasets.from_log(name, labelled=True, until=split))
    if arguments.also:
        # The log has only the columns that the model reads, and the files may have more.
        parts = [*(temporary(client.upload(file)) for file in arguments.also), training]
        training = temporary(client.datasets.concat(parts, absent="missing"))
    model = client.train(
        training,
        like=current.id,
        promote={"alias": "production", "dataset_id": held_out.id, "min_gain": arguments.min_gain},
        reason=f"Weekly retraining on {training.row_count:,} rows from before {split:%Y-%m-%d}.",
    )
    for warning in model.warnings:
        print(f"Warning: {warning.detail}", file=sys.stderr)
    promotion = model.job.result["promotion"]
    verdict = "is now in production" if promotion["promoted"] else "was not promoted"
    print(f"{model.ref} {verdict}. {promotion['reason']}")
    return PROMOTED if promotion["promoted"] else NO_BETTER


def delete(client: Client, dataset: Dataset) -> None:
    """A failure here must not hide whether production has changed."""
    try:
        client.datasets.delete(dataset)
    except AnnealedError as error:
        print(f"Warning: the dataset {dataset.id} remains. {error}", file=sys.stderr)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("name", help="a model that has a production alias and a log")
    add("--also", nargs="+", type=Path, metavar="FILE", help="tables to train on beside the log")
    add("--split", type=datetime.fromisoformat, metavar="TIME", help="hold out from this time on")
    add("--min-rows", type=int, default=200, help="with feedback, on each side (default: 200)")
    add("--min-gain", type=float, default=0.001, help="in the job's metric (default: 0.001)")
    arguments = parser.parse_args()
    if arguments.min_rows < 1:
        parser.error("--min-rows must be at least 1")
    try:
        with Client() as client, ExitStack() as cleanup:
            return retrain(client, arguments, cleanup)
    except (AnnealedError, OSError) as error:
        print(f"Retraining failed: {error}", file=sys.stderr)
        return FAILED


if __name__ == "__main__":
    sys.exit(main())
