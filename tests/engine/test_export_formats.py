import re
import subprocess
from dataclasses import replace

import numpy as np
import onnx
import pytest
from scipy.sparse import csr_array, random_array

from annealed_engine.classifier.calibration import Calibration
from annealed_engine.columns.reading import Column, Reading
from annealed_engine.errors import CannotExport
from annealed_engine.export import rounding
from annealed_engine.export.c import to_c
from annealed_engine.export.onnx import to_onnx
from tests.engine.fitted import (
    ALGORITHMS,
    EVERYTHING,
    MIXED,
    NUMERIC,
    as_rows,
    coded_table,
    fit,
    fitted,
    table,
)
from tests.exports import run_c, run_onnx, stated_bytes

AWKWARD = ['a "b" \\ */ ??/', "größe 😀\n1", "label", "v0"]


def fresh_rows():
    rows = as_rows(table(200, seed=1))
    rows[0] = dict.fromkeys(rows[0])
    rows[1] |= {"width": 1e300, "noise": -1e300}
    rows[2] |= {"colour": "unheard of"}
    rows[3] |= {"colour": "RED"}
    rows[4] |= {"colour": "?"}
    return rows


def through_onnx(classifier, rows, _folder=None):
    return run_onnx(to_onnx(classifier), rows)


def through_c(classifier, rows, folder):
    return run_c(to_c(classifier, "My model!"), rows, folder)


@pytest.fixture(params=[through_onnx, through_c], ids=["onnx", "c"])
def run(request, tmp_path):
    return lambda classifier, rows: request.param(classifier, rows, tmp_path)


def assert_faithful(run, classifier, rows):
    expected = classifier.predict(classifier.schema.parse_rows(rows))
    labels, probabilities = run(classifier, rows)
    np.testing.assert_allclose(probabilities, expected.probabilities, atol=1e-4, rtol=0)
    assert labels == [classifier.classes[index] for index in expected.decisions]


@pytest.mark.parametrize("name", ALGORITHMS)
def test_every_kind_over_numbers(run, name):
    assert_faithful(run, fitted(name, NUMERIC), fresh_rows())


@pytest.mark.parametrize("name", ["prototype-full", "rbf", "mlp", "maxent", "rules", "committee"])
def test_onnx_over_numbers_and_categories(name):
    assert_faithful(through_onnx, fitted(name, MIXED), fresh_rows())


@pytest.mark.parametrize("count", [0, 1])
@pytest.mark.parametrize("name", ["rules", "committee"])
def test_onnx_takes_any_number_of_rows(name, count):
    assert_faithful(through_onnx, fitted(name, MIXED), fresh_rows()[:count])


def coded_committee(*columns):
    """Validated, so that it holds the sum of its folds."""
    features = {"include": columns, "types": {"shop": "numeric"}}
    members = [
        ALGORITHMS["trees"] | {"interactions": True},
        ALGORITHMS["mlp-layers"] | {"interactions": True},
    ]
    algorithm = {"kind": "committee", "members": members}
    return fit(coded_table(), algorithm, features=features, validation={"folds": 4})


def groupings(classifier):
    parts = classifier.encoding.parts
    return {frozenset(names) for part in parts for names in getattr(part, "groupings", ())}


def coded_rows():
    rows = as_rows(coded_table(200, seed=1))
    odd = [{"shop": shop} for shop in (None, -0.0, -1, 0.15, 0.1 + 1e-12, 999, 1e300)]
    odd += [{"town": "elsewhere"}, {"trade": "new"}, {"trade": None}, {"town": " TOWN 3"}]
    return [row | change for row in rows[:5] for change in odd] + rows


def test_statistics_of_a_number_that_is_a_code(run):
    classifier = coded_committee("shop", "noise")
    assert groupings(classifier) == {frozenset(["shop"])}
    assert_faithful(run, classifier, coded_rows())


def test_onnx_over_statistics_of_categories_and_their_pairs():
    classifier = coded_committee("shop", "noise", "town", "trade")
    assert groupings(classifier) >= {frozenset(["town"]), frozenset(["town", "trade"])}
    assert_faithful(through_onnx, classifier, coded_rows())


