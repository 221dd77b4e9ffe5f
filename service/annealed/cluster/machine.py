"""How the workers of one machine share its cores."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.sharedctypes import RawArray

from annealed.resources import count_cores


@dataclass(frozen=True)
class WorkerSlot:
    """One worker's place among those of its machine."""

    number: int
    busy: "ctypes.Array[ctypes.c_bool]"
    """A flag for each slot, in shared memory."""

    @contextmanager
    def occupied(self) -> Iterator[None]:
        self.busy[self.number] = True
        try:
            yield
        finally:
            self.vacate()

    def vacate(self) -> None:
        self.busy[self.number] = False

    def count_threads(self, side_by_side: int = 1) -> int:
        """This worker's share of the cores, for one of so many tasks that start together."""
        workers = max(sum(self.busy), min(side_by_side, len(self.busy)))
        return max(1, count_cores() // workers)


def make_slots(count: int) -> list[WorkerSlot]:
    busy = RawArray(ctypes.c_bool, count)
    return [WorkerSlot(number, busy) for number in range(count)]
