"""The registry of trained models."""

from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path
from typing import Literal, TypeAlias

from annealed.client.destinations import suffix_of, writing
from annealed.client.records import Change, Drift, Json, Model
from annealed.client.tables import FilePath, as_file
from annealed.client.transport import Resource, route, without_none
from annealed.client.values import json_settings

Precision: TypeAlias = Literal["double", "single"]


class Models(Resource):
    """The registry. A `model` is a `Model`, an id, `name`, `name@3` or `name@alias`."""

    def get(self, model: Model | str) -> Model:
        return Model.model_validate(self._transport.get(route("models", model)))

    def list(
        self, *, name: str | None = None, dataset_id: str | None = None, sort: str | None = None
    ) -> Iterator[Model]:
        """Every version, newest first unless sorted by a metric."""
        return self._transport.records(
            Model, route("models"), name=name, dataset_id=dataset_id, sort=sort
        )

    def delete(self, model: Model | str, *, reason: str | None = None) -> None:
        self._transport.call("DELETE", route("models", model), params=without_none(reason=reason))

    def set_alias(self, model: Model | str, alias: str, *, reason: str | None = None) -> Model:
        """Point `name@alias` at this version."""
        version = self.get(model)
        path = route("models", version.name, "aliases", alias)
        target = without_none(version=version.version, reason=reason)
        return Model.model_validate(self._transport.call("PUT", path, repeatable=True, json=target))

    def remove_alias(self, name: str, alias: str, *, reason: str | None = None) -> None:
        path = route("models", name, "aliases", alias)
        self._transport.call("DELETE", path, params=without_none(reason=reason))

    def rollback(self, name: str, alias: str = "production", *, reason: str | None = None) -> Model:
        """Point `name@alias` at the version that it last left."""
        path = route("models", name, "aliases", alias, "rollback")
        return Model.model_validate(self._transport.create(path, json=without_none(reason=reason)))

    def history(self, name: str) -> Iterator[Change]:
        """Every change to the name's versions and aliases, newest first."""
        return self._transport.records(Change, route("models", name, "history"))

    def drift(
        self,
        model: Model | str,
        *,
        since: date | str | None = None,
        until: date | str | None = None,
    ) -> Drift:
        """The rows served, by default in the last 7 days. A time without a zone is in UTC."""
        path = route("models", model, "drift")
        return Drift.model_validate(self._transport.get(path, since=since, until=until))

    def decide(self, model: Model | str, decision: Json, *, reason: str | None = None) -> Model:
        """The same fit as a new version, with this decision. Nothing is trained."""
        request = json_settings(without_none(decision=decision, reason=reason))
        answer = self._transport.create(route("models", model, "versions"), json=request)
        return Model.model_validate(answer)

    def held_out(self, model: Model | str) -> Iterator[Json]:
        """The held-out rows, least likely label first."""
        return self._transport.items(route("models", self.get(model), "held-out"))

    def thresholds(self, model: Model | str, at: Sequence[float] = ()) -> Sequence[Json]:
        """The held-out counts at these thresholds, or else at about 200 from 0 to 1."""
        answer = self._transport.get(route("models", model, "thresholds"), at=[*map(float, at)])
        items: Sequence[Json] = answer["items"]
        return items

    def trace(self, model: Model | str) -> Json:
        trace: Json = self._transport.get(route("models", model, "trace"))
        return trace

    def effects(self, model: Model | str) -> Iterator[Json]:
        """Each column's effect across its range, the most important column first."""
        answer: Json = self._transport.get(route("models", model, "effects"))
        yield from answer["items"]

    def prototypes(self, model: Model | str) -> Iterator[Json]:
        return self._transport.items(route("models", self.get(model), "prototypes"))

    def weights(self, model: Model | str) -> Iterator[Json]:
        return self._transport.items(route("models", self.get(model), "weights"))

    def evaluations(self, model: Model | str) -> Iterator[Json]:
        return self._transport.items(route("models", self.get(model), "evaluations"))

    def export(
        self,
        model: Model | str,
        path: FilePath,
        format: str | None = None,
        *,
        precision: Precision | None = None,
        profile: bool = False,
    ) -> Path:
        """Save the model in the format that has the path's suffix, or else as a native file.

        With `profile`, a native file holds the training profile even if that passes `max_bytes`.
        """
        format = format or self._format_with(suffix_of(path))
        source = route("models", model, "export")
        return self._save(source, path, format=format, precision=precision, profile=profile or None)

    def capabilities(self) -> Json:
        """The server's `kinds` of model and `formats` of file, each by name."""
        offered: Json = self._transport.get(route("capabilities"))
        return offered

    def _format_with(self, suffix: str) -> str | None:
        """The name of the server's format that has this suffix, if any has."""
        formats = self.capabilities()["formats"] if suffix else {}
        return next((name for name, each in formats.items() if suffix in each["suffixes"]), None)

    def report(self, model: Model | str, path: FilePath) -> Path:
        """Save the model's report: one HTML page that needs no other file."""
        return self._save(route("models", model, "report"), path)

    def _save(self, source: str, path: FilePath, **params: object) -> Path:
        with writing(path) as file:
            self._transport.download(source, file, **without_none(**params))
        return Path(path).expanduser()

    def upload(
        self, path: FilePath, *, name: str | None = None, reason: str | None = None
    ) -> Model:
        """Register a native file as the next version of `name`."""
        with as_file(path) as file:
            answer = self._transport.create(
                route("models"), data=without_none(name=name, reason=reason), files={"file": file}
            )
        return Model.model_validate(answer)
