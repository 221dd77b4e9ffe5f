"""Training for an export and within a size, and the header that a microcontroller runs."""

import re
import subprocess
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from annealed_engine.errors import CannotExport, InvalidModelFile, InvalidSettings
from annealed_engine.export import native
from annealed_engine.export.c import to_c
from annealed_engine.export.onnx import to_onnx
from annealed_engine.numerics.precision import pack, round_to
from tests.engine.fitted import ALGORITHMS, NUMERIC, as_rows, fit, fitted, table
from tests.engine.tables import trained
from tests.exports import cortex_sizes, run_c, stated_bytes

COLUMNS = ("width", "height", "noise", "colour", "opened")
HOLDOUT = {"method": "holdout"}


def within(max_bytes, export=None, kinds=("maxent", "trees"), validation=HOLDOUT):
    algorithm = {"kind": "auto", "kinds": kinds, "max_bytes": max_bytes, "export": export}
    classifier = fit(table(), algorithm, features={"include": COLUMNS}, validation=validation)
    return native.load(native.dump(classifier))


def size_of(classifier, export):
    if export != "c":
        return len(native.dump(classifier))
    return max(stated_bytes(to_c(classifier, "m", x), "CONSTANT") for x in ("double", "single"))


def on_cortex(classifier, folder, precision="single"):
    """The header's answers, and the service's."""
    rows = as_rows(table(200, seed=1))
    rows[0], rows[1]["colour"] = dict.fromkeys(rows[0]), "unheard of"
    values = classifier.schema.parse_rows(rows)
    numbers = [dict(zip(values.positions, row, strict=True)) for row in values.numbers.tolist()]
    sent = [row | parsed for row, parsed in zip(rows, numbers, strict=True)]
    found = run_c(to_c(classifier, "m", precision), sent, folder, on_cortex=True)
    expected = classifier.predict(values)
    return found, (classifier.labels(expected.decisions), expected.probabilities)


@pytest.mark.parametrize("name", ["prototype-full", "rbf", "mlp", "rules", "committee"])
def test_a_cortex_m_gives_the_services_answers_in_the_room_stated(name, tmp_path):
    classifier = fitted(name, COLUMNS)
    (labels, probabilities), (expected_labels, expected) = on_cortex(classifier, tmp_path)
    assert labels == expected_labels
    np.testing.assert_allclose(probabilities, expected, atol=1e-4, rtol=0)

    header = to_c(classifier, "m", "single")
    assert "double" not in header
    needed = subprocess.check_output(["arm-none-eabi-nm", "-u", tmp_path / "model.o"], text=True)
    assert set(needed.split()) <= {"U", "memset", "memcpy"}
    code, constants, written = cortex_sizes(tmp_path)
    assert written == 0
    # The caller adds two integers, and the compiler aligns tables and folds some into the code.
    assert constants == pytest.approx(stated_bytes(header, "CONSTANT"), abs=48, rel=0.05)
    assert 0.7 <= (code + constants) / stated_bytes(header, "FLASH") <= 1


def test_so_does_it_in_double_precision(tmp_path):
    found, expected = on_cortex(fitted("committee", COLUMNS), tmp_path, "double")
    np.testing.assert_allclose(found[1], expected[1], atol=1e-4, rtol=0)


def test_a_column_that_a_float_cannot_resolve_is_refused():
    with pytest.raises(CannotExport, match=r"too few digits.*serial time"):
        to_c(fitted("maxent", NUMERIC), "m", "single")


@cache
def validated_network():
    algorithm = {"kind": "mlp", "units": 24, "regularization": 1, "anneal": False}
    return fit(table(600), algorithm, features={"include": COLUMNS}, validation=HOLDOUT)


def test_weights_are_narrowed_where_held_out_rows_show_no_loss(tmp_path):
    classifier = native.load(native.dump(validated_network()))
    assert classifier.weight_bits is not None
    whole = replace(classifier, weight_bits=None)
    sizes = [stated_bytes(to_c(x, "m", "single"), "CONSTANT") for x in (classifier, whole)]
    assert sizes[0] < 0.8 * sizes[1]
    assert to_c(classifier, "m") == to_c(whole, "m")
    found, expected = on_cortex(classifier, tmp_path)
    np.testing.assert_allclose(found[1], expected[1], atol=0.05)


def test_and_only_there():
    """Unscaled, a column in the hundreds has a weight too small for a byte beside the other."""
    small, large, noise = np.random.default_rng(0).normal(size=(3, 400))
    cells = {"small": small, "large": 200 * large, "label": small + large > noise}
    algorithm = {"kind": "maxent", "scaling": "none", "l2": 10}
    assert fit(cells, algorithm, validation=HOLDOUT).weight_bits == 16
    assert fit(cells, algorithm).weight_bits is None


