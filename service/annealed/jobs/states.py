"""A job's states and the moves between them."""

from typing import Literal, TypeAlias

Status: TypeAlias = Literal["queued", "running", "cancelling", "succeeded", "failed", "cancelled"]

TRANSITIONS: dict[Status, tuple[Status, ...]] = {
    "queued": ("running", "failed", "cancelled"),
    # A job goes from running to running when Dask reruns the task of a worker that died.
    "running": ("queued", "running", "cancelling", "succeeded", "failed"),
    "cancelling": ("cancelled",),
    "succeeded": (),
    "failed": (),
    "cancelled": (),
}
UNFINISHED = tuple(status for status, moves in TRANSITIONS.items() if moves)
ON_A_WORKER: tuple[Status, ...] = ("running", "cancelling")
