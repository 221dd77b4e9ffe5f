"""A prompt answer to whether a dependency is there, even when asking it hangs."""

import asyncio
from collections.abc import Callable

from annealed.errors import Unavailable

TIMEOUT_S = 0.9
"""Under the one second that Kubernetes gives a probe by default."""


class Probe:
    """A check of one dependency. Callers share the one in flight, so a hang holds one thread."""

    def __init__(self, name: str, check: Callable[[], None]) -> None:
        self._name = name
        self._check = check
        self._in_flight: asyncio.Task[Unavailable | None] | None = None

    async def check(self) -> None:
        if self._in_flight is None or self._in_flight.done():
            self._in_flight = asyncio.create_task(asyncio.to_thread(self._find_fault))
        in_flight = self._in_flight
        await asyncio.wait([in_flight], timeout=TIMEOUT_S)
        if not in_flight.done():
            raise Unavailable(f"{self._name}_unavailable", f"The {self._name} does not answer.")
        if fault := in_flight.result():
            raise fault

    def _find_fault(self) -> Unavailable | None:
        try:
            self._check()
        except Unavailable as fault:
            return fault
        return None
