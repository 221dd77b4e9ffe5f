"""The threads of an upload. Its steps mostly run outside the interpreter, so they can overlap."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_T = TypeVar("_T")

THREADS = 2
"""That share one step. More would mostly wait for the interpreter, and take cores from jobs."""


def read_ahead(items: Iterable[_T]) -> Iterator[_T]:
    """The items, of which a thread fetches the next few while this one is worked on."""
    rest = iter(items)
    with ThreadPoolExecutor(1) as thread:
        pending = deque(thread.submit(next, rest, None) for _ in range(THREADS))
        while (item := pending.popleft().result()) is not None:
            pending.append(thread.submit(next, rest, None))
            yield item
