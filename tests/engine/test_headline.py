import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics as reference

from annealed_engine.columns.inference.memory import as_source
from annealed_engine.metrics.evaluation import evaluate
from annealed_engine.metrics.headline import HeadlineSpec, recover_headline
from annealed_engine.metrics.summary import measure
from annealed_engine.settings import Decision
from tests.engine.tables import blobs, trained

COSTS = {"b": {"a": 1.5}}
OBJECTIVES = {
    "error": ("error", {}),
    "log_loss": ("log_loss", {}),
    "auc": ("auc", {}),
    "average_precision": ("average_precision", {}),
    "macro_f1": ("macro_f1", {}),
    "mean_cost": ("cost", {"costs": COSTS}),
    "balanced_accuracy": ("cost", {"class_weight": "balanced"}),
    "weighted_cost": ("cost", {"costs": COSTS, "class_weight": {"b": 1.2}}),
}


def spec(metric, classes):
    criterion, terms = OBJECTIVES[metric]
    return HeadlineSpec.of(criterion, classes, **terms)


def drawn(rows, rng, classes="ab", strength=1.5):
    """Labels that follow the probabilities, with the first class the commonest."""
    scores = strength * rng.normal(size=(rows, len(classes))) + np.eye(len(classes))[0]
    probabilities = softmax(scores, axis=1).astype(np.float32)
    labels = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    return labels, probabilities.argmax(axis=1), probabilities, list(classes)


def measured(metric, rows):
    classes = rows[3]
    positive = 1 if len(classes) == 2 else None
    costs = HeadlineSpec.of("cost", classes, COSTS).costs
    return measure(*rows, costs=costs, positive=positive, spec=spec(metric, classes))


@pytest.mark.parametrize("classes", ["ab", "abcd"])
@pytest.mark.parametrize("metric", OBJECTIVES)
def test_a_headline_has_the_baseline_that_a_guess_reaches(metric, classes):
    rng = np.random.default_rng(0)
    rows = labels, *_ = drawn(20_000, rng, classes)
    metrics = measured(metric, rows)
    headline = metrics["headline"]
    assert (headline["metric"], headline["beats_baseline"]) == (metric, True)
    assert headline["value"] == pytest.approx(metrics.get(metric, headline["value"]))
    recovered = recover_headline(spec(metric, classes), list(classes), metrics)
    for name in ("value", "baseline", "guess", "higher_is_better"):
        assert recovered[name] == pytest.approx(headline[name])

    shares = np.tile(np.bincount(labels) / len(labels), (len(labels), 1)).astype(np.float32)
    guesses = rng.permutation(labels)
    if headline["guess"] is not None:
        guesses[:] = classes.index(headline["guess"])
    guessed = measured(metric, (labels, guesses, shares, list(classes)))["headline"]
    assert guessed["value"] == pytest.approx(headline["baseline"], abs=0.01)
    assert guessed["beats_baseline"] is False


@pytest.mark.parametrize("classes", ["ab", "abcd"])
@pytest.mark.parametrize("metric", OBJECTIVES)
def test_an_interval_usually_holds_the_true_value(metric, classes):
    rng = np.random.default_rng(0)
    truth = measured(metric, drawn(40_000, rng, classes))["headline"]["value"]
    samples = [measured(metric, drawn(300, rng, classes))["headline"] for _ in range(40)]
    low, high = np.array([each["interval"] for each in samples]).T
    assert np.mean((low <= truth) & (truth <= high)) >= 0.8
    assert np.mean(high - low) < 2 * 3.92 * np.std([each["value"] for each in samples])


def test_gains_are_the_share_of_the_class_in_the_top_rows():
    labels, _, probabilities, _ = rows = drawn(1000, np.random.default_rng(0))
    metrics = measure(*rows, positive=1)
    (gains,) = metrics["gains"]
    found = np.cumsum(labels[np.argsort(-probabilities[:, 1])]) / labels.sum()
    expected = [found[round(1000 * share) - 1] for share in gains["share"]]
    assert gains["gain"] == pytest.approx(expected, abs=1e-6)
    assert metrics["lift"] == pytest.approx(10 * found[99])
    assert metrics["precision"] == pytest.approx(reference.precision_score(*rows[:2]))
    assert metrics["recall"] == pytest.approx(reference.recall_score(*rows[:2]))
    assert (metrics["prevalence"], metrics["positive_rate"]) == (labels.mean(), rows[1].mean())
    top = np.argsort(probabilities[:, 1])[-100:]
    assert metrics["calibration"]["frequency"][-1] == pytest.approx(labels[top].mean())


def test_tied_rows_give_no_lift_whatever_their_order():
    labels = np.repeat([1, 0], [20, 80])
    metrics = measure(labels, 0 * labels, np.full((100, 2), 0.5, "f4"), "ab", positive=1)
    assert metrics["gains"][0]["lift"] == pytest.approx([1] * 24)


@pytest.mark.parametrize(
    ("settings", "metric"),
    [
        ({"costs": {"yes": {"no": 20}}}, "mean_cost"),
        ({"class_weight": "balanced"}, "balanced_accuracy"),
        ({"class_weight": {"yes": 10}}, "weighted_cost"),
    ],
)
def test_a_model_that_errs_on_purpose_beats_its_own_baseline(settings, metric):
    outcome = trained(blobs(1500, gap=1.5, share=0.1), **settings)
    fresh = as_source(blobs(1500, seed=1, gap=1.5, share=0.1))
    evaluated, notices = evaluate(outcome.classifier, fresh)
    for metrics in (outcome.metrics["validation"], evaluated):
        assert metrics["error"] > metrics["baseline_error"]
        headline = metrics["headline"]
        assert (headline["metric"], headline["beats_baseline"]) == (metric, True)
    assert outcome.notices == notices == []
    asked = evaluate(outcome.classifier, fresh, Decision(costs={"yes": {"no": 3}}))[0]
    assert (asked["headline"]["metric"], asked["headline"]["guess"]) == ("mean_cost", "no")


@pytest.mark.parametrize("class_count", [2, 3])
def test_a_search_can_choose_by_auc(class_count):
    cells = blobs(600, gap=1)
    if class_count == 3:
        cells["label"] = np.where(cells["y"] > 1, "high", cells["label"]).tolist()
    outcome = trained(cells, optimize="auc")
    (chosen,) = (each for each in outcome.trace["candidates"] if each["chosen"])
    headline = outcome.metrics["validation"]["headline"]
    assert (outcome.trace["optimize"], headline["metric"]) == ("auc", "auc")
    assert 1 - chosen["loss"] == pytest.approx(headline["value"], abs=0.02)
    assert headline["value"] > 0.7


@pytest.mark.parametrize("optimize", ["error", "log_loss", "auc", "macro_f1"])
def test_a_model_of_noise_is_said_to_be_no_better_than_a_guess(optimize):
    outcome = trained(blobs(400, gap=0), optimize=optimize)
    said = [each.code for each in outcome.notices if each.code != "class_never_predicted"]
    assert said == ["no_better_than_guessing"]


def test_an_evaluation_warns_where_the_model_has_stopped_working():
    classifier = trained(blobs()).classifier
    _, (notice,) = evaluate(classifier, as_source(blobs(seed=1, gap=0)))
    assert notice.code == "no_better_than_guessing"
    for unfit_to_tell in (blobs(8, seed=1, gap=5), blobs(seed=1, share=1)):
        metrics, notices = evaluate(classifier, as_source(unfit_to_tell))
        assert (metrics["headline"]["beats_baseline"], notices) == (None, [])
