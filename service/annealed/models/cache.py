"""Loaded models, kept by id within a bound on their bytes."""

from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Concatenate, ParamSpec, TypeVar

from annealed.models.names import Entry
from annealed.models.side_files import with_profile
from annealed.store.backend import Backend, current_backend
from annealed_engine.classifier.fitted import Classifier
from annealed_engine.export import native
from annealed_engine.sentences.encoder import estimate_open_bytes

P = ParamSpec("P")
T = TypeVar("T")
# Measured, for a column of the user's, an encoded column with a name, and a sparse one.
_READING_BYTES, _NAME_BYTES, _INDEX_BYTES = 1800, 300, 16


@dataclass(frozen=True, eq=False)
class LoadedModel:
    """A model in memory, with its place in the registry."""

    entry: Entry
    classifier: Classifier
    bytes: int
    """An estimate of the memory that it holds, beside that of its sentence encoders."""
    encoder_bytes: Mapping[str, int] = field(default_factory=dict)
    """That of each of those, by digest. Only the pool runs them, so only it counts them."""


def load(backend: Backend, entry: Entry) -> LoadedModel:
    file = backend.storage.read(entry.file_key)
    keys = dict(entry.encoder_files)
    classifier = native.load(
        file,
        read_encoder=lambda card: backend.storage.read(keys[card.digest]),
        positive=entry.positive,
    )
    classifier = with_profile(backend, classifier, entry.profile_key)
    return LoadedModel(entry, classifier, estimate_bytes(classifier, len(file)))


def estimate_bytes(classifier: Classifier, file_bytes: int) -> int:
    """The memory that a model holds once it has predicted and explained, with its caches full."""
    # Any model has some fixed objects. Arrays of bytes grow fourfold, and scoring adds copies.
    total = 50_000 + 6 * file_bytes + _READING_BYTES * len(classifier.schema.columns)
    total += sum(member.structure.explainer_bytes for member in classifier.members)
    if classifier.profile is not None:
        total += _NAME_BYTES * len(classifier.profile.counts)
    for part in classifier.encoding.parts:
        names = max(part.width, sum(map(len, part.categories(only_common=False).values())))
        total += part.cache_bytes + names * (
            _NAME_BYTES if part.sparse_positions is None else _INDEX_BYTES
        )
    return total


class Cache:
    """The most recently used models. The newest stays, even if it alone passes the bound."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._models: OrderedDict[str, LoadedModel] = OrderedDict()

    @property
    def bytes(self) -> int:
        """A sentence encoder counts once, however many models share it."""
        models = self._models.values()
        encoders = {digest: size for each in models for digest, size in each.encoder_bytes.items()}
        return sum(each.bytes for each in models) + sum(encoders.values())

    def ids(self) -> list[str]:
        return list(self._models)

    def get(self, model_id: str) -> LoadedModel | None:
        model = self._models.get(model_id)
        if model is not None:
            self._models.move_to_end(model_id)
        return model

    def add(self, model: LoadedModel) -> LoadedModel:
        self._models[model.entry.id] = model
        # No room can be made for encoders that alone pass the bound, and other models may use them.
        encoders = sum(model.encoder_bytes.values())
        limit = self._max_bytes + (encoders if encoders > self._max_bytes else 0)
        while self.bytes > limit and len(self._models) > 1:
            self._models.popitem(last=False)
        return model

    def drop(self, model_id: str) -> None:
        del self._models[model_id]


def _load_in_pool(backend: Backend, entry: Entry) -> LoadedModel:
    model, sizes = load(backend, entry), {}
    for digest, key in entry.encoder_files:
        with backend.storage.open(key) as file:
            sizes[digest] = estimate_open_bytes(file)
    return replace(model, encoder_bytes=sizes)


@cache
def _pool_cache() -> Cache:
    return Cache(current_backend().settings.model_cache_bytes)


def with_model(
    entry: Entry, work: Callable[Concatenate[LoadedModel, P], T], *args: P.args, **kwargs: P.kwargs
) -> T:
    """In a process of the pool: call `work` with the model, which that process then keeps."""
    models = _pool_cache()
    model = models.get(entry.id) or models.add(_load_in_pool(current_backend(), entry))
    return work(model, *args, **kwargs)
