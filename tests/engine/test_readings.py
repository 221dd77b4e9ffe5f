"""A cell with two readings is not guessed, spellings that differ stay apart, strange rows warn."""

import json
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from annealed_engine.columns.dates import write_date
from annealed_engine.columns.inference.choice import choose_features
from annealed_engine.columns.inference.memory import as_source
from annealed_engine.columns.labels import read_labels
from annealed_engine.columns.options import FeatureOptions, LabelOptions
from annealed_engine.errors import EngineError
from annealed_engine.export import native
from annealed_engine.model import Model, load
from tests.engine.fitted import fit
from tests.exports import run_onnx
from tests.service.datasets.reading import read, refusal
from tests.stored.write import HERE

LINEAR = {"kind": "maxent", "l2": 0.01}
RULES = {"kind": "maxent", "l2": 0.01, "induce": {"max_features": 6}, "use_columns": False}
RNG = np.random.default_rng(0)


def as_csv(cells, name="x", delimiter=","):
    return f"{name}{delimiter}y\n" + "".join(f'"{cell}"{delimiter}a\n' for cell in cells)


def column(cells, name="x", delimiter=",", **options):
    table = read(as_csv(cells, name, delimiter), header=True, units_row=False, **options)
    return table.types[name], table.column(name)


def model_of(cells, labels, algorithm=LINEAR, **settings):
    return Model(fit({"x": list(cells), "label": list(labels)}, algorithm, **settings))


def answer(model, *cells):
    found = model.predict([{"x": cell} for cell in cells])
    return found.labels, [notice.code for notice in found.warnings]


def features(cells, labels, name="x", **options):
    source = as_source({name: cells, "noise": RNG.normal(size=len(labels)), "label": labels})
    schema, notices = choose_features(source, "label", FeatureOptions(**options))
    return {each.name: each.type for each in schema.columns}.get(name), [n.code for n in notices]


def days(*texts):
    return "datetime", [f"{text}T00:00:00Z" for text in texts]


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("x", ["6,718", "776", "26,822"], ("numeric", [6718, 776, 26822])),
        ("x", ["<0.5", "1.7", "2.25", ">200"], ("numeric", [0.25, 1.7, 2.25, 200])),
        ("x", ["7,4", "6,5", "8"], ("numeric", [7.4, 6.5, 8])),
        ("x", ["120", "35-", "7"], ("numeric", [120, -35, 7])),
        ("x", ["$5", "7", "9 USD"], ("numeric", [5, 7, 9])),
        ("x", ["12%", "0", "15%"], ("numeric", [0.12, 0, 0.15])),
        ("x", ["59:30", "1:02:15", "48:00"], ("numeric", [3570, 3735, 2880])),
        ("x", ["1:23.5", "1:19.25"], ("numeric", [83.5, 79.25])),
        ("x", ["14:30"], ("datetime", ["1970-01-01T14:30:00Z"])),
        ("x", ["13/01/45", "14/02/72", "15/03/03"], days("1945-01-13", "1972-02-14", "2003-03-15")),
        ("x", ["4-Mar-58"], days("1958-03-04")),
        ("x", ["1/13/19", "2/14/30"], days("2019-01-13", "2030-02-14")),
        ("x", ["99/12/31", "00/01/02"], days("1999-12-31", "2000-01-02")),
        ("order_date", [20251231, 20260101], days("2025-12-31", "2026-01-01")),
        ("order_date", [20251231, 20251299], ("numeric", [20251231, 20251299])),
        ("day", [45658, 45673], days("2025-01-01", "2025-01-16")),
        ("createdAt", [1735689600], days("2025-01-01")),
        ("born", [-86400000, 1735689600000], days("1969-12-31", "2025-01-01")),
        ("timestamp", [20251231143000], ("datetime", ["2025-12-31T14:30:00Z"])),
        *(
            (name, [45658, 45673], ("numeric", [45658, 45673]))
            for name in (
                "income",
                "steps_per_day",
                "sales_to_date",
                "start_balance",
                "on_hand",
                "full_time_pay",
                "run_time",
                "update_count",
                "birth_weight",
            )
        ),
        ("day", [1, 31], ("numeric", [1, 31])),
    ],
)
def test_the_likeliest_reading_is_taken(name, cells, expected):
    assert column(cells, name) == expected


