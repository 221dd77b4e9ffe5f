"""The classes of a problem: how a setting names one, and what errors cost by default."""

from collections.abc import Iterable, Sequence

import numpy as np

from annealed_engine.columns.cells import cell_text, read_label
from annealed_engine.columns.names import listing, quote
from annealed_engine.columns.reading import Reading
from annealed_engine.columns.values import fold
from annealed_engine.errors import InvalidSettings
from annealed_engine.numerics.arrays import Floats


def find_classes(labels: Iterable[object], classes: Sequence[str], setting: str) -> list[int]:
    """The places of the classes that a setting names, in any spelling that can mean only one."""
    exact = {name: place for place, name in enumerate(classes)}
    loose: dict[str, int | None] = {}
    for name, place in exact.items():
        loose[fold(name)] = None if fold(name) in loose else place

    def find(label: object) -> int:
        text = cell_text(label)
        for spelling in (text, read_label(text, Reading())):
            if (place := exact.get(spelling, loose.get(fold(spelling)))) is not None:
                return place
        raise InvalidSettings(
            "unknown_class",
            f"{setting} names the class {quote(label)}, but the classes are {listing(classes)}.",
        )

    return list(map(find, labels))


def unit_costs(class_count: int) -> Floats:
    """The cost matrix under which every error costs 1."""
    return 1 - np.eye(class_count, dtype=np.float32)
