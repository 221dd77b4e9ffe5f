from dataclasses import replace
from functools import cache, partial
from itertools import pairwise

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


def through_single(classifier, rows, folder):
    return run_c(to_c(classifier, "My model!", "single"), rows, folder)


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
def test_numbers_and_categories(run, name):
    assert_faithful(run, fitted(name, MIXED), fresh_rows())


@pytest.mark.parametrize("count", [0, 1])
@pytest.mark.parametrize("name", ["rules", "committee"])
def test_onnx_takes_any_number_of_rows(name, count):
    assert_faithful(through_onnx, fitted(name, MIXED), fresh_rows()[:count])


@cache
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


def test_statistics_of_categories_and_their_pairs(run):
    classifier = coded_committee("shop", "noise", "town", "trade")
    assert groupings(classifier) >= {frozenset(["town"]), frozenset(["town", "trade"])}
    assert_faithful(run, classifier, coded_rows())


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
    assert 1 not in classifier.members[0].structure.output_classes
    assert_faithful(run, classifier, fresh_rows())


def with_indicators(*clauses):
    alone = [{"when": [clause]} for clause in clauses]
    together = [{"when": clauses[:3]}] * (len(clauses) > 1)
    return fit(table(), {"kind": "maxent", "indicators": [*alone, *together]})


def test_every_condition_on_numbers(run):
    classifier = with_indicators(
        *({"column": "noise", "op": op, "value": 0.1} for op in ("!=", "<=", ">=", "<", ">", "==")),
        {"column": "noise", "op": "in", "value": [-0.3, 0.2, 0.5]},
        {"column": "height", "op": "!=", "value": 1},
        {"column": "height", "op": "missing"},
    )
    assert_faithful(run, classifier, fresh_rows())


def test_every_condition_on_categories_however_it_is_spelt(run):
    classifier = with_indicators(
        {"column": "colour", "op": "==", "value": "rEd"},
        {"column": "colour", "op": "!=", "value": "green"},
        {"column": "colour", "op": "in", "value": ["BLEU FONCÉ", "red"]},
        {"column": "colour", "op": "starts_with", "value": "RE"},
        {"column": "colour", "op": "missing"},
    )
    assert_faithful(run, classifier, fresh_rows())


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


def test_text_is_refused_by_name(run):
    with pytest.raises(CannotExport, match=r"note.*as text.*algorithm.export"):
        run(fitted("maxent", EVERYTHING), [])


def test_a_fragment_of_a_category_goes_into_onnx_alone():
    classifier = with_indicators({"column": "colour", "op": "contains", "value": "U F"})
    assert_faithful(through_onnx, classifier, fresh_rows())
    with pytest.raises(CannotExport, match=r"u f.*colour|U F.*colour"):
        to_c(classifier, "model")


def with_missing_word(classifier, word):
    columns = tuple(each.read_by(missing=(word,)) for each in classifier.schema.columns)
    return replace(classifier, schema=replace(classifier.schema, columns=columns))


@cache
def dated(name):
    return with_missing_word(fit(dated_table(), ALGORITHMS[name]), "1900-01-01")


def dated_table():
    rng = np.random.default_rng(0)
    opened = 1_600_000_000 + rng.integers(3 * 365 * 86_400, size=400)
    closed = opened + rng.integers(40 * 86_400, size=400)
    spelt = [np.datetime_as_string(each.astype("M8[s]")).tolist() for each in (opened, closed)]
    spelt[1][::9] = [None] * len(spelt[1][::9])
    leaning = np.sin(opened / 86_400 * 2 * np.pi) + (closed - opened) / 2e6 + rng.normal(size=400)
    return {"opened": spelt[0], "closed": spelt[1], "label": leaning > 1}


@pytest.mark.parametrize("name", ["committee", "rules"])
@pytest.mark.parametrize("through", [through_onnx, through_c, through_single])
def test_dates_in_any_century(name, through, tmp_path):
    classifier = dated(name)
    edges = ["1600-02-29", "1900-01-01", "1900-02-28T23:00:01", "1969-12-31T23:59:59", "1970-01-01"]
    edges += ["2000-02-29T12:00", "2023-12-31T23:59:59", "2024-02-29", "2100-03-01", "9999-12-31"]
    days = np.arange("2021-01-01", "2022-01-05", 3, "M8[D]").astype(str).tolist()
    moments = [*edges, None, *days, *dated_table()["opened"][:50]]
    rows = [{"opened": a, "closed": b} for a, b in pairwise(moments)]

    def in_seconds(classifier, rows):
        def seconds(text):
            return text and int(np.datetime64(text, "s").astype(int))

        sent = [{name: seconds(text) for name, text in row.items()} for row in rows]
        return through(classifier, sent, tmp_path)

    assert_faithful(in_seconds, classifier, rows)


@pytest.mark.parametrize("name", ["committee", "rules"])
def test_c_reads_a_category_as_the_service_does(name, tmp_path):
    levels = ["03", "3", "7", "-1.5", "true", "Größe", "Nan", "AB-1", "AB-2", "AC-1", None]
    rng = np.random.default_rng(0)
    drawn = rng.integers(len(levels), size=600)
    cells = {"code": [levels[at] for at in drawn], "label": rng.random(600) < drawn % 4 / 3}
    features = {"types": {"code": "categorical"}}
    classifier = with_missing_word(fit(cells, ALGORITHMS[name], features=features), "n/k")
    others = ["007", "+7.00", "7,0", "-01.50", "TRUE", "1", "GRÖSSE", "größe", "NaN", "nAn", "N/K"]
    others += [" ab-1\t", "AB-9", "A", "", " ", "?", "#N/A", "70", "7.01", "7.", "-", "9" * 50]
    rows = [{"code": each} for each in [*levels, *others]]
    assert_faithful(partial(through_c, folder=tmp_path), classifier, rows)


def test_any_white_space_around_a_category_is_ignored(run):
    spaces = [letter for letter in map(chr, range(0x3001)) if letter.isspace()]
    # These are no spaces, but in UTF-8 they share bytes with some.
    others = ["à", "…", "\u200b", "\u3001"]
    colours = [x for pad in spaces + others for x in (f"{pad}Red", f"bleu foncé{pad}{pad}", pad)]
    row = fresh_rows()[9]
    assert_faithful(run, fitted("maxent", MIXED), [row | {"colour": each} for each in colours])


def test_an_unseen_category_keeps_its_longest_known_prefix(run):
    clauses = [{"column": "colour", "op": "starts_with", "value": x} for x in ("g", "GRE", "bleu ")]
    classifier = with_indicators(*clauses, {"column": "colour", "op": "==", "value": "green"})
    colours = ["grey", "Gold", "green", "greener", "bleu clair", "bleu", "red", "x", None]
    assert_faithful(run, classifier, [fresh_rows()[9] | {"colour": each} for each in colours])


def test_a_category_of_which_only_its_absence_matters(run):
    indicators = [{"when": [{"column": "colour", "op": "missing"}]}]
    classifier = fit(table(), {"kind": "maxent", "indicators": indicators})
    assert_faithful(run, classifier, fresh_rows())


def test_a_number_that_is_no_code_is_an_unknown_category(tmp_path):
    classifier, row = coded_committee("town", "trade"), {"trade": "trade 1"}
    rows = [row | {"town": each} for each in ("elsewhere", -7, 50, 1e300, -np.inf)]
    assert len(np.unique(through_c(classifier, rows, tmp_path)[1], axis=0)) == 1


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
