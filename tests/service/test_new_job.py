"""A kind of job from outside the package runs, and the client follows it."""

import os
from pathlib import Path

from annealed import Client

TOY = Path(__file__).parents[1] / "toy_job"


def test_a_new_job_needs_one_line_in_the_table(start_server):
    path = os.pathsep.join(filter(None, [str(TOY), os.environ.get("PYTHONPATH")]))
    server = start_server("--workers", 1, environment={"PYTHONPATH": path})
    dataset = server.upload("x,y,label\n1,2,a\n3,4,b\n")
    started = server.client.post("/v1/jobs/counts", json={"dataset_id": dataset["id"]})
    assert started.status_code == 202, started.text

    with Client(server.url) as client:
        job = client.jobs.wait(started.json()["id"], progress=True)
        assert (job.type, job.result) == ("count", {"cells": 6})
        assert "count" in {event.data.get("phase") for event in client.jobs.events(job)}
        assert list(client.jobs.list()) == [job]

    listed = server.client.get("/v1/jobs", params={"type": "count"}).json()["items"]
    assert [each["id"] for each in listed] == [job.id]
    schemas = server.client.get("/openapi.json").json()["components"]["schemas"]
    assert "`count`" in schemas["JobResult"]["properties"]["cells"]["description"]
