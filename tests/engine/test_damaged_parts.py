"""A model file whose arrays disagree is refused when it is opened, not at some later row."""

from contextlib import suppress
from dataclasses import fields, is_dataclass

import numpy as np
import pytest

from annealed_engine.errors import CannotExport, InvalidModelFile
from annealed_engine.explanations import explain
from annealed_engine.export import native
from annealed_engine.export.onnx import to_onnx
from tests.engine.fitted import ALGORITHMS, as_rows, coded_table, fit

DAMAGE = {
    "emptied": lambda array: array[:0],
    "cut short": lambda array: array[..., :-1],
    "flattened": lambda array: array.ravel() if array.ndim > 1 else array[:, None],
    "reversed": lambda array: array[::-1],
    "negative at the end": lambda array: with_last(array, -7),
    "large at the end": lambda array: with_last(array, 30_000),
    "NaN at the end": lambda array: with_last(array, np.nan if array.dtype.kind == "f" else 0),
}


def with_last(array, value):
    changed = array.copy()
    changed.reshape(-1)[-1:] = value
    return changed


def list_arrays(value):
    """Each array below a value, as its holder and the name of its field."""
    if isinstance(value, tuple):
        for each in value:
            yield from list_arrays(each)
    for field in fields(value) if is_dataclass(value) else ():
        if isinstance(inner := getattr(value, field.name), np.ndarray):
            yield value, field.name
        yield from list_arrays(inner)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", ["trees", "mlp-layers"])
def test_a_file_with_any_array_wrong_is_refused_or_works(name):
    whole = fit(coded_table(), ALGORITHMS[name], features={"types": {"shop": "numeric"}})
    assert {"category_statistics", "joint_statistics"} <= {p.kind for p in whole.encoding.parts}
    rows, refused, faults = as_rows(coded_table(200, seed=1)), 0, []
    for holder, field in list_arrays(whole.members):
        array = getattr(holder, field)
        for damage, change in DAMAGE.items():
            object.__setattr__(holder, field, change(array))
            file = native.dump(whole)
            object.__setattr__(holder, field, array)
            try:
                classifier = native.load(file)
            except InvalidModelFile:
                refused += 1
                continue
            try:
                values = classifier.schema.parse_rows(rows)
                assert np.isfinite([why["margin"] for why in explain(classifier, values)]).all()
                with suppress(CannotExport):
                    to_onnx(classifier)
            except Exception as error:
                faults.append((type(holder).__name__, field, damage, repr(error)[:60]))
    assert refused
    assert not faults, "\n".join(map(str, faults))
