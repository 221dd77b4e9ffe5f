"""Liveness and readiness, which are separate questions."""

import asyncio
from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel

from annealed.errors import Unavailable
from annealed.web.dependencies import RuntimeDep
from annealed.web.problems import responses

router = APIRouter(tags=["health"])


class Health(BaseModel):
    status: Literal["ok"] = "ok"


@router.get("/healthz")
async def check_liveness() -> Health:
    """The process answers."""
    return Health()


@router.get("/readyz", responses=responses(Unavailable))
async def check_readiness(runtime: RuntimeDep) -> Health:
    """The database and the storage answer too, and would take a write."""
    await asyncio.gather(runtime.database_probe.check(), runtime.storage_probe.check())
    return Health()
