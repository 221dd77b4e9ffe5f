"""Logged rows joined to their feedback.

An id names one case. Its latest label and its latest row stand for it, whichever came first, so
neither a retry nor a correction counts twice. Rows are streamed: memory holds a few numbers for
each label, and nothing for the rows that have none.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from annealed.datasets.cases import Cases
from annealed.monitoring.log.formats import Header
from annealed.monitoring.log.log_files import LogFile
from annealed_engine.columns.labels import UNLABELLED, recognise_labels
from annealed_engine.numerics.arrays import Indices

NO_FEEDBACK = -1


class LatestLabels:
    """The latest label of each case, by the feedback among some files."""

    def __init__(self, files: Sequence[LogFile]) -> None:
        positions: dict[str, int] = {}
        cases, times, codes = [np.zeros(0, np.uint64)], [np.zeros(0, int)], [np.zeros(0, np.int32)]
        for table in (t for file in files if file.version is None for t in file.read()):
            labels = table["label"].combine_chunks().dictionary_encode()
            known = [positions.setdefault(s, len(positions)) for s in labels.dictionary.to_pylist()]
            codes.append(np.array(known, np.int32)[labels.indices.to_numpy()])
            cases.append(table["case"].to_numpy())
            times.append(table["at"].to_numpy())
        every = np.concatenate(cases)
        latest = _find_latest(every, np.concatenate(times))
        self.spellings = list(positions)
        # The cases in ascending order, and the position of each one's label in `spellings`.
        self._cases, self._codes = every[latest], np.concatenate(codes)[latest]

    def classes_by(self, header: Header) -> Indices:
        """Each spelling's class as a version reads it, and last that of `NO_FEEDBACK`."""
        return np.append(
            recognise_labels(self.spellings, header.classes, header.labels), UNLABELLED
        )

    def look_up(self, rows: pa.Table) -> Indices:
        """Each row's position in `spellings`, or `NO_FEEDBACK`."""
        wanted = rows["case"].to_numpy()
        if not len(self._cases):
            return np.full(len(wanted), NO_FEEDBACK)
        indices = np.searchsorted(self._cases, wanted).clip(max=len(self._cases) - 1)
        return np.where(self._cases[indices] == wanted, self._codes[indices], NO_FEEDBACK)


class JoinedRows:
    """The latest row of each case that has a label, among some files of served rows."""

    def __init__(self, files: Sequence[LogFile], labels: LatestLabels, header: Header) -> None:
        self._files = files
        is_label = labels.classes_by(header) != UNLABELLED
        cases, times, numbers = [np.zeros(0, np.uint64)], [np.zeros(0, int)], [np.zeros(0, int)]
        self.logged_rows = 0
        for table in (table for file in files for table in file.read(["case"])):
            found = np.flatnonzero(is_label[labels.look_up(table)])
            cases.append(table["case"].to_numpy()[found])
            times.append(table["at"].to_numpy()[found])
            numbers.append(found + self.logged_rows)
            self.logged_rows += len(table)
        latest = _find_latest(np.concatenate(cases), np.concatenate(times))
        self._numbers = np.sort(np.concatenate(numbers)[latest])

    def __len__(self) -> int:
        return len(self._numbers)

    def read(self, fields: Sequence[str] | None = None) -> Iterator[tuple[LogFile, pa.Table]]:
        start = 0
        for file in self._files:
            for table in file.read(fields):
                first, last = np.searchsorted(self._numbers, [start, start + len(table)])
                if first < last:
                    yield file, table.take(self._numbers[first:last] - start)
                start += len(table)


def _find_latest(cases: Cases, times: NDArray[Any]) -> Indices:
    """The position of each case's latest entry, by case. Of equal times the last wins."""
    order = np.lexsort((times, cases))
    is_last = np.ones(len(order), bool)
    is_last[:-1] = np.diff(cases[order]) != 0
    return order[is_last]
