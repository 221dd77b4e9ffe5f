"""Prediction logs, and feedback on their rows."""

from collections.abc import Iterable
from datetime import date
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Protocol

from annealed.client.records import FeedbackReceipt, Log, VersionPerformance
from annealed.client.tables import FilePath
from annealed.client.transport import Body, Resource, route
from annealed.client.values import dump_row, write_id

_ITEMS_PER_CALL = 50_000
"""Of feedback: some megabytes, well within what a server takes by default."""


class LabelsById(Protocol):
    """True labels by id: a dict, or a pandas series whose index holds the ids."""

    def items(self) -> Iterable[tuple[Any, Any]]: ...


class Logs(Resource):
    """Prediction logs. Each belongs to a model's `name`, and has the rows of all its versions."""

    def start(self, name: str, retention_days: float) -> Log:
        """Start keeping rows and answers, or change for how long."""
        path, settings = route("models", name, "log"), {"retention_days": retention_days}
        return Log.model_validate(self._transport.call("PUT", path, repeatable=True, json=settings))

    def get(self, name: str) -> Log:
        return Log.model_validate(self._transport.get(route("models", name, "log")))

    def delete(self, name: str) -> None:
        """Stop the log, and erase its rows and feedback."""
        self._transport.call("DELETE", route("models", name, "log"))

    def feedback(self, name: str, labels: LabelsById | FilePath) -> FeedbackReceipt:
        """Send true labels by id, or a CSV file with the columns `id` and `label`."""
        if isinstance(labels, str | PathLike):
            bodies = [Body(Path(labels).expanduser().read_bytes(), media_type="text/csv")]
        else:
            items = [{"id": write_id(key), "label": label} for key, label in labels.items()]
            starts = range(0, len(items) or 1, _ITEMS_PER_CALL)
            parts = (items[start : start + _ITEMS_PER_CALL] for start in starts)
            bodies = [Body(dump_row({"items": part})) for part in parts]
        path = route("models", name, "feedback")
        answers = [self._transport.call("POST", path, repeatable=True, body=b) for b in bodies]
        return FeedbackReceipt(
            received=sum(answer["received"] for answer in answers),
            warnings=[warning for answer in answers for warning in answer["warnings"]],
        )

    def performance(
        self,
        name: str,
        *,
        since: date | str | None = None,
        until: date | str | None = None,
        interval: Literal["day", "week", "month"] | None = None,
    ) -> list[VersionPerformance]:
        """Each version's metrics on the rows that have feedback, highest version first."""
        path = route("models", name, "performance")
        answer = self._transport.get(path, interval=interval, since=since, until=until)
        return list(map(VersionPerformance.model_validate, answer["items"]))
