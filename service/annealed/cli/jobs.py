"""`annealed jobs`"""

from itertools import islice
from typing import Annotated, Literal

import typer

from annealed.cli.output import note, percent, print_json, print_list, warn
from annealed.cli.reports import print_job
from annealed.cli.shared import AsJson, Limit, connected, group

app = group("List, follow, cancel and delete jobs.")

JobId = Annotated[str, typer.Argument(metavar="ID")]


@app.command("list")
def list_jobs(
    status: Annotated[
        Literal["queued", "running", "cancelling", "succeeded", "failed", "cancelled"] | None,
        typer.Option(help="Only the jobs in this state."),
    ] = None,
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """List jobs, newest first."""
    with connected() as client:
        print_list(
            islice(client.jobs.list(status=status), limit),
            as_json,
            ["id", "type", "status", "progress", "created"],
            lambda job: [job.id, job.type, job.status, percent(job.progress), job.created_at],
        )


@app.command()
def show(job_id: JobId, as_json: AsJson = False) -> None:
    """Show a job as it stands."""
    with connected() as client:
        (print_json if as_json else print_job)(client.jobs.get(job_id))


@app.command()
def watch(job_id: JobId, as_json: AsJson = False) -> None:
    """Follow a job to its end. Ctrl-C leaves it running."""
    with connected() as client:
        job = client.jobs.wait(job_id, progress=True)
        warn(job.warnings)
        (print_json if as_json else print_job)(job)


@app.command()
def cancel(job_id: JobId, as_json: AsJson = False) -> None:
    """Stop a job."""
    with connected() as client:
        (print_json if as_json else print_job)(client.jobs.cancel(job_id))


@app.command()
def delete(job_id: JobId) -> None:
    """Forget a job that has ended. What it made stays."""
    with connected() as client:
        client.jobs.delete(job_id)
        note(f"Deleted job {job_id}.")