@pytest.mark.parametrize("tolerance", [1, -1], ids=["single", "double"])
def test_a_row_at_a_threshold_goes_the_engines_way(run, tolerance, monkeypatch):
    monkeypatch.setattr(rounding, "_TOLERANCE_FOR_SINGLE", tolerance)
    classifier = fitted("trees", ("width",))
    (numbers,), trees = classifier.encoding.parts, classifier.members[0].structure
    edges = trees.thresholds.astype(float)[:, None] * (1 + np.arange(-8, 9) * 2e-8)
    widths = (edges / numbers.factor + numbers.centre).ravel().tolist()
    assert_faithful(run, classifier, [{"width": width} for width in widths])


def test_trees_that_found_nothing_to_ask(run):
    cells = {"x": [1.0] * 39 + [2.0], "w": [1] * 39 + [0], "label": ["a", "b"] * 20}
    classifier = fit(cells, ALGORITHMS["trees"], weight_column="w")
    assert_faithful(run, classifier, as_rows(cells))


def test_leaves_take_a_byte_each():
    classifier = fit(table(), {"kind": "trees", "trees": 100}, features={"include": NUMERIC})
    leaves = classifier.members[0].structure.leaves.size
    assert len(to_onnx(classifier)) < 1.5 * leaves
    assert stated_bytes(to_c(classifier, "model"), "CONSTANT") < 1.5 * leaves


@pytest.mark.parametrize("scaling", ["standard", "rank", "shared", "none"])
def test_every_scaling_with_two_classes(run, scaling):
    cells = table()
    cells["label"] = [label == "ash" for label in cells["label"]]
    algorithm = {"kind": "maxent", "scaling": scaling}
    classifier = fit(cells, algorithm, features={"include": ["width", "height", "noise"]})
    assert_faithful(run, classifier, fresh_rows())


@pytest.mark.parametrize("name", ["prototype", "maxent"])
def test_calibration_and_costs_are_inside(run, name):
    plain = fitted(name, NUMERIC)
    tilted = replace(
        plain,
        calibration=Calibration(0.4, np.float32([0.5, 0, -1])),
        decision_costs=np.float32([[0, 1, 1], [9, 0, 9], [1, 1, 0]]),
    )
    assert run(tilted, fresh_rows())[0] != run(plain, fresh_rows())[0]
    assert_faithful(run, tilted, fresh_rows())


@pytest.mark.parametrize("name", ["prototype-full", "rbf-full", "mlp", "rules", "committee"])
def test_double_precision(run, name, monkeypatch):
    monkeypatch.setattr(rounding, "_TOLERANCE_FOR_SINGLE", -1)
    assert "expf" not in to_c(fitted(name, NUMERIC), "model")
    assert_faithful(run, fitted(name, NUMERIC), fresh_rows())


def test_a_class_without_a_prototype(run):
    cells = table()
    cells["weight"] = [float(label != "birch") for label in cells["label"]]
    settings = {"weight_column": "weight", "features": {"include": NUMERIC}}
    classifier = fit(cells, ALGORITHMS["prototype"], **settings)
    assert 1 not in classifier.members[0].structure.cell_classes
    assert_faithful(run, classifier, fresh_rows())


def with_indicators(*clauses):
    alone = [{"when": [clause]} for clause in clauses]
    return fit(table(), {"kind": "maxent", "indicators": [*alone, {"when": clauses[:3]}]})


def test_every_condition_on_numbers(run):
    classifier = with_indicators(
        *({"column": "noise", "op": op, "value": 0.1} for op in ("!=", "<=", ">=", "<", ">", "==")),
        {"column": "noise", "op": "in", "value": [-0.3, 0.2, 0.5]},
        {"column": "height", "op": "!=", "value": 1},
        {"column": "height", "op": "missing"},
    )
    assert_faithful(run, classifier, fresh_rows())


def test_every_condition_on_categories_however_it_is_spelt():
    classifier = with_indicators(
        {"column": "colour", "op": "==", "value": "rEd"},
        {"column": "colour", "op": "!=", "value": "green"},
        {"column": "colour", "op": "in", "value": ["BLEU FONCÉ", "red"]},
        {"column": "colour", "op": "contains", "value": "U F"},
        {"column": "colour", "op": "starts_with", "value": "RE"},
        {"column": "colour", "op": "missing"},
    )
    assert_faithful(through_onnx, classifier, fresh_rows())


def test_a_number_declared_to_mean_missing(run):
    plain = fitted("maxent", NUMERIC)
    columns = tuple(
        Column("height", "numeric", Reading(missing=("-999", "none", "0")))
        if c.name == "height"
        else c
        for c in plain.schema.columns
    )
    rows = [row | {"height": gap} for row in fresh_rows()[:20] for gap in (-999, 0.0, None, 2)]
    assert_faithful(run, replace(plain, schema=replace(plain.schema, columns=columns)), rows)


