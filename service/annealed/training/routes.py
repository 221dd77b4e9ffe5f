from fastapi import APIRouter

from annealed.jobs.schemas import Job
from annealed.jobs.submission import STARTS_JOB, SubmissionDep
from annealed.training.schemas import TrainingRequest
from annealed.training.service import plan_job
from annealed.training.tasks import TRAIN
from annealed.web.dependencies import RuntimeDep
from annealed.web.json_route import JsonRoute

router = APIRouter(prefix="/v1/jobs", tags=["jobs"], route_class=JsonRoute)


@router.post("", **STARTS_JOB)
async def train(runtime: RuntimeDep, request: TrainingRequest, submission: SubmissionDep) -> Job:
    """Train a model. What can be seen to be wrong now is a 422, and makes no job."""
    return await submission.start(TRAIN, lambda: runtime.quick_pool.run(plan_job, request))
