"""The classes of a problem: how a setting names one, and what errors cost by default."""

from collections.abc import Sequence

import numpy as np

from annealed_engine.columns.cells import cell_text, read_label
from annealed_engine.columns.names import listing, match_names, quote
from annealed_engine.columns.reading import Reading
from annealed_engine.errors import InvalidSettings
from annealed_engine.numerics.arrays import Floats


def find_class(label: object, classes: Sequence[str], setting: str) -> int:
    """The class that a setting names, in any spelling that can mean only one."""
    text = cell_text(label)
    if text in classes:
        return classes.index(text)
    for spelling in (text, read_label(text, Reading())):
        if found := match_names([spelling], classes):
            return classes.index(found[spelling])
    raise InvalidSettings(
        "unknown_class",
        f"{setting} names the class {quote(label)}, but the classes are {listing(classes)}.",
    )


def unit_costs(class_count: int) -> Floats:
    return 1 - np.eye(class_count, dtype=np.float32)