def test_a_narrow_sparse_block(run):
    block = 5 * random_array((200, 12), density=0.3, rng=0).tocsr()
    labels = (block[:, [0, 1]].sum(axis=1) > 1).astype(int)
    indicators = [{"when": [{"column": "feature2", "op": ">", "value": 0.7}]}]
    algorithm = {"kind": "maxent", "indicators": indicators, "use_columns": True}
    classifier = fit({"label": labels}, algorithm, block)
    rows = as_rows({f"feature{n + 1}": c.tolist() for n, c in enumerate(block.toarray().T)})
    assert_faithful(run, classifier, rows)


def test_a_sparse_block_whose_columns_are_mostly_empty(run):
    cells = np.zeros((200, 40))
    cells[:, 3::9] = 5 * random_array((200, 5), density=0.5, rng=0).toarray()
    classifier = fit(
        {"label": (cells[:, 12] > 1).astype(int)}, {"kind": "maxent"}, csr_array(cells)
    )
    assert classifier.encoding.width == 5
    rows = as_rows({f"feature{n + 1}": (c + 1).tolist() for n, c in enumerate(cells.T)})
    assert_faithful(run, classifier, rows)


def awkward_table(columns):
    cells = table()
    labels = dict(zip(["ash", "birch", "cedar"], ['%s "x"\\', "é9 ??!", "-1"], strict=True))
    named = {name: cells[column] for name, column in zip(AWKWARD, columns, strict=True)}
    return named | {"y": [labels[label] for label in cells["label"]]}


def test_awkward_names_and_labels(run):
    cells = awkward_table(NUMERIC)
    assert_faithful(run, fit(cells, ALGORITHMS["maxent"], target="y"), as_rows(cells))


def test_onnx_inputs_keep_clear_of_its_own_names():
    cells = awkward_table(["width", "height", "colour", "noise"])
    classifier = fit(cells, ALGORITHMS["maxent"], target="y")
    inputs = onnx.load_from_string(to_onnx(classifier)).graph.input
    assert [each.name for each in inputs] == [*AWKWARD[:2], "label_", "v0"]
    assert_faithful(through_onnx, classifier, as_rows(cells))


@pytest.mark.parametrize(("name", "prefix"), [("3d-é", "model_3d"), ("日本", "model"), ("_X", "x")])
def test_any_name_makes_a_c_identifier(name, prefix):
    assert f"int {prefix}_predict(" in to_c(fitted("maxent", NUMERIC), name)


def test_the_stated_constant_bytes_are_the_compilers(tmp_path):
    classifier = fitted("prototype-full", NUMERIC)
    through_c(classifier, fresh_rows(), tmp_path)
    symbols = subprocess.check_output(["nm", "-S", tmp_path / "main.o"], text=True)
    tables = sum(int(size, 16) for size in re.findall(r"(\w+) [rd] (?:k\d|names)", symbols))
    text = sum(len(name) + 1 for name in (*NUMERIC, *classifier.classes))
    assert 0.9 <= (tables + text) / stated_bytes(to_c(classifier, "model"), "CONSTANT") <= 1


def test_other_column_types_are_refused_by_name():
    with pytest.raises(CannotExport, match=r"note.*opened.*text and datetime"):
        to_onnx(fitted("maxent", EVERYTHING))
    with pytest.raises(CannotExport, match=r"numeric columns only.*colour"):
        to_c(fitted("maxent", MIXED), "model")


def test_a_model_that_rounding_sways_is_refused():
    cells = table()
    cells["width"] = [width + 1e6 for width in cells["width"]]
    classifier = fit(cells, {"kind": "maxent", "scaling": "none"}, features={"include": ["width"]})
    with pytest.raises(CannotExport, match="Rounding"):
        to_onnx(classifier)


def test_so_is_one_whose_large_columns_cancel_each_other():
    start, length = np.random.default_rng(0).normal(size=(2, 300))
    cells = {"start": 1e5 + 100 * start, "end": 1e5 + 100 * start + length, "label": length > 0}
    classifier = fit(cells, {"kind": "maxent", "scaling": "none", "intercept": False, "l2": 1})
    with pytest.raises(CannotExport, match="Rounding"):
        to_c(classifier, "model")
