"""Sums over blocks of rows, on any number of threads.

The blocks depend on the data's shape alone and are added in order, so the number of threads
cannot change a result by even one bit.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import islice, pairwise
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

Block = TypeVar("Block")
Result = TypeVar("Result")

BLOCK_VALUES = 2**18
"""A block's scores, in float32, stay in cache, yet outweigh the cost of calling NumPy."""
_FEWEST_ROWS = 128
_MOST_ROWS = 8192
"""Fewer rows would not repay the calls; more would leave too few blocks to share among threads."""


class MapBlocks(Protocol):
    """Like the built-in `map`: results come in the order of the blocks.

    Other threads may begin on the blocks before any result is asked for.
    """

    def __call__(
        self, function: Callable[[Block], Result], blocks: Sequence[Block], /
    ) -> Iterator[Result]: ...


def slices(count: int, size: int) -> list[slice]:
    """So many things in runs of `size`, of which the last may be shorter."""
    return [slice(start, start + size) for start in range(0, count, size)]


def split_evenly(row_count: int, block_count: int) -> list[slice]:
    edges = [row_count * block // block_count for block in range(block_count + 1)]
    return [slice(start, stop) for start, stop in pairwise(edges)]


def row_blocks(row_count: int, values_per_row: int) -> list[slice]:
    """Cut rows into equal blocks, each small enough for its working arrays to stay in cache."""
    rows = min(max(BLOCK_VALUES // max(values_per_row, 1), _FEWEST_ROWS), _MOST_ROWS)
    return split_evenly(row_count, max(-(-row_count // rows), 1))


def add_up(terms: Iterable[Sequence[Any]]) -> list[NDArray[np.float64]]:
    """Add tuples of numbers or arrays, place by place, in float64."""
    remaining = iter(terms)
    totals = [np.array(term, dtype=np.float64) for term in next(remaining)]
    for block_terms in remaining:
        for total, term in zip(totals, block_terms, strict=True):
            total += term
    return totals


@cache
def _native_pools() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def block_threads(threads: int) -> Iterator[MapBlocks]:
    """Give a map over blocks that uses `threads` threads, while BLAS is held to one."""
    with _native_pools().limit(limits=1), ThreadPoolExecutor(threads) as pool:

        def map_blocks(
            function: Callable[[Block], Result], blocks: Sequence[Block], /
        ) -> Iterator[Result]:
            if threads == 1 or len(blocks) == 1:
                return map(function, blocks)
            # A short queue, so that finished blocks do not pile up in memory.
            waiting = (pool.submit(function, block) for block in blocks)
            return _collect(deque(islice(waiting, 4 * threads)), waiting)

        yield map_blocks


def _collect(running: deque[Future[Result]], waiting: Iterator[Future[Result]]) -> Iterator[Result]:
    while running:
        running.extend(islice(waiting, 1))
        yield running.popleft().result()
