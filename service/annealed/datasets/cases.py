"""Cases: 64-bit hashes of the ids that callers give their rows.

Feedback joins logged rows by case. A dataset that holds logged rows has a file with each row's
case, and a version has one with those that it trained on, so that promotion can tell them apart.
"""

from collections.abc import Iterable, Sequence
from hashlib import blake2b
from typing import Annotated, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import NDArray
from pydantic import StringConstraints

from annealed.datasets.tables import DatasetRow
from annealed.store.backend import Backend

Cases: TypeAlias = NDArray[np.uint64]
MAX_ID_LENGTH = 255
"""Room for any usual key, while every logged row stores its id."""
RowId: TypeAlias = Annotated[str, StringConstraints(min_length=1, max_length=MAX_ID_LENGTH)]
ID_RULE = f"an id is a string of 1 to {MAX_ID_LENGTH} characters"
NO_CASE = 0
"""For a row without an id. In a dataset also for one without a label, which teaches nothing."""
_STORED = np.dtype("<u8")


def is_row_id(value: object) -> TypeGuard[str]:
    """What `RowId` checks, where Pydantic would cost too much."""
    return isinstance(value, str) and 0 < len(value) <= MAX_ID_LENGTH


def of_ids(ids: Iterable[str | None]) -> Cases:
    """Each id's case. Among ten million, the chance that any two share one is 3 in a million."""
    none = bytes(_STORED.itemsize)
    digests = [blake2b(each.encode(), digest_size=8).digest() if each else none for each in ids]
    return load(b"".join(digests))


def dump(cases: Cases) -> bytes:
    return cases.astype(_STORED, copy=False).tobytes()


def load(content: bytes) -> Cases:
    return np.frombuffer(content, _STORED)


def of_dataset(backend: Backend, dataset: DatasetRow) -> Cases:
    """The case of each of a dataset's rows."""
    if dataset.cases_key is None:
        return np.zeros(dataset.row_count, np.uint64)
    return load(backend.storage.read(dataset.cases_key))


def distinct_in(backend: Backend, datasets: Sequence[DatasetRow]) -> Cases:
    logged = [of_dataset(backend, each) for each in datasets if each.cases_key is not None]
    return np.setdiff1d(np.concatenate([load(b""), *logged]), np.uint64(NO_CASE))
