from itertools import pairwise

import numpy as np
import pytest
from pydantic import ValidationError
from scipy import sparse

from annealed_engine.columns.inference.memory import as_source
from annealed_engine.errors import InvalidSettings
from annealed_engine.explanations.listings import list_weights
from annealed_engine.export import native
from annealed_engine.features.conditions import Condition, describe
from annealed_engine.features.rules import Rules
from annealed_engine.learners.maxent.indicators import read_indicators
from annealed_engine.learners.maxent.induction.rounds import narrow
from annealed_engine.learners.maxent.induction.thresholds import roundest
from annealed_engine.learners.maxent.options import Indicator, MaxEntOptions
from annealed_engine.settings import TrainingSettings
from annealed_engine.training import Study, train
from tests.engine.tables import codes, predicted, study_of, trained

UNVALIDATED = {"method": "none"}
SPOTTY = {"column": "spots", "op": ">=", "value": 10}
ORDERS = {
    "amount": ["0.1", "5", "12", ""] * 5,
    "city": ["Oslo", "Bergen", "", "oslo "] * 5,
    "day": ["2024-01-01", "2024-06-01", "2025-01-01", ""] * 5,
    "note": ["Free entry", "freezing cold", "", "not free"] * 5,
    "label": ["1", "2"] * 10,
}
ORDER_TYPES = {"types": {"amount": "numeric", "note": "text"}}


def maxent(**options):
    return {"kind": "maxent", **options}


def features_of(classifier):
    return list(dict.fromkeys(each["feature"] for each in list_weights(classifier, 0, 10**6)))


def read(clause, label=None):
    study = study_of(ORDERS, features=ORDER_TYPES)
    indicator = Indicator(when=[clause], label=label)
    rules, _ = read_indicators([indicator], study.schema, study.classes)
    return Rules(tuple(rules)), study.examples.values


@pytest.mark.parametrize("classes", [["ripe", "unripe"], ["green", "ripe", "rotten"]])
def test_one_indicator_gives_the_observed_frequency_and_is_uniform_elsewhere(classes):
    others = [each for each in classes if each != "ripe"]
    labels = ["ripe"] * 17 + others[:1] * 3 + ["ripe"] * 2 + others * 9
    cells = {"spots": [10, 14] * 10 + [9] * (len(labels) - 20), "label": labels}
    algorithm = maxent(indicators=[{"when": [SPOTTY], "label": "ripe"}], intercept=False, l2=0)
    classifier = trained(cells, algorithm=algorithm, validation=UNVALIDATED).classifier

    spotty, plain = predicted(classifier, [{"spots": 12}, {"spots": 3}]).probabilities
    expected = [0.85 if each == "ripe" else 0.15 / len(others) for each in classes]
    np.testing.assert_allclose(spotty, expected, atol=1e-5)
    np.testing.assert_allclose(plain, 1 / len(classes), atol=1e-6)
    (weight,) = list_weights(classifier, 0, 10)
    assert (weight["feature"], weight["label"]) == ("spots >= 10", "ripe")
    assert weight["weight"] == pytest.approx(np.log(17 / 3 * len(others)), abs=1e-4)
    assert weight["empirical"] == pytest.approx(17 / len(labels))
    assert weight["expected"] == pytest.approx(17 / len(labels), abs=1e-5)


