"""Which rows a version has trained or validated on.

Uploaded rows are known by their upload, its `origin`. Logged rows are known one by one, by their
`cases`, since two datasets of one log may share any part of them.
"""

from collections.abc import Iterable

import numpy as np

from annealed.datasets import cases
from annealed.datasets import service as datasets
from annealed.datasets.cases import Cases
from annealed.datasets.tables import DatasetRow
from annealed.errors import Invalid
from annealed.models import side_files
from annealed.models.tables import ModelRow
from annealed.store.backend import Backend
from annealed_engine.numerics.arrays import Flags
from annealed_engine.settings import TrainingSettings

_SIDE_FILE = "cases"


def find_seen(backend: Backend, dataset_id: str, settings: TrainingSettings) -> list[DatasetRow]:
    """The dataset to train on, then any to validate on."""
    ids = dataset_id, settings.validation.dataset_id
    with backend.database.read() as session:
        return [datasets.find(session, each) for each in ids if each is not None]


def origins_of(seen: Iterable[DatasetRow]) -> set[str]:
    return {origin for dataset in seen for origin in dataset.origins}


def as_side_files(trained: Cases) -> dict[str, bytes]:
    """The cases as a side file, since a version outlives its datasets and the log."""
    return {_SIDE_FILE: cases.dump(trained)} if len(trained) else {}


def refuse_if_seen(dataset: DatasetRow, origins: Iterable[str], subject: str) -> None:
    """Refuse a dataset that has rows of any of these uploads."""
    if not set(origins).isdisjoint(dataset.origins):
        raise _refusal(f"{subject} trained or validated on rows of this dataset")


def find_logged(
    backend: Backend, dataset: DatasetRow, trained: Cases, holder: ModelRow | None
) -> Flags:
    """The logged rows that the new version or the holder has seen. Refuses if that leaves none."""
    if dataset.cases_key is None:
        return np.zeros(dataset.row_count, bool)
    own = cases.of_dataset(backend, dataset)
    theirs = holder and side_files.read(backend, holder.id, _SIDE_FILE)
    is_seen = np.isin(own, np.concatenate([trained, cases.load(theirs or b"")]))
    if is_seen.any() and not dataset.origins and (is_seen | (own == cases.NO_CASE)).all():
        subject = "the new version" if holder is None else f"the new version or {holder.ref}"
        raise _refusal(f"each labelled row of this dataset is one that {subject} learns from")
    return is_seen


def _refusal(fault: str) -> Invalid:
    detail = f"promote.dataset_id: {fault}. Give one that neither version has seen."
    return Invalid("promotion_dataset_seen", detail)
