"""A job's progress on standard error: a bar in a terminal or a notebook, nothing in a log."""

from collections.abc import Iterator

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    SpinnerColumn,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
)

from annealed.client.records import JobEvent

_ACTIVITIES = {
    "anneal": "annealing",
    "boost": "growing trees",
    "embed": "reading text",
    "fit": "fitting",
    "induce": "finding rules",
}


def with_progress_bar(events: Iterator[JobEvent]) -> Iterator[JobEvent]:
    console = Console(stderr=True)
    bar = Progress(
        SpinnerColumn(),
        TextColumn("{task.description:<13}"),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[search]}"),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not (console.is_terminal or console.is_jupyter),
    )
    errors: list[float] = []
    with bar:
        task = bar.add_task("queued", total=1, search="")
        for event in events:
            step = event.data
            if step.get("phase") == "candidate":
                errors.append(step["error"])
                bar.update(task, search=f"{len(errors)} tried, best error {min(errors):.1%}")
            activity = step.get("status") or _ACTIVITIES.get(step.get("phase", ""))
            bar.update(task, completed=step.get("progress"), description=activity)
            yield event