@pytest.mark.parametrize(
    ("column", "op", "value", "rows", "text"),
    [
        ("amount", "==", 0.1, [0], "amount == 0.1"),
        ("amount", "!=", "5", [0, 2], "amount != 5"),
        ("amount", "<", 5, [0], "amount < 5"),
        ("amount", "<=", 5, [0, 1], "amount <= 5"),
        ("AMOUNT", ">", 5, [2], "amount > 5"),
        ("amount", "in", [5, 12.0], [1, 2], "amount in [5, 12]"),
        ("amount", "missing", None, [3], "amount is missing"),
        ("day", ">=", "2024-06-01", [1, 2], "day >= 2024-06-01"),
        ("city", "==", "OSLO", [0, 3], "city == OSLO"),
        ("city", "!=", "Oslo", [1], "city != Oslo"),
        ("city", "in", ["Bergen", "Rome"], [1], "city in [Bergen, Rome]"),
        ("city", "starts_with", "os", [0, 3], 'city starts with "os"'),
        ("city", "missing", None, [2], "city is missing"),
        ("note", "contains", "FREE", [0, 1, 3], 'note contains "FREE"'),
        ("note", "has_word", "free", [0, 3], 'note has "free"'),
    ],
)
def test_each_operator(column, op, value, rows, text):
    rules, values = read({"column": column, "op": op, "value": value})
    assert describe(rules.rules[0]) == text
    for repeats in (1, 50):  # few rows and many are tested by different means
        many = values.take(np.tile(np.arange(4), repeats))
        expected = np.tile(np.isin(np.arange(4), rows), repeats)[:, None]
        np.testing.assert_array_equal(rules.encode(many), expected)
        np.testing.assert_array_equal(rules.encode_sparse(many).toarray(), expected)


@pytest.mark.parametrize(
    ("column", "op", "value", "label", "message"),
    [
        ("amont", ">", 1, None, r"when\[0\] names 'amont'.*Did you mean 'amount'"),
        ("label", "==", "1", None, "not among the features"),
        ("amount", ">", "lots", None, "'lots' is no value for the numeric 'amount'"),
        ("amount", "contains", "1", None, "does not apply"),
        ("city", "<", "M", None, "does not apply"),
        ("city", "==", "", None, "counts as missing"),
        ("note", "has_word", "two words", None, "not one word"),
        ("amount", ">", 1, 3, "label names the class 3, but the classes are '1', '2'"),
    ],
)
def test_an_indicator_that_cannot_apply_is_refused(column, op, value, label, message):
    with pytest.raises(InvalidSettings, match=message):
        read({"column": column, "op": op, "value": value}, label)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"use_columns": False}, "there must be indicators or induce"),
        ({"induce": {}, "scaling": "rank"}, "only with use_columns"),
        ({"indicators": [{"when": [SPOTTY | {"op": "in"}]}]}, "takes a list"),
        ({"indicators": [{"when": [SPOTTY | {"op": "missing"}]}]}, "takes no value"),
        ({"indicators": [{"when": [SPOTTY | {"value": None}]}]}, "takes a single value"),
    ],
)
def test_options_that_would_be_ignored_are_refused(options, message):
    with pytest.raises(ValidationError, match=message):
        MaxEntOptions(**options)


def test_indicators_stand_beside_columns_and_an_idle_one_is_named():
    def over(value):
        return [{"column": "amount", "op": ">", "value": value}]

    indicators = [{"when": over(1)}, {"when": over(99), "label": 1.0}]
    outcome = trained(
        ORDERS,
        features={"include": ["amount"], "types": {"amount": "numeric"}},
        algorithm=maxent(indicators=indicators, use_columns=True),
    )
    listed = {(each["feature"], each["label"]) for each in list_weights(outcome.classifier, 0, 99)}
    assert listed == {
        ("amount", "2"),
        ("amount is missing", "2"),
        ("amount > 1", "1"),
        ("amount > 1", "2"),
        ("amount > 99", "1"),
    }
    assert "idle_indicator" in codes(outcome)


