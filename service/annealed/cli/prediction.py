"""`annealed predict`"""

import csv
import io
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from annealed.cli.decisions import (
    AbstainWithin,
    MinConfidence,
    MinFamiliarity,
    Threshold,
    decision_of,
)
from annealed.cli.output import print_json, printable, warn
from annealed.cli.shared import AsJson, ModelRef, ReadAs, TableFile, connected, json_object
from annealed.spreadsheets import FORMULA, NUMBER

if TYPE_CHECKING:
    from annealed.client import Client, Predictions
    from annealed.client.predictions import PredictOptions
    from annealed.client.records import Json

_DELIMITED_SUFFIXES = (".csv", ".tsv", "")
_MOST_BYTES, _MOST_LINES = 64 * 2**20, 100_001
"""What a server takes in one request by default."""
_REASON_PARTS = ("column", "value", "effect")


def predict(
    model: ModelRef,
    file: TableFile,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Copy this column into the result. Repeatable."),
    ] = None,
    threshold: Threshold = None,
    min_confidence: MinConfidence = None,
    abstain_within: AbstainWithin = None,
    min_familiarity: MinFamiliarity = None,
    reasons: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Add the N columns that speak most for each label."),
    ] = None,
    id_column: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Holds the ids that feedback refers to.")
    ] = None,
    read_as: ReadAs = None,
    as_json: AsJson = False,
) -> None:
    """Write CSV: each row's label and its probability for each class.

    A CSV file of up to 100,000 rows and 64 MiB is one request. Any other table, --keep or
    --read-as makes it a batch job, for which a key needs the role train.
    """
    if as_json and (keep or read_as):
        raise typer.BadParameter("it takes neither --keep nor --read-as.", param_hint="--json")
    needs_batch = keep or read_as or file.suffix.lower() not in _DELIMITED_SUFFIXES
    decision = decision_of(
        threshold=threshold,
        min_confidence=min_confidence,
        abstain_within=abstain_within,
        min_familiarity=min_familiarity,
    )
    options: PredictOptions = {"decision": decision}
    if reasons:
        options["reasons"] = reasons
    if id_column is not None:
        options["id_column"] = id_column
    with connected() as client, _rereadable(file) as file:
        if as_json:
            print_json(client.predict(model, file, **options))
        elif not needs_batch and (answer := _in_one_call(client, model, file, options)):
            warn(answer.warnings)
            _write_csv(answer)
        elif id_column is not None:
            fault = "it needs a CSV file that is one request, since a batch job is not logged."
            raise typer.BadParameter(fault, param_hint="--id-column")
        else:
            job = client.batch(
                model,
                file,
                sys.stdout.buffer,
                keep_columns=keep,
                reasons=reasons,
                decision=decision or None,
                read_as=json_object(read_as, "--read-as"),
            )
            warn(job.warnings)


@contextmanager
def _rereadable(file: Path) -> Iterator[Path]:
    """The file, or a copy of a pipe, which a request that proved too large would use up."""
    if file.is_file():
        yield file
        return
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, file.name)
        with file.open("rb") as pipe, copy.open("wb") as written:
            shutil.copyfileobj(pipe, written)
        yield copy


def _in_one_call(
    client: "Client", model: str, file: Path, options: "PredictOptions"
) -> "Predictions | None":
    from annealed.client import InvalidRequest

    if file.stat().st_size > _MOST_BYTES or file.read_bytes().count(b"\n") > _MOST_LINES:
        return None
    try:
        return client.predict(model, file, **options)
    except InvalidRequest as error:
        if error.status != HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            raise
        return None


def _write_csv(answer: "Predictions") -> None:
    """Print a batch's columns. orjson writes numbers ten times as fast as `csv` does."""
    import orjson

    cells = {label: _as_cell(label) for label in answer.classes}
    reasons = answer.reasons or [[]] * len(answer.labels)
    count = max(map(len, reasons), default=0)
    header = ["label", *(f"probability_{label}" for label in answer.classes)]
    header += [f"reason_{rank + 1}_{part}" for rank in range(count) for part in _REASON_PARTS]
    print(*map(_as_cell, header), sep=",")
    sys.stdout.writelines(
        f"{cells[label] if label else ''},{orjson.dumps(probabilities)[1:-1].decode()}"
        f"{_reason_cells(own, count) if count else ''}\n"
        for label, probabilities, own in zip(
            answer.labels, answer.probabilities or [], reasons, strict=True
        )
    )


def _reason_cells(reasons: "list[Json]", count: int) -> str:
    """Each cell after its comma, filled up to `count` reasons."""
    cells = [reason[part] for reason in reasons for part in _REASON_PARTS]
    cells += [None] * (count * len(_REASON_PARTS) - len(cells))
    return "".join(
        f",{_as_cell(cell) if isinstance(cell, str) else str(cell).removesuffix('.0')}"
        if cell is not None
        else ","
        for cell in cells
    )


@lru_cache(4096)
def _as_cell(text: str) -> str:
    if re.match(FORMULA, text) and not re.fullmatch(NUMBER, text):
        text = f"'{text}"
    cell = io.StringIO()
    csv.writer(cell).writerow([printable(text) if sys.stdout.isatty() else text])
    return cell.getvalue().removesuffix("\r\n")
