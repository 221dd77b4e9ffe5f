"""Embedding a job's texts, once, before its search begins."""

import math
import time
from collections.abc import Iterable, Sequence
from hashlib import blake2b
from typing import Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from annealed_engine.columns.values import MISSING, Strings
from annealed_engine.errors import OutOfTime
from annealed_engine.features.embeddings import Embedded
from annealed_engine.learners.base import Context
from annealed_engine.numerics.arrays import Allocate, Indices
from annealed_engine.numerics.blocks import block_threads
from annealed_engine.sentences.encoder import SentenceEncoder, Vectors

Keys: TypeAlias = NDArray[np.uint64]
"""A hash of each text."""
_STEP_CHARACTERS = 10_000
"""A fifth of a second for a small encoder, after which the job reports and may be stopped."""
_CHARACTERS_PER_TOKEN, _CHARACTERS_PER_TEXT = 5, 30
"""For the forecast of the work: each text also has a fixed cost."""
_SAVED_TEXTS = 20_000
"""The most that a worker's death loses."""
_STEPS_TO_FORECAST = 5
"""About a second's work. The first step alone, which warms the encoder up, would mislead."""
_PROGRESS = 0.15
"""The share of the job's progress over which embedding is shown."""


class EmbeddingStore(Protocol):
    """Where embeddings outlast a process, by the fingerprint of their encoder."""

    def load(self, fingerprint: str) -> Iterable[tuple[Keys, Vectors]]: ...

    def save(self, fingerprint: str, keys: Keys, vectors: Vectors, table: int) -> None:
        """`table` is that of their texts: 0 for training, 1 for a separate validation."""


class Embedding:
    """An encoder's work on each table's columns: it reads what was stored, and embeds the rest."""

    def __init__(
        self,
        encoder: SentenceEncoder,
        tables: Sequence[Sequence[Strings]],
        store: EmbeddingStore | None,
        allocate: Allocate,
    ) -> None:
        self._encoder, self._store, self._fingerprint = encoder, store, encoder.card.fingerprint
        self._columns = columns = [column for table in tables for column in table]
        self._codes = [np.setdiff1d(column.codes, [MISSING]) for column in columns]
        texts = [
            column.levels[code]
            for column, codes in zip(columns, self._codes, strict=True)
            for code in codes.tolist()
        ]
        keys = np.fromiter(map(_hash, texts), np.uint64, len(texts))
        self._keys, firsts, self._places = np.unique(keys, return_index=True, return_inverse=True)
        self._texts = [texts[place] for place in firsts.tolist()]
        table_of_column = np.arange(len(tables)).repeat(list(map(len, tables)))
        self._tables = table_of_column.repeat(list(map(len, self._codes)))[firsts]
        self._vectors = allocate((len(firsts), encoder.card.dimensions), np.float16)

    def run(self, context: Context) -> None:
        """Leave the embeddings with their columns; or raise `OutOfTime`, as soon as that is due."""
        self._embed(self._load(context), context)
        ends = np.cumsum(list(map(len, self._codes)))
        for column, codes, places in zip(
            self._columns, self._codes, np.split(self._places, ends[:-1]), strict=True
        ):
            column.derived[self._fingerprint] = Embedded(codes, places, self._vectors, True)

    def _load(self, context: Context) -> Indices:
        """Returns the places of the texts that are still to be embedded."""
        is_known = np.zeros(len(self._keys), bool)
        for keys, vectors in self._store.load(self._fingerprint) if self._store is not None else ():
            context.check_cancelled()
            is_wanted = np.isin(keys, self._keys)
            places = self._keys.searchsorted(keys[is_wanted])
            self._vectors[places], is_known[places] = vectors[is_wanted], True
        return np.flatnonzero(~is_known)

    def _embed(self, places: Indices, context: Context) -> None:
        if not len(places):
            return
        steps, card = self._steps(places), self._encoder.card
        self._encoder.open()
        began, done, unsaved = time.monotonic(), 0, []
        try:
            with block_threads(context.threads) as map_blocks:
                for count, step in enumerate(steps, 1):
                    context.check_cancelled()
                    texts = [self._texts[place] for place in step.tolist()]
                    self._vectors[step] = self._encoder.embed(texts, map_blocks)
                    done += len(step)
                    unsaved += step.tolist()
                    if len(unsaved) >= _SAVED_TEXTS:
                        self._save(unsaved)
                    counts = {"encoder": card.name, "embedded": done, "texts": len(places)}
                    progress = _PROGRESS * count / len(steps)
                    context.report({"phase": "embed", "progress": progress} | counts)
                    _check_time(context, began, count, len(steps))
        finally:
            self._save(unsaved)

    def _steps(self, places: Indices) -> list[Indices]:
        """Runs of texts of like length, shuffled so that the first few forecast the rest."""
        lengths = np.array([len(self._texts[place]) for place in places.tolist()])
        order = lengths.argsort(kind="stable")
        longest = _CHARACTERS_PER_TOKEN * self._encoder.card.max_tokens
        work = np.cumsum(lengths[order].clip(max=longest) + _CHARACTERS_PER_TEXT)
        steps = np.split(places[order], np.flatnonzero(np.diff(work // _STEP_CHARACTERS)) + 1)
        return [steps[place] for place in np.random.default_rng(0).permutation(len(steps))]

    def _save(self, places: list[int]) -> None:
        if self._store is not None:
            tables = self._tables[places]
            for table in np.unique(tables).tolist():
                own = np.array(places)[tables == table]
                self._store.save(self._fingerprint, self._keys[own], self._vectors[own], table)
        places.clear()


def _hash(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=8).digest())


def _check_time(context: Context, began: float, done: int, total: int) -> None:
    if context.deadline is None or done == total:
        return
    needed = (time.monotonic() - began) * total / done
    if not context.has_time() or (done >= _STEPS_TO_FORECAST and began + needed > context.deadline):
        raise OutOfTime(
            "time_limit_too_short",
            f"Embedding the texts would take about {math.ceil(needed):,} s. That needs a "
            f"time_limit_s of about {math.ceil(3 * needed):,}, and does better with more or none.",
        )