def planted(rows=2_000, seed=0):
    """Each class but the last follows one rule, nine times in ten."""
    rng = np.random.default_rng(seed)
    age, region = rng.integers(18, 70, rows), rng.choice(list("abcdef"), rows)
    income = np.where(rng.random(rows) < 0.15, np.nan, rng.normal(50, 9, rows).round(2))
    note = [" ".join(rng.choice(["call", "me", "soon", "refund", "ok", "hi"], 2)) for _ in age]
    label = np.select(
        [np.isnan(income), (age >= 50) & (region == "c"), ["refund" in each for each in note]],
        ["gap", "old", "upset"],
        "rest",
    )
    label = np.where(rng.random(rows) < 0.1, rng.permutation(label), label)
    cells = {"age": age, "region": region.tolist(), "income": income, "note": note}
    return cells | {"noise": rng.normal(size=rows), "label": label.tolist()}


def test_induction_finds_planted_rules_in_the_users_terms():
    outcome = trained(
        planted(),
        algorithm=maxent(induce={"max_features": 3}),
        features={"types": {"note": "text"}},
    )
    found = {frozenset(text.split(" and ")) for text in features_of(outcome.classifier)}
    assert found == {
        frozenset(["income is missing"]),
        frozenset(['note has "refund"']),
        frozenset(["age >= 50", "region == c"]),
    }
    assert "noise" not in outcome.classifier.schema.names
    rounds = [step for step in outcome.trace["steps"] if step["phase"] == "induce"]
    assert [step["round"] for step in rounds] == list(range(1, len(rounds) + 1))

    loaded = native.load(native.dump(outcome.classifier))
    rows = [{"age": 60, "region": region, "income": 1, "note": "hi"} for region in ("C", "z")]
    prediction = predicted(loaded, rows)
    assert [loaded.classes[each] for each in prediction.decisions] == ["old", "rest"]
    assert "region" in prediction.notices[0].detail


def test_a_tail_and_a_gap_are_found_among_many_columns():
    rng = np.random.default_rng(0)
    cells = {f"x{place}": rng.integers(50, size=4_000).astype(float) for place in range(60)}
    cells["x40"][rng.random(4_000) < 0.05] = np.nan
    label = np.select([cells["x17"] >= 49, np.isnan(cells["x40"])], ["tail", "gap"], "rest")
    algorithm = maxent(induce={"max_features": 2})
    outcome = trained(
        cells | {"label": label.tolist()}, algorithm=algorithm, validation=UNVALIDATED
    )
    found = set(features_of(outcome.classifier)) - {"x40 is missing"}
    assert found in ({"x17 >= 49"}, {"x17 < 49"})


def test_max_conditions_limits_each_rule():
    algorithm = maxent(induce={"max_features": 12, "max_conditions": 1})
    classifier = trained(planted(600), algorithm=algorithm, validation=UNVALIDATED).classifier
    assert 3 <= len(features_of(classifier)) <= 12
    assert not any(" and " in text for text in features_of(classifier))


def test_an_interaction_with_no_main_effects_is_found():
    x, y = np.random.default_rng(0).normal(size=(2, 800))
    outcome = trained({"x": x, "y": y, "label": (x * y > 0).tolist()}, algorithm=maxent(induce={}))
    assert outcome.metrics["validation"]["error"] < 0.06


def test_held_out_likelihood_keeps_the_list_short_on_noise():
    rng = np.random.default_rng(0)
    cells = {name: rng.normal(size=600) for name in "abcd"} | {"label": rng.integers(2, size=600)}
    outcome = trained(cells, algorithm=maxent(induce={}))
    assert outcome.classifier.size["units"] <= 6
    assert outcome.metrics["validation"]["error"] > 0.42


def test_a_table_with_no_rule_to_find_gives_the_class_frequencies():
    cells = {"x": [1, 1, 1, 1, 2, 2, 2, 2] * 4, "label": ["a", "a", "a", "b"] * 8}
    classifier = trained(cells, algorithm=maxent(induce={}), validation=UNVALIDATED).classifier
    loaded = native.load(native.dump(classifier))
    assert list_weights(loaded, 0, 10) == []
    np.testing.assert_allclose(predicted(loaded, [{"x": 1}]).probabilities, [[0.75, 0.25]], 1e-4)


