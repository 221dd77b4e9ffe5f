"""`features.monotone` holds on any input, against data that is made to break it."""

from functools import cache, partial

import numpy as np
import pytest
from scipy.optimize import minimize

from annealed_engine.columns.dates import write_date
from annealed_engine.errors import InvalidSettings
from annealed_engine.estimators import TreeClassifier
from annealed_engine.export import native
from annealed_engine.learners.trees.ordering import put_in_order
from annealed_engine.model import Model
from annealed_engine.training import train
from tests.engine.fitted import as_rows
from tests.engine.tables import study_of, trained
from tests.exports import run_c, run_onnx

MONOTONE = {"debt": "increasing", "shop": "increasing", "income": "decreasing"}
DATED = MONOTONE | {"opened": "decreasing"}
NONE, HOLDOUT = {"method": "none"}, {"method": "holdout"}
TREES, RULES = {"kind": "trees", "trees": 60}, {"kind": "maxent", "induce": {"max_features": 12}}
_WRONG_WAY = [{"column": "income", "op": ">", "value": 3}]
JOBS = {
    "trees": (TREES, NONE),
    "maxent": ({"kind": "maxent", "scaling": "rank"}, NONE),
    "lasso": ({"kind": "maxent", "l1": 0.1, "induce": {}, "use_columns": True}, NONE),
    "rules": (RULES, NONE),
    "indicators": ({"kind": "maxent", "indicators": [{"when": _WRONG_WAY, "label": "bad"}]}, NONE),
    "committee": ({"kind": "committee", "members": [TREES, {"kind": "maxent"}]}, HOLDOUT),
    "taught": (RULES | {"distil": True}, NONE),
    "auto": ({"kind": "auto"}, HOLDOUT),
    "small": ({"kind": "auto", "max_bytes": 5000}, HOLDOUT),
    "device": ({"kind": "auto", "max_bytes": 1500, "export": "c"}, HOLDOUT),
}
DEAR = ("device", "taught", "auto", "small")
ROUNDING = 1e-6


def loans(count=700, seed=0):
    """Risk rises and falls with debt, a shop's number is a code, and income raises the risk."""
    rng = np.random.default_rng(seed)
    debt, shop = rng.normal(size=count), rng.integers(40, size=count)
    income, plan = rng.lognormal(size=count), rng.choice(["a", "b", "c"], count)
    days = rng.integers(1500, size=count)
    odds = 2 * np.sin(2 * debt) + debt * np.where(plan == "a", -1, 2) + np.log(income)
    odds += np.random.default_rng(0).choice([-2, 2], 40)[shop] + np.sin(days / 58) - days / 700
    return {
        "debt": np.where(rng.random(count) < 0.1, None, debt).tolist(),
        "shop": shop.tolist(),
        "income": income.tolist(),
        "plan": plan.tolist(),
        "opened": [write_date(1.6e9 + 86_400 * day) for day in days.tolist()],
        "closed": [write_date(1.6e9 + 86_400 * day) for day in rng.permutation(days).tolist()],
        "label": np.where(odds + rng.logistic(size=count) > 0, "bad", "good").tolist(),
    }


@cache
def model_of(job, positive="bad", dated=True):
    algorithm, validation = JOBS[job]
    features = {"monotone": DATED}
    if not dated:
        features = {"monotone": MONOTONE, "exclude": ["opened", "closed", "plan"]}
    asked = {"algorithm": algorithm, "validation": validation, "positive_class": positive}
    classifier = trained(loans(), features=features, **asked).classifier
    return Model(native.load(native.dump(classifier)))


def worst_move(model, directions, predict=None):
    """The largest step against a direction, over sweeps from far below the range to far above."""
    rng, worst = np.random.default_rng(1), 0
    rows = as_rows(loans(12, seed=1))
    rows[0] |= {"income": None, "shop": 1e9, "plan": "new"}
    far = np.outer([-1, 1], [50, 1e4, 1e7, 1e30, 3e38]).ravel()
    numbers = np.sort([*far, *rng.normal(size=60), *np.arange(0, 41, 0.5)]).tolist()
    dates = map(write_date, np.sort([0, 4e9, *rng.uniform(1.6e9, 1.73e9, 100)]).tolist())
    for name, direction in directions.items():
        sweep = list(dates) if name == "opened" else numbers
        tried = [row | {name: value} for row in rows for value in sweep]
        shares = (predict or model.predict)(tried)[1][:, model.classes.index(model.positive_class)]
        moves = np.diff(shares.reshape(len(rows), -1))
        worst = max(worst, (-moves if direction == "increasing" else moves).max())
    return worst


@pytest.mark.parametrize(
    "job", [pytest.param(job, marks=[pytest.mark.slow] * (job in DEAR)) for job in JOBS]
)
def test_no_input_moves_the_probability_the_wrong_way(job):
    assert worst_move(model_of(job), DATED) < ROUNDING


@pytest.mark.parametrize("job", ["trees", "rules"])
def test_directions_are_those_of_the_positive_class_and_are_still_learned(job):
    model = model_of(job, "good")
    assert worst_move(model, DATED) < ROUNDING
    assert worst_move(model, {"income": "increasing"}) > 0.1
    assert worst_move(model_of(job), {"debt": "decreasing"}) > 0.1


