"""A kind of job and its route, written against the service's extension points alone."""

import time

from fastapi import APIRouter
from pydantic import BaseModel

from annealed.datasets import service as datasets
from annealed.datasets.tables import DatasetRow
from annealed.jobs.kind import JobKind
from annealed.jobs.schemas import Job
from annealed.jobs.service import NewJob
from annealed.jobs.submission import STARTS_JOB, SubmissionDep


class CountRequest(BaseModel):
    dataset_id: str


class CountResult(BaseModel):
    cells: int


def count(attempt, request):
    """Count a dataset's cells, slowly enough to be watched."""
    source = datasets.open_by_id(attempt.backend, request.dataset_id)
    for done in range(len(source.columns)):
        attempt.report({"phase": "count", "progress": done / len(source.columns)})
        time.sleep(0.4)
    attempt.succeed(lambda session: {"cells": source.row_count * len(source.columns)})


COUNT = JobKind("count", CountRequest, count, result=CountResult)

router = APIRouter()


@router.post("/counts", **STARTS_JOB)
async def start_count(request: CountRequest, submission: SubmissionDep) -> Job:
    async def prepare():
        return NewJob(request.model_dump(), [(DatasetRow, request.dataset_id)])

    return await submission.start(COUNT, prepare)
