"""The client's front: the everyday verbs, and a handle on each resource."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, Literal, Self, TypeAlias, TypedDict, Unpack

from annealed.client.datasets import Datasets
from annealed.client.destinations import suffix_of, writing
from annealed.client.encoders import Encoders
from annealed.client.errors import AnnealedError, BadArgument, InvalidRequest, NotFound
from annealed.client.jobs import Jobs
from annealed.client.keys import Keys
from annealed.client.logs import Logs
from annealed.client.models import Models
from annealed.client.predictions import PredictOptions, Scoring
from annealed.client.records import Dataset, Evaluation, Job, Json, Model, Predictions, TrainedModel
from annealed.client.tables import FilePath, Frame, NamedRow, Rows
from annealed.client.transport import Transport, route, without_none
from annealed.client.values import json_settings

DEFAULT_URL = "http://127.0.0.1:8000"

Data: TypeAlias = Dataset | FilePath | Frame | Iterable[NamedRow]
"""A stored dataset, or a path, frame or rows to upload."""


class TrainOptions(TypedDict, total=False):
    """The fields of `POST /v1/jobs`."""

    model_name: str
    algorithm: Json
    features: Json
    validation: Json
    costs: dict[str, dict[str, float]]
    class_weight: Literal["balanced"] | dict[str, float]
    labels: Json
    optimize: str
    positive_class: str | int | bool
    segment_by: Sequence[str]
    decision: Json
    like: Model | str
    promote: Json
    reason: str
    weight_column: str
    seed: int
    time_limit_s: float


class Client:
    """A connection to a server, which threads may share.

    `url` and `api_key` default to `ANNEALED_URL` and `ANNEALED_API_KEY`. `timeout` bounds each
    silence of the server, not a job. `retries` counts further attempts after a passing failure.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        timeout: float = 600,
        retries: int = 3,
    ) -> None:
        self._transport = Transport(
            url or os.environ.get("ANNEALED_URL") or DEFAULT_URL,
            os.environ.get("ANNEALED_API_KEY") if api_key is None else api_key,
            timeout,
            retries,
        )
        self.url = self._transport.url
        self.datasets = Datasets(self._transport)
        self.encoders = Encoders(self._transport)
        self.jobs = Jobs(self._transport)
        self.models = Models(self._transport)
        self.logs = Logs(self._transport)
        self.keys = Keys(self._transport)
        self.upload = self.datasets.upload
        self.export = self.models.export

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    def train(
        self,
        data: Data,
        target: str | int | None = None,
        *,
        read_as: Json | None = None,
        progress: bool = True,
        **options: Unpack[TrainOptions],
    ) -> TrainedModel:
        """Train a model and wait for it. Only `like` can stand in for `target`."""
        if not isinstance(target, str | int | None):
            raise BadArgument("target is the name of a column of the data, not its values.")
        named = {} if target is None else {"target": str(target)}
        dataset = self._as_dataset(data, read_as)
        try:
            job = self.jobs.submit(dataset_id=dataset.id, **named, **options)
        except (BadArgument, InvalidRequest, NotFound):
            if dataset is not data:
                self._discard(route("datasets", dataset))
            raise
        job = self._wait_or_cancel(job, progress)
        model = self._transport.get(route("models", _result(job)["model_id"]))
        return TrainedModel.model_validate(model | {"dataset": dataset, "job": job})

    def predict(
        self,
        model: Model | str,
        rows: Rows | FilePath,
        *,
        chunk_rows: int = 20_000,
        **options: Unpack[PredictOptions],
    ) -> Predictions:
        """Labels and probabilities for a row, rows, a frame, or a CSV file that fits a request."""
        return Scoring(self._transport, model, "predict", options).run(rows, chunk_rows)

    def explain(
        self,
        model: Model | str,
        rows: Rows | FilePath,
        *,
        chunk_rows: int = 100,
        **options: Unpack[PredictOptions],
    ) -> Predictions:
        """As `predict`, with `explanations`."""
        return Scoring(self._transport, model, "explain", options).run(rows, chunk_rows)

    def evaluate(
        self,
        model: Model | str,
        data: Data,
        *,
        decision: Json | None = None,
        segment_by: Sequence[str] | None = None,
        read_as: Json | None = None,
        progress: bool = True,
    ) -> Evaluation:
        """Measure a model on labelled rows. The server keeps the evaluation."""
        path = route("models", self.models.get(model), "evaluations")
        with self._stored(data, read_as) as dataset:
            job = self._run(
                path, progress, dataset_id=dataset.id, decision=decision, segment_by=segment_by
            )
        return Evaluation.model_validate(_result(job) | {"warnings": job.warnings})

    def batch(
        self,
        model: Model | str,
        data: Data,
        destination: FilePath | BinaryIO,
        *,
        format: Literal["csv", "parquet"] | None = None,
        keep_columns: Sequence[str] | None = None,
        reasons: int | None = None,
        on_error: Literal["fail", "report"] | None = None,
        absent: Literal["error", "missing"] | None = None,
        decision: Json | None = None,
        read_as: Json | None = None,
        progress: bool = True,
    ) -> Job:
        """Score a table of any size and format as a job, and move the result to `destination`."""
        path = route("models", self.models.get(model), "batches")
        chosen = format or ("parquet" if suffix_of(destination) == ".parquet" else "csv")
        # The destination is opened first, so that a mistake in it does not waste a long job.
        with writing(destination) as file, self._stored(data, read_as) as dataset:
            job = self._run(
                path,
                progress,
                dataset_id=dataset.id,
                keep_columns=keep_columns,
                reasons=reasons,
                on_error=on_error,
                absent=absent,
                decision=decision,
            )
            url = _result(job)["url"]
            try:
                self._transport.download(url, file, format=chosen)
            finally:
                self._discard(url)
        return job

    def _run(self, path: str, progress: bool, **request: Any) -> Job:
        answer = self._transport.create(path, json=json_settings(without_none(**request)))
        return self._wait_or_cancel(Job.model_validate(answer), progress)

    def _wait_or_cancel(self, job: Job, progress: bool) -> Job:
        try:
            return self.jobs.wait(job, progress=progress)
        except KeyboardInterrupt:
            with suppress(AnnealedError):
                self.jobs.cancel(job)
                self.jobs.wait(job)
            raise

    def _as_dataset(self, data: Data, read_as: Json | None) -> Dataset:
        if not isinstance(data, Dataset):
            return self.upload(data, options=read_as)
        if read_as:
            raise BadArgument("read_as applies to an upload, and this dataset has been read.")
        return data

    @contextmanager
    def _stored(self, data: Data, read_as: Json | None) -> Iterator[Dataset]:
        """The data as a dataset, which is deleted afterwards if it was uploaded only for this."""
        dataset = self._as_dataset(data, read_as)
        try:
            yield dataset
        finally:
            if dataset is not data:
                self._discard(route("datasets", dataset))

    def _discard(self, path: str) -> None:
        # A failure here must not hide the result, or the error that is on its way.
        with suppress(AnnealedError):
            self._transport.call("DELETE", path)


def _result(job: Job) -> Json:
    assert job.result is not None, "a job that succeeded has a result"
    return job.result
