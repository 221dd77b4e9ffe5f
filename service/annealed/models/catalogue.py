"""What an HTTP process knows of the models without asking the database."""

import asyncio
from collections.abc import Callable
from typing import Annotated, TypeVar

from fastapi import Response

from annealed.errors import NotFound
from annealed.models.cache import Cache, LoadedModel, load, with_model
from annealed.models.names import Entry, unknown_model
from annealed.models.references import AllReferences
from annealed.web.dependencies import from_app
from annealed.web.runtime import Runtime

T = TypeVar("T")
FORGET_INTERVAL_S = 5
"""About how long a deleted model may go on taking up memory."""


class Catalogue:
    """Resolves references from a snapshot, and keeps the models that are in use loaded."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._refs = runtime.snapshots.register(AllReferences().read)
        self._cache = Cache(runtime.settings.model_cache_bytes)
        self._loading: dict[str, asyncio.Task[LoadedModel]] = {}
        runtime.every(FORGET_INTERVAL_S, self._forget_deleted)

    async def resolve(self, ref: str) -> Entry:
        if ref not in self._refs.value:
            await self._runtime.snapshots.refresh_on_miss()  # another process may have just made it
        if entry := self._refs.value.get(ref):
            return entry
        raise unknown_model(ref)

    def name_of(self, ref: str) -> str:
        """The model name that a reference stands under, whether or not it exists."""
        entry = self._refs.value.get(ref)
        return ref.partition("@")[0] if entry is None else entry.name

    def versions(self, name: str) -> list[int]:
        return sorted({entry.version for entry in self._refs.value.values() if entry.name == name})

    def get_if_loaded(self, ref: str) -> LoadedModel | None:
        """The model, if that takes no waiting."""
        entry = self._refs.value.get(ref)
        return entry and self._cache.get(entry.id)

    async def get(self, ref: str) -> LoadedModel:
        while True:
            entry = await self.resolve(ref)
            try:
                return self._cache.get(entry.id) or await self._load_once(entry)
            except NotFound:
                if not await self.has_moved(ref, entry):
                    raise

    async def respond(
        self, ref: str, work: Callable[[LoadedModel, T], object], argument: T
    ) -> Response:
        """The JSON that `work` makes of the model, in a process of the pool."""
        pool = self._runtime.prediction_pool
        return await pool.respond(with_model, await self.resolve(ref), work, argument)

    async def has_moved(self, ref: str, entry: Entry) -> bool:
        """Whether `ref` now names another version.

        Ask when a file is gone: its version may have been deleted after losing an alias.
        """
        await self._runtime.snapshots.refresh_on_miss()
        return self._refs.value.get(ref) != entry

    async def _load_once(self, entry: Entry) -> LoadedModel:
        async def load_and_keep() -> LoadedModel:
            try:
                return self._cache.add(await asyncio.to_thread(load, self._runtime, entry))
            finally:
                del self._loading[entry.id]

        if entry.id not in self._loading:
            self._loading[entry.id] = asyncio.create_task(load_and_keep())
        return await asyncio.shield(self._loading[entry.id])

    async def _forget_deleted(self) -> None:
        for model_id in self._cache.ids():
            if model_id not in self._refs.value:
                self._cache.drop(model_id)


CatalogueDep = Annotated[Catalogue, from_app("catalogue")]