def test_a_few_telling_categories_are_found_among_tens_of_thousands():
    rng = np.random.default_rng(0)
    shop = np.where(rng.random(60_000) < 0.03, rng.integers(3, size=60_000), -1)
    names = np.where(shop < 0, rng.integers(3, 25_000, 60_000), shop).astype(str)
    label = rng.random(60_000) < np.where(shop < 0, 0.05, 0.9)
    classifier = trained(
        {"shop": names.tolist(), "label": label.tolist()},
        features={"types": {"shop": "categorical"}},
        algorithm=maxent(induce={"max_features": 3}),
        validation=UNVALIDATED,
    ).classifier
    assert sorted(features_of(classifier)) == ["shop == 0", "shop == 1", "shop == 2"]


def test_rare_pairs_of_categories_count_together():
    rng = np.random.default_rng(0)
    item, shop = rng.integers(120, size=2_200), rng.integers(4, size=2_200)
    label = rng.random(2_200) < rng.choice([0.05, 0.95], (120, 4))[item, shop]
    cells = {"item": [f"i{each}" for each in item], "shop": [f"s{each}" for each in shop]}
    outcome = trained(
        cells | {"label": label.tolist()},
        algorithm=maxent(induce={}, use_columns=True),
        validation={"method": "holdout"},
    )
    assert outcome.metrics["validation"]["error"] < 0.16


def test_rules_name_the_columns_of_a_sparse_block():
    block = sparse.random_array((1_000, 40), density=0.3, rng=0).tocsr()
    label = (block[:, [4]].toarray()[:, 0] > 0) & (block[:, [9]].toarray()[:, 0] > 0)
    settings = {"target": "label", "algorithm": maxent(induce={"max_features": 1})}
    settings["validation"] = {"method": "none"}
    source = as_source({"label": label.tolist()}, block)
    outcome = train(Study(source, TrainingSettings.model_validate(settings)))
    name = outcome.classifier.schema.sparse_name
    (text,) = features_of(outcome.classifier)
    assert set(text.split(" and ")) == {f"{name(4)} > 0", f"{name(9)} > 0"}


def test_narrowing_says_each_thing_once():
    def x(op, value):
        return Condition("x", "numeric", op, (value,))

    assert describe(narrow((x("<", 13),), x("<", 9))) == "x < 9"
    assert describe(narrow((x("<", 9),), x(">=", 2))) == "x >= 2 and x < 9"
    assert describe(narrow((x(">=", 2), x("<", 9)), x("==", 4))) == "x == 4"


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (27, 28, 28),
        (6849, 7298, 7000),
        (0.1234, 0.1311, 0.13),
        (-0.3, 0.2, 0),
        (1e300, 3e300, 2e300),
    ],
)
def test_thresholds_are_round(low, high, expected):
    assert roundest(low, high) == expected


def test_a_threshold_parts_any_two_numbers():
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=300) * 10.0 ** rng.integers(-320, 308, 300)
    numbers = np.unique([*numbers, *np.nextafter(numbers, np.inf), 1.79e308, -1.79e308]).tolist()
    for low, high in [*pairwise(numbers), (numbers[0], numbers[-1])]:
        assert low < roundest(low, high) <= high


def test_rules_warn_of_a_new_spelling_where_letter_case_tells_categories_apart():
    cells = {"code": ["ab", "AB", "cd"] * 40, "label": ["x", "y", "y"] * 40}
    indicators = [{"when": [{"column": "code", "op": "==", "value": "ab"}]}]
    algorithm = {"kind": "maxent", "l2": 1, "indicators": indicators}
    classifier = trained(cells, algorithm=algorithm, validation={"method": "none"}).classifier
    assert codes(predicted(classifier, [{"code": "ab"}, {"code": "AB"}, {"code": "CD"}])) == []
    assert codes(predicted(classifier, [{"code": "Ab"}])) == ["unknown_value"]
