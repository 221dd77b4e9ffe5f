"""The toy's line in the table of jobs, and its route, for every process with this on its path."""

from toy_job import COUNT, router

from annealed.job_kinds import JOB_KINDS
from annealed.jobs import routes

JOB_KINDS[COUNT.name] = COUNT
routes.router.include_router(router)