@pytest.mark.parametrize(
    "cells",
    [
        ["1,2", "2,3", "1", "1,4"],
        ["1,2", "2", "1"],
        ["1-", "2", "2-", "3"],
        ["(1)", "(2)", "3"],
        ["<5", "5", ">5"],
        ["038.11", "38.11", "250.0", "250.00"],
        [*map(str, range(400, 460)), "250.01", "V45"],
    ],
)
def test_codes_stay_as_written(cells):
    assert column(cells) == ("categorical", cells)
    assert as_source({"x": cells}).columns[0].distinct == len(cells)


def test_a_year_first_is_not_taken_for_a_day():
    cells = [f"25/03/{day:02}" for day in range(1, 29)]
    found = read(as_csv(cells))
    assert found.warnings == ["ambiguous_date"] or found.column("x")[0] == "2025-03-01T00:00:00Z"
    assert column(cells, date_order="ymd")[1][0] == "2025-03-01T00:00:00Z"


def test_types_makes_any_count_a_date_and_any_date_a_number():
    for cell in 20250101, 45658, 1735689600, 1735689600000, 1735689600000000000:
        assert column([cell], types={"x": "datetime"}) == days("2025-01-01")
    assert column([45658], "day", types={"day": "numeric"}) == ("numeric", [45658])
    assert column(["45658.75"], "day")[1] == ["2025-01-01T18:00:00Z"]
    assert read(json.dumps([{"at": 1735689600000}])).types == {"at": "datetime"}


@pytest.mark.parametrize(
    ("cells", "options", "code"),
    [
        (["31122025"], {"types": {"x": "datetime"}}, "invalid_value"),
        (["12%", "15"], {}, "mixed_units"),
        (["12,50", "2.5"], {}, "ambiguous_number"),
        (["1.5"], {"date_order": "dmy"}, "option_does_not_apply"),
        (["1.5"], {"decimal": {"y": ","}}, "option_does_not_apply"),
        (["2025-01-01"], {"date_order": {"y": "dmy"}}, "option_does_not_apply"),
    ],
)
def test_refusals(cells, options, code):
    assert refusal(as_csv(cells), **options).code == code


def test_training_refuses_a_column_in_doubt_unless_it_is_not_read_as_dates():
    cells, labels = ["03/04/2026", "05/06/2026"] * 5, ["a", "b"] * 5
    with pytest.raises(EngineError, match="date_order"):
        features(cells, labels)
    assert features(cells, labels, exclude=["x"])[0] is None
    assert features(cells, labels, types={"x": "categorical"})[0] == "categorical"


def test_a_short_year_is_read_near_the_years_of_training():
    born = [f"{year}-01-13" for year in range(1940, 2000, 2)]
    schema = model_of(born, ["old"] * 15 + ["young"] * 15).classifier.schema
    assert write_date(schema.parse_rows([{"x": "13/01/50"}]).numbers[0, 0]).startswith("1950")


def test_a_birth_is_judged_by_its_year_and_not_its_day():
    born = [f"{13 + n % 15}/{1 + n % 12:02}/{(45 + 2 * n) % 100:02}" for n in range(30)]
    model = model_of(born, ["senior"] * 9 + ["adult"] * 21)
    assert answer(model, "1950-01-01", "15/06/50", "15/06/01")[0] == ["senior", "senior", "adult"]


def test_a_request_is_read_by_what_it_proves_and_else_by_the_model():
    cells = {
        "a": ["20,50", "7,25"] * 5,
        "b": ["1,5", "2,0"] * 5,
        "n": [5, 7] * 5,
        "label": "xy" * 5,
    }
    schema = fit(cells | {"label": list(cells["label"])}, LINEAR).schema

    def parsed(*rows):
        return schema.parse_rows(rows, columns=["a", "b", "n"]).numbers.tolist()

    assert parsed(["1.250", "2,125", "1.000"]) == [[1250, 2.125, 1000]]
    assert parsed(["1.250", "2.5", "1.000"]) == [[1.25, 2.5, 1]]
    assert parsed([1.125, "2,5", 1]) == [[1.125, 2.5, 1]]
    with pytest.raises(EngineError, match="different decimal marks"):
        parsed(["12,50", 1, 1], ["2.5", 1, 1])