def test_without_the_setting_this_table_breaks_every_direction():
    classifier = trained(loans(), algorithm=TREES, validation=NONE).classifier
    assert all(worst_move(Model(classifier), dict([each])) > 0.02 for each in DATED.items())


@pytest.mark.parametrize(("job", "precision"), [("committee", "single"), ("maxent", "double")])
def test_exports_are_monotone_too(job, precision, tmp_path):
    model = model_of(job, dated=False)
    assert worst_move(model, MONOTONE, lambda rows: run_onnx(model.to_onnx(), rows)) < ROUNDING
    in_c = partial(run_c, model.to_c(precision=precision), folder=tmp_path)
    assert worst_move(model, {"debt": "increasing"}, in_c) < ROUNDING


def test_leaves_are_the_nearest_that_are_in_order():
    rng = np.random.default_rng(0)
    steps, curvatures, signs = rng.normal(size=16), rng.uniform(1, 9, 16), np.float32([1, 0, -1, 1])
    leaves, levels = np.nonzero(~np.arange(16)[:, None] >> np.arange(4) & 1)

    def rises(values):
        return (values[leaves | 1 << levels] - values[leaves]) * signs[levels]

    best = minimize(
        lambda values: curvatures @ (values - steps) ** 2,
        np.zeros(16),
        constraints={"type": "ineq", "fun": rises},
        tol=1e-10,
    )
    found = put_in_order(steps, curvatures, signs)
    assert rises(found).min() >= 0
    assert found == pytest.approx(best.x, abs=1e-2)


def test_maximum_entropy_reaches_the_constrained_optimum():
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(400, 8)) @ rng.normal(size=(8, 8))
    is_yes = numbers @ rng.normal(size=8) / 3 + rng.logistic(size=400) > 0
    cells = {f"x{n}": each for n, each in enumerate(numbers.T)}
    classifier = trained(
        cells | {"label": np.where(is_yes, "yes", "no").tolist()},
        algorithm={"kind": "maxent", "l2": 1, "scaling": "none"},
        features={"monotone": dict.fromkeys(list(cells)[:6], "increasing")},
        positive_class="yes",
        validation=NONE,
    ).classifier

    def loss(point):
        scores = numbers @ point[:-1] + point[-1]
        return (np.logaddexp(0, scores) - is_yes * scores).sum() + point[:-1] @ point[:-1] / 2

    best = minimize(loss, np.zeros(9), bounds=[(0, None)] * 6 + [(None, None)] * 3, tol=1e-12).x
    assert 0 < np.count_nonzero(best[:6]) < 6
    assert classifier.members[0].structure.weights[:, 0] == pytest.approx(best[:-1], abs=1e-3)
    assert classifier.summary["max_violation_beyond_penalty"] < 1e-4


_BAND = [{"column": "debt", "op": op, "value": 1} for op in (">=", "<=")]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"algorithm": {"kind": "prototype"}}, "'prototype' cannot guarantee"),
        ({"algorithm": {"kind": "auto", "kinds": ["rbf"]}}, "'rbf' cannot guarantee"),
        ({"algorithm": {"kind": "committee", "members": [TREES, {"kind": "mlp"}]}}, "'mlp' cannot"),
        ({"algorithm": {"kind": "maxent", "indicators": [{"when": _BAND}]}}, "No weight for"),
        ({"features": {"monotone": {"plan": "increasing"}}}, "categorical and so has no order"),
        ({"features": {"monotone": {"dept": "increasing"}}}, "not a column.*debt"),
        ({"features": {"monotone": MONOTONE, "exclude": ["shop"]}}, "not among the features"),
        ({"features": {"monotone": MONOTONE | {"DEBT": "decreasing"}}}, "twice"),
        ({"target": "plan"}, "needs two classes"),
    ],
)
def test_what_cannot_be_guaranteed_is_refused(settings, message):
    with pytest.raises(InvalidSettings, match=message):
        train(study_of(loans(60), **{"features": {"monotone": MONOTONE}} | settings))


def test_a_model_like_another_keeps_its_directions():
    like = model_of("trees").classifier
    cells = {name.upper(): each for name, each in loans(seed=2).items()}
    again = trained(cells, like=like, **like.settings.model_dump()).classifier
    assert worst_move(Model(again), DATED) < ROUNDING


def test_an_estimator_takes_directions():
    x = np.linspace(-3, 3, 200)[:, None]
    y = np.sin(2 * x[:, 0]) + x[:, 0] / 3 > 0
    asked = {"monotone": {"column1": "increasing"}}
    estimator = TreeClassifier(features=asked, positive_class=True, validation="none").fit(x, y)
    shares = estimator.predict_proba(x)[:, 1]
    assert np.diff(shares).min() > -ROUNDING
    assert shares[-1] - shares[0] > 0.3
    assert estimator.effects(x)[0]["monotone"] == "increasing"
    assert estimator.reasons(x[-1:])[0][0]["value"] == 3
