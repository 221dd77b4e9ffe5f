"""Tables stored on the server."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from os import PathLike
from typing import Literal

from annealed.client.errors import BadArgument
from annealed.client.records import Dataset, Json
from annealed.client.tables import FilePath, Frame, NamedRow, as_file, json_rows, rows_body
from annealed.client.transport import Resource, id_of, route, without_none


class Datasets(Resource):
    def upload(
        self,
        table: FilePath | Frame | Iterable[NamedRow],
        *,
        name: str | None = None,
        options: Json | None = None,
    ) -> Dataset:
        """Store a file, a frame or rows. `options` overrule how a file is read."""
        if isinstance(table, Mapping):
            raise BadArgument("A dict is one row. For a dict of columns, make a data frame of it.")
        if not isinstance(table, str | PathLike | Frame):
            body = rows_body(json_rows(table), without_none(name=name, options=options or None))
            return Dataset.model_validate(self._transport.create(route("datasets"), body=body))
        fields = without_none(name=name, options=json.dumps(options) if options else None)
        with as_file(table) as file:
            answer = self._transport.create(route("datasets"), data=fields, files={"file": file})
        return Dataset.model_validate(answer)

    def concat(
        self,
        datasets: Sequence[Dataset | str],
        *,
        name: str | None = None,
        absent: Literal["error", "missing"] | None = None,
        options: Json | None = None,
    ) -> Dataset:
        """A new dataset with the rows of these, joined by name and read with `options`."""
        request = without_none(
            name=name, concat=[*map(id_of, datasets)], absent=absent, options=options
        )
        return Dataset.model_validate(self._transport.create(route("datasets"), json=request))

    def from_log(
        self,
        model: str,
        *,
        labelled: bool = False,
        answers: bool = False,
        since: date | str | None = None,
        until: date | str | None = None,
        name: str | None = None,
    ) -> Dataset:
        """A new dataset with the rows that a name's log holds, and their labels from feedback."""
        source = {"model": model, "labelled": labelled, "answers": answers}
        window = {end: str(at) for end, at in without_none(since=since, until=until).items()}
        request = without_none(name=name, from_log=source | window)
        return Dataset.model_validate(self._transport.create(route("datasets"), json=request))

    def get(self, dataset: Dataset | str) -> Dataset:
        return Dataset.model_validate(self._transport.get(route("datasets", dataset)))

    def list(self, *, search: str | None = None) -> Iterator[Dataset]:
        """Newest first; with `search`, those whose name holds that text, in any case."""
        return self._transport.records(Dataset, route("datasets"), search=search)

    def rows(self, dataset: Dataset | str) -> Iterator[Json]:
        return self._transport.items(route("datasets", dataset, "rows"))

    def delete(self, dataset: Dataset | str) -> None:
        self._transport.call("DELETE", route("datasets", dataset))