@pytest.mark.parametrize("algorithm", [LINEAR, RULES])
@pytest.mark.parametrize("cells", [["AA", "Aa", "aa"], ["3.1", "3.10", "3.2"], ["7", "07", "007"]])
def test_spellings_that_the_label_depends_on_stay_apart(cells, algorithm):
    model = model_of(cells * 12, "abc" * 12, algorithm)
    assert answer(model, *cells) == (["a", "b", "c"], [])
    assert run_onnx(model.to_onnx(), [{"x": f" {cell}\t"} for cell in cells])[0] == ["a", "b", "c"]


def test_careless_spellings_stay_one():
    labels = RNG.choice(["a", "b"], 200)
    model = model_of(RNG.choice(["Yes", "yes", "no"], 200), labels)
    assert model.classifier.encoding.width == 2
    assert features(np.where(labels == "a", "1", "1.0"), labels)[0] is None
    prices = RNG.integers(10, 40, 200) / 10
    cells = [
        f"{n:.2f}" if label == "a" else str(n) for n, label in zip(prices, labels, strict=True)
    ]
    assert features(cells, labels)[0] == "numeric"
    versions = np.where(labels == "a", "3.1", "3.10")
    assert features(versions, labels) == ("categorical", ["numbers_as_codes"])


@pytest.mark.parametrize("algorithm", [LINEAR, RULES])
@pytest.mark.parametrize(
    ("trained", "asked"),
    [
        (["03", "14"], [3, "14.0"]),
        (["3", "x"], ["003", "X"]),
        (["True", "False"], [1, "0"]),
        (["McAllen ", "Dallas"], ["mcALLEN ", "\xa0Dallas"]),
    ],
)
def test_a_looser_spelling_meets_the_one_category_that_claims_it(trained, asked, algorithm):
    model = model_of(trained * 12, "ab" * 12, algorithm)
    assert answer(model, *asked) == (["a", "b"], [])
    assert run_onnx(model.to_onnx(), [{"x": str(cell)} for cell in asked])[0] == ["a", "b"]


def test_a_spelling_that_two_categories_claim_is_unknown():
    assert answer(model_of(["03", "003"] * 12, "ab" * 12), 3)[1] == ["unknown_value"]


def test_a_new_code_among_diagnoses_is_unknown_and_not_refused():
    codes = [*map(str, range(400, 440)), "250.01", "V45"] * 3
    assert answer(model_of(codes, "ab" * 63), "V51")[1] == ["unknown_value"]


def test_classes_stay_apart():
    def classes(cells, **options):
        return read_labels(as_source({"y": cells}), "y", LabelOptions(**options)).classes

    assert classes(["250.0", "250.00", "1", "1.0"]) == ("1", "250.0", "250.00")
    assert classes([".", "?", "!"], missing=[]) == ("!", ".", "?")
    assert classes([".", "?", "!"]) == ("!", ".")


def test_lists_of_tags_are_no_classes_unless_declared():
    tags = ["a", "a;b", "b;c"] * 4
    with pytest.raises(EngineError, match="lists of tags"):
        features(["u", "v"] * 6, tags)
    assert features(["u", "v"] * 6, tags, types={"label": "categorical"})[0]
    for classes in ["Yes", "Yes, often", "No"], ["Bill|Refund", "Bill|Copy", "Bill"]:
        assert features(["u", "v"] * 6, classes * 4)[0]


def test_what_looks_like_an_identifier_is_kept_if_it_predicts():
    counts, labels = np.arange(1, 201), ["fine"] * 150 + ["worn"] * 50
    kept = "numeric", ["possible_row_order"]
    assert features(counts, labels, "cycle") == features(counts, labels, "cycle_no") == kept
    assert features(counts, labels, "id") == (None, ["counter_columns"])
    levels = RNG.choice(1000, 24, replace=False)
    assert features(levels, np.where(levels > 500, "hi", "lo"), "NO") == kept


@pytest.mark.parametrize("algorithm", [LINEAR, RULES])
def test_strange_numbers_get_a_warning_that_quotes_no_training_value(algorithm):
    model = model_of([f"{n}%" for n in range(2, 100, 4)], "a" * 13 + "b" * 12, algorithm)
    assert answer(model, "12%", 0.9, "120%") == (["a", "b", "b"], [])
    assert answer(model, None)[1] == ["unexpected_missing"]
    (notice,) = model.predict([{"x": 0.5}, {"x": 12}]).warnings
    assert notice.code == "out_of_range"
    assert [c for c in notice.detail if c.isdigit()] == ["2"]


