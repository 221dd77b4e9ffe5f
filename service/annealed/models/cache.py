"""Loaded models, kept by id within a bound on their bytes."""

from collections import Counter, OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Concatenate, ParamSpec, TypeVar

from annealed.models.names import Entry
from annealed.models.side_files import with_profile
from annealed.store.backend import Backend, current_backend
from annealed_engine.classifier.fitted import Classifier
from annealed_engine.export import native

P = ParamSpec("P")
T = TypeVar("T")
# Measured, for a column of the user's, an encoded column with a name, and a sparse one.
_READING_BYTES, _NAME_BYTES, _INDEX_BYTES = 1800, 300, 16
_OPEN_ENCODER = 2
"""Times its file: onnxruntime keeps the weights as they came, and as it multiplies them."""


@dataclass(frozen=True, eq=False)
class LoadedModel:
    """A model in memory, with its place in the registry."""

    entry: Entry
    classifier: Classifier
    bytes: int
    """An estimate of the memory that it holds, beside that of its sentence encoders."""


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
    """The memory that a model holds once it has predicted and explained."""
    # Arrays of bytes grow fourfold on loading, and scoring derives some copies.
    total = 50_000 + 6 * file_bytes + _READING_BYTES * len(classifier.schema.columns)
    total += sum(member.structure.explainer_bytes for member in classifier.members)
    if classifier.profile is not None:
        total += _NAME_BYTES * len(classifier.profile.counts)
    for part in classifier.encoding.parts:
        names = max(part.width, sum(map(len, part.categories(only_common=False).values())))
        total += names * (_NAME_BYTES if part.sparse_positions is None else _INDEX_BYTES)
    return total


class Cache:
    """The most recently used models. The newest stays, even if it alone passes the bound."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._models: OrderedDict[str, LoadedModel] = OrderedDict()
        self._own_bytes = 0
        self._encoder_users: Counter[tuple[str, int]] = Counter()

    @property
    def bytes(self) -> int:
        """A sentence encoder counts once, however many models share it."""
        return self._own_bytes + sum(_OPEN_ENCODER * size for _, size in +self._encoder_users)

    def ids(self) -> list[str]:
        return list(self._models)

    def get(self, model_id: str) -> LoadedModel | None:
        model = self._models.get(model_id)
        if model is not None:
            self._models.move_to_end(model_id)
        return model

    def add(self, model: LoadedModel) -> LoadedModel:
        self._models[model.entry.id] = model
        self._own_bytes += model.bytes
        self._encoder_users.update(_encoders_of(model))
        while self.bytes > self._max_bytes and len(self._models) > 1:
            self.drop(next(iter(self._models)))
        return model

    def drop(self, model_id: str) -> None:
        model = self._models.pop(model_id)
        self._own_bytes -= model.bytes
        self._encoder_users.subtract(_encoders_of(model))


def _encoders_of(model: LoadedModel) -> set[tuple[str, int]]:
    cards = model.classifier.encoding.cards.values() if model.entry.encoder_files else ()
    return {(card.digest, card.bytes) for card in cards}


@cache
def _pool_cache() -> Cache:
    return Cache(current_backend().settings.model_cache_bytes)


def with_model(
    entry: Entry, work: Callable[Concatenate[LoadedModel, P], T], *args: P.args, **kwargs: P.kwargs
) -> T:
    """In a process of the pool: call `work` with the model, which that process then keeps."""
    models = _pool_cache()
    model = models.get(entry.id) or models.add(load(current_backend(), entry))
    return work(model, *args, **kwargs)