@pytest.mark.parametrize("max_bytes", [400, 1_500])
def test_max_bytes_bounds_the_header_and_the_service_answers_as_the_device(max_bytes, tmp_path):
    classifier = within(max_bytes, "c")
    assert size_of(classifier, "c") <= max_bytes < size_of(classifier, None)
    found, expected = on_cortex(classifier, tmp_path)
    np.testing.assert_allclose(found[1], expected[1], atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("export", "kinds", "validation"),
    [
        ("c", ("maxent", "trees"), HOLDOUT),
        ("c", ("prototype",), {"method": "none"}),
        (None, ("maxent", "trees"), HOLDOUT),
    ],
)
def test_the_size_that_a_refusal_names_works(export, kinds, validation):
    def named(max_bytes):
        with pytest.raises(InvalidSettings, match="No model fits") as refusal:
            within(max_bytes, export, kinds, validation)
        return int(re.search(r"takes ([\d,]+)", str(refusal.value))[1].replace(",", ""))

    smallest = named(1)
    assert named(smallest - 10) == pytest.approx(smallest, abs=3)
    assert size_of(within(smallest, export, kinds, validation), export) <= smallest


def test_training_for_an_export_leaves_text_out_unless_it_is_named():
    algorithm = {"kind": "auto", "kinds": ["maxent"], "export": "onnx"}
    features = {"types": {"note": "text"}}
    outcome = trained(table(), algorithm=algorithm, features=features, validation=HOLDOUT)
    assert "note" not in outcome.classifier.schema.names
    assert any(each.code == "text_left_out" and "note" in each.detail for each in outcome.notices)
    assert to_onnx(outcome.classifier)
    with pytest.raises(InvalidSettings, match=r"free text.*note"):
        fit(table(), algorithm, features=features | {"include": ["note", "width"]})


@pytest.mark.parametrize("name", ALGORITHMS)
def test_a_rounded_model_is_saved_whole(name):
    rounded = fitted(name, NUMERIC).rounded(8)
    values = rounded.schema.parse_rows(as_rows(table(50, seed=1)))
    np.testing.assert_array_equal(
        native.load(native.dump(rounded)).scores(values), rounded.scores(values)
    )


@settings(derandomize=True, max_examples=50, deadline=None)
@given(
    arrays(np.float32, (3, 9), elements=st.floats(-1e6, 1e6, width=32)), st.sampled_from([8, 16])
)
def test_rounding_keeps_signs_and_order_and_packing_loses_nothing(values, bits):
    rounded = round_to(np.sort(values), bits)
    assert (np.diff(rounded) >= 0).all()
    assert (rounded * np.sign(np.sort(values)) >= 0).all()
    for each in (values, rounded, rounded.T, rounded[0]):
        if packed := pack(each):
            np.testing.assert_array_equal(packed.counts * packed.factors, each)


@pytest.mark.parametrize("kind", ["maxent", "trees"])
def test_a_monotone_model_stays_so_when_it_is_rounded(kind, tmp_path):
    debt, other, noise = np.random.default_rng(0).normal(size=(3, 600))
    cells = {"debt": debt, "other": other, "label": debt + np.sin(4 * debt) + other + noise > 1}
    algorithm = {"kind": "auto", "kinds": [kind], "export": "c", "max_bytes": 600}
    features = {"monotone": {"debt": "increasing"}}
    classifier = fit(cells, algorithm, features=features, validation=HOLDOUT)
    rows = [{"debt": x, "other": y} for y in (-1, 0.3, 2) for x in np.linspace(-4, 4, 200)]
    probabilities = run_c(to_c(classifier.rounded(8), "m", "single"), rows, tmp_path)[1]
    steps = np.diff(probabilities[:, classifier.positive].reshape(3, -1))
    assert steps.min() >= -1e-6 < 0.1 < steps.sum()


def test_an_unknown_export_is_refused_in_a_job_and_in_a_file():
    with pytest.raises(InvalidSettings, match=r"algorithm\.export: Input should be 'onnx' or 'c'"):
        fit(table(), {"kind": "auto", "export": "zip"})
    model = fitted("maxent", NUMERIC)
    asked = model.settings.overruled_by({"algorithm": {"kind": "auto", "export": "zip"}})
    file = native.dump(replace(model, settings=asked, profile=None))
    with pytest.raises(InvalidModelFile, match=r"algorithm\.export"):
        native.load(file)
