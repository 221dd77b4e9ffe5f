"""The recorder, through which served rows reach whatever counts or keeps them.

    a call     appends its rows and answers to a buffer
    digest     a few times a second, a thread has each consumer reduce that buffer
    write      every few seconds, another has each consumer store its digests

A process of the pool digests its call at once and returns the digests with the answer. So only
HTTP processes write, and a pool's process may be killed at any time without loss.
"""

import asyncio
import threading
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, ClassVar, Generic, Protocol, TypeAlias, TypeVar

import structlog
from prometheus_client import Counter

from annealed.errors import DiskFull, Unavailable
from annealed.models.cache import LoadedModel
from annealed.models.names import Entry
from annealed.monitoring.served import Served, ServedBuffer, ServedRows
from annealed.settings import MEBIBYTE
from annealed.web.runtime import Runtime

log = structlog.get_logger()
DIGEST_INTERVAL_S = 0.25
"""Long enough for many calls to share the fixed cost of counting, and the buffer stays small."""
WRITE_INTERVAL_S = 2
"""Well within the ten seconds after which a row is promised to be durable."""
MAX_BYTES = 64 * MEBIBYTE
"""For the buffer, and for each consumer's digests while they cannot be written."""
_PROMPT_BYTES = 16 * MEBIBYTE
"""A buffer of this size is digested without waiting, so that large calls never fill it."""
_LARGE_CALL_ROWS, _EXACT_ROWS, _SAMPLE_STEP = 128, 25_000, 16
"""Once large calls have brought a model so many rows in one interval, the rest are sampled.
Counting them all would slow binary tensors by a third, and no share would be much the surer."""
_CALL_BYTES = 1024
"""The arrays that hold a call's values and answer, however few its rows."""

_PREDICTIONS = Counter(
    "annealed_predictions", "Rows answered online.", ["model", "version"], registry=None
)
_predictions_of = lru_cache(maxsize=4096)(_PREDICTIONS.labels)
"""Finding a model's counter takes longer than adding to it."""
_DROPPED = Counter(
    "annealed_dropped_rows",
    "Rows that were answered, and lost to drift or the log.",
    ["model", "version", "consumer"],
    registry=None,
)


class Digest(Protocol):
    """What a consumer keeps of some served rows. It can be pickled."""

    @property
    def rows(self) -> int: ...

    @property
    def nbytes(self) -> int: ...


DigestT = TypeVar("DigestT", bound=Digest)
Digester: TypeAlias = Callable[[LoadedModel, ServedRows], DigestT]
Digesters: TypeAlias = Mapping[str, Digester[Any]]
Digests: TypeAlias = Mapping[str, Digest | None]
"""By the consumer's name. `None` stands for rows that could not be digested."""


@dataclass
class Unwritten(Generic[DigestT]):
    """One consumer's digests of one model, oldest first, and the rows that found no room."""

    digests: list[DigestT] = field(default_factory=list)
    dropped_rows: int = 0


class Consumer(ABC, Generic[DigestT]):
    """Something that counts or keeps served rows."""

    name: ClassVar[str]
    takes_samples: ClassVar[bool] = False
    """Whether, in a flood of rows, a sample of them will do."""

    @abstractmethod
    def digester(self, entry: Entry) -> Digester[DigestT] | None:
        """A picklable function that digests a model's rows, or `None` to skip it. Must not wait."""

    @abstractmethod
    def write(self, unwritten: Mapping[Entry, Unwritten[DigestT]]) -> None:
        """Store all or nothing, in a thread. After an outage the same are offered again."""

    def add(self, digests: list[DigestT], digest: DigestT) -> None:
        """Put a digest after the others. Override this to merge it with the last."""
        digests.append(digest)


def digest_all(digesters: Digesters, model: LoadedModel, served: ServedRows) -> Digests:
    """Each consumer's digest. One that fails loses these rows, and harms no call or consumer."""
    digests: dict[str, Digest | None] = dict.fromkeys(digesters)
    for name, digester in digesters.items():
        try:
            digests[name] = digester(model, served)
        except Exception:
            log.exception("digest_failed", consumer=name)
    return digests


class Backlog(Generic[DigestT]):
    """What one consumer has yet to write, within a bound on its bytes."""

    def __init__(self, consumer: Consumer[DigestT], max_bytes: int = MAX_BYTES) -> None:
        self.consumer = consumer
        self._max_bytes = max_bytes
        self._unwritten: dict[Entry, Unwritten[DigestT]] = defaultdict(Unwritten)
        self._bytes = 0
        """Of the digests that wait, and of those being written."""
        self._lock, self._writing = threading.Lock(), threading.Lock()

    def add(self, entry: Entry, digest: DigestT | None, rows: int) -> None:
        with self._lock:
            if digest is not None and self._bytes < self._max_bytes:
                digests = self._unwritten[entry].digests
                last = max(len(digests) - 1, 0)
                self._bytes -= _bytes_of(digests[last:])
                self.consumer.add(digests, digest)
                self._bytes += _bytes_of(digests[last:])
            else:
                self._unwritten[entry].dropped_rows += rows
                _DROPPED.labels(entry.name, entry.version, self.consumer.name).inc(rows)

    def write(self) -> None:
        with self._writing:
            with self._lock:
                taken, self._unwritten = self._unwritten, defaultdict(Unwritten)
            if not taken:
                return
            try:
                self.consumer.write(taken)
            except (Unavailable, DiskFull):
                self._put_back(taken)
                raise
            except Exception:
                # Offering these again would fail again, and hold up all that follow.
                for entry, each in taken.items():
                    for digest in each.digests:
                        self.add(entry, None, digest.rows)
                raise
            finally:
                with self._lock:
                    self._bytes = sum(_bytes_of(each.digests) for each in self._unwritten.values())

    def _put_back(self, taken: dict[Entry, Unwritten[DigestT]]) -> None:
        with self._lock:
            for entry, newer in self._unwritten.items():
                for digest in newer.digests:
                    self.consumer.add(taken[entry].digests, digest)
                taken[entry].dropped_rows += newer.dropped_rows
            self._unwritten = taken