def test_a_gap_is_strange_only_where_training_had_none():
    assert answer(model_of(["u", "NA"] * 9, "ab" * 9), None)[1] == ["unexpected_missing"]
    assert answer(model_of(["u", None] * 9, "ab" * 9), None)[1] == []
    assert answer(model_of([1.5, 2, None] * 6, "ab" * 9), None, 2)[1] == []


def test_another_unit_is_refused_and_a_new_one_is_pointed_out():
    prices, labels = np.arange(20, 90, 3), "a" * 12 + "b" * 12
    dollars = model_of([f"${n}" for n in prices], labels)
    assert answer(dollars, "80 USD", 25) == (["b", "a"], [])
    with pytest.raises(EngineError, match="is in ¥"):
        answer(dollars, "¥900")
    assert answer(model_of(prices, labels), "$80") == (["b"], ["unexpected_unit"])
    assert answer(model_of(prices, labels), 0.8)[1] == ["out_of_range"]


def test_an_offset_unlike_trainings_gets_a_warning():
    times = [f"2025-03-{day:02}T{hour:02}:00" for day in range(1, 9) for hour in (2, 14)]
    local = model_of(times, "ab" * 8)
    assert answer(local, "2027-04-01T14:00", "2025-04-01T14:00Z", "2025-04-01T14:00+00:00")[1] == []
    assert answer(local, "2025-04-01T14:00-08:00")[1] == ["unexpected_unit"]
    moment = datetime(2025, 4, 1, 14, tzinfo=timezone(timedelta(hours=-8)))
    for cell, count in (moment, 1), (moment.astimezone(UTC), 0):
        assert len(local.predict(pa.table({"x": [cell]})).warnings) == count
    zoned = model_of([f"{time}-08:00" for time in times], "ab" * 8)
    assert answer(zoned, "2025-04-01T14:00+01:00")[1] == []
    assert answer(zoned, "2025-04-01T14:00")[1] == ["unexpected_unit"]


def test_a_stored_model_without_ranges_does_not_warn():
    model = load(HERE / "models-1" / "maxent.annealed")
    assert model.predict([{}], absent="missing").warnings == []


def test_a_named_index_is_a_column():
    frame = pd.DataFrame({"x": [1.5, 9.5]}).set_index("x")
    assert model_of([1.5, 9.5] * 9, "ab" * 9).predict(frame).labels == ["a", "b"]


def test_a_decimal_comma_is_not_applied_to_true_numbers():
    rows = [{"true": 1.125, "text": "1.125"}, {"true": 2.5, "text": "2.500"}]
    assert read(json.dumps(rows), decimal=",").rows[0] == {"true": 1.125, "text": 1125}


def test_two_decimal_marks_are_refused_in_text_of_any_format():
    assert refusal(json.dumps([{"x": "7,5"}, {"x": "2.5"}])).code == "ambiguous_number"
    assert read(json.dumps([{"x": "7,5"}, {"x": 2.5}])).column("x") == [7.5, 2.5]


def test_a_frame_of_text_is_read_as_its_upload_is():
    assert as_source({"x": ["1.125", "7,5"]}).columns[0].maximum == 1125
    assert as_source({"x": [1.125, "7,5"]}).columns[0].maximum == 7.5


def test_a_constant_column_in_doubt_blocks_nothing():
    cells = {"exported": ["03/04/2026"] * 4, "x": [1.5, 2, 3, 4], "label": list("abab")}
    assert choose_features(as_source(cells), "label")[0].names == ("x",)


def test_stray_words_that_the_label_tells_apart_stay_apart():
    cells = ["<LOD"] * 20 + ["refused"] * 20 + [f"{each:.2f}" for each in np.linspace(1, 9, 160)]
    labels = ["clean"] * 20 + ["unknown"] * 20 + ["clean"] * 60 + ["dirty"] * 100
    model = load(native.dump(model_of(cells, labels).classifier))
    assert answer(model, "<lod", "refused", 8) == (["clean", "unknown", "dirty"], [])
    table = pa.table({"x": ["<LOD", "refused", "8"] * 30})
    assert model.predict(table).labels[:3] == ["clean", "unknown", "dirty"]
    alike = model_of(cells, ["unknown"] * 40 + labels[40:])
    assert not alike.classifier.schema.columns[0].reading.stand_ins


def test_pairs_of_tags_are_lists_though_one_tag_never_comes_first():
    with pytest.raises(EngineError, match="lists of tags"):
        features([1.5, 2, 3] * 4, ["a;b", "a;c", "b;c"] * 4)