def _bytes_of(digests: Sequence[Digest]) -> int:
    return sum(digest.nbytes for digest in digests)


class Recorder:
    """An HTTP process's buffer of served rows, and the backlog of each consumer."""

    def __init__(self, runtime: Runtime, consumers: Sequence[Consumer[Any]]) -> None:
        self._backlogs = {consumer.name: Backlog(consumer) for consumer in consumers}
        self._buffers: dict[tuple[LoadedModel, bool], ServedBuffer] = {}
        """By model, and whether the rows are a sample."""
        self._large_rows: dict[str, int] = defaultdict(int)
        self._bytes = 0
        self._digesting: asyncio.Future[None] | None = None
        runtime.every(DIGEST_INTERVAL_S, self._digest_in_time)
        for backlog in self._backlogs.values():
            runtime.every(WRITE_INTERVAL_S, partial(asyncio.to_thread, backlog.write))
        runtime.in_background(self._write_at_shutdown)

    def record(self, model: LoadedModel, served: Served) -> None:
        """Count and buffer a call's rows. Call this on the event loop, once it has its answer."""
        entry, rows = model.entry, len(served.values.numbers)
        _predictions_of(entry.name, entry.version).inc(rows)
        if not rows:
            return
        if self._bytes >= MAX_BYTES:
            self._add(entry, dict.fromkeys(self.digesters(entry)), rows)
        else:
            self._buffer(model, served, rows)
        if self._bytes >= _PROMPT_BYTES:
            self._start_digesting()

    def record_digested(self, entry: Entry, digests: Digests, rows: int) -> None:
        """As `record`, for a call that a process of the pool has answered and digested."""
        _predictions_of(entry.name, entry.version).inc(rows)
        self._add(entry, digests, rows)

    def digesters(self, entry: Entry) -> Digesters:
        """What `digest_all` needs, here or in a process of the pool."""
        offered = {name: each.consumer.digester(entry) for name, each in self._backlogs.items()}
        return {name: digester for name, digester in offered.items() if digester is not None}

    def _buffer(self, model: LoadedModel, served: Served, rows: int) -> None:
        is_sampled = rows >= _LARGE_CALL_ROWS and self._may_sample(model, served)
        kept = served.sample(_SAMPLE_STEP) if is_sampled else served
        if (buffer := self._buffers.get((model, is_sampled))) is None:
            if not self.digesters(model.entry):
                return
            buffer = self._buffers[model, is_sampled] = ServedBuffer(kept)
        buffer.add(kept, rows)
        self._bytes += _CALL_BYTES + kept.body_bytes + kept.values.numbers.nbytes

    def _add(self, entry: Entry, digests: Digests, rows: int) -> None:
        for name, digest in digests.items():
            self._backlogs[name].add(entry, digest, rows)

    def _may_sample(self, model: LoadedModel, served: Served) -> bool:
        before = self._large_rows[model.entry.id]
        self._large_rows[model.entry.id] += len(served.values)
        return (
            before >= _EXACT_ROWS
            and len(served.predictions) == 1
            and all(
                self._backlogs[name].consumer.takes_samples for name in self.digesters(model.entry)
            )
        )

    async def _digest_in_time(self) -> None:
        self._large_rows.clear()
        self._start_digesting()

    def _start_digesting(self) -> None:
        if self._buffers and (self._digesting is None or self._digesting.done()):
            buffers, self._buffers, self._bytes = self._buffers, {}, 0
            self._digesting = asyncio.ensure_future(asyncio.to_thread(self._digest, buffers))

    def _digest(self, buffers: Mapping[tuple[LoadedModel, bool], ServedBuffer]) -> None:
        for (model, _), buffer in buffers.items():
            rows = buffer.gather()
            digests = digest_all(self.digesters(model.entry), model, rows)
            self._add(model.entry, digests, rows.served_rows)

    async def _write_at_shutdown(self) -> None:
        try:
            await asyncio.Future()
        finally:
            if self._digesting is not None:
                await self._digesting
            self._digest(self._buffers)
            writes = [asyncio.to_thread(each.write) for each in self._backlogs.values()]
            outcomes = await asyncio.gather(*writes, return_exceptions=True)
            for name, error in zip(self._backlogs, outcomes, strict=True):
                if error is not None:
                    log.warning("rows_not_recorded", consumer=name, reason=str(error))
