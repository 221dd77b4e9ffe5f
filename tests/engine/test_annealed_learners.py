"""The three annealed learners, from a table to a classifier."""

from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError
from scipy import sparse
from sklearn.datasets import load_iris, make_circles

from annealed_engine.columns.inference.memory import as_source
from annealed_engine.errors import InvalidSettings
from annealed_engine.explanations.listings import list_prototypes
from annealed_engine.export import native
from annealed_engine.learners.annealing import descent
from annealed_engine.learners.annealing.options import PrototypeOptions
from annealed_engine.learners.base import Context
from annealed_engine.learners.kinds import learner_for
from annealed_engine.samples import wall
from annealed_engine.selection.assembly import assemble
from annealed_engine.selection.checkpoint import Checkpoint
from annealed_engine.settings import TrainingSettings
from annealed_engine.training import Study, train
from tests.engine.tables import blobs, study_of, trained
from tests.mixtures import random_mixture

KINDS = ("prototype", "rbf", "mlp")
UNVALIDATED = {"method": "none"}


def cells_of(points, labels):
    return {f"x{place}": column for place, column in enumerate(points.T)} | {"label": labels}


def rows_of(points):
    return [{f"x{place}": value for place, value in enumerate(row)} for row in points.tolist()]


def fitted(cells, kind="prototype", settings=None, **options):
    algorithm = {"kind": kind, **options}
    return trained(cells, algorithm=algorithm, validation=UNVALIDATED, **(settings or {}))


def error_of(classifier, points, labels):
    decisions = classifier.predict(classifier.schema.parse_rows(rows_of(points))).decisions
    return np.mean(np.array(classifier.classes, int)[decisions] != labels)


class Bench:
    """One learner on one table, below the search."""

    def __init__(self, cells, kind, **options):
        self.study = study_of(cells, algorithm={"kind": kind, **options}, validation=UNVALIDATED)
        asked = self.study.settings.algorithm
        self.learner = learner_for(asked)
        self.options = self.learner.settle(asked, self.study.problem(asked))

    def fit(self, start=None, changes=None, **context):
        options = self.options.model_copy(update=changes)
        return self.learner.fit(self.study.problem(options), options, Context(**context), start)

    def file(self, fit):
        return native.dump(assemble(self.study, [(fit, 1.0)], self.options))


def wall_cells(rows=1_000, seed=0):
    return cells_of(*wall().draw(rows, np.random.default_rng(seed)))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("options", [{}, {"start": "centroid"}, {"preset": "paper"}], ids=str)
def test_a_prototype_passes_through_the_wall(options, seed):
    outcome = fitted(
        wall_cells(2_000, seed), "prototype", {"seed": seed}, prototypes_per_class=3, **options
    )
    assert error_of(outcome.classifier, *wall().draw(5_000, np.random.default_rng(99))) <= 0.006


def test_from_the_centroid_entropy_and_error_fall_as_prototypes_part():
    schedule = {"beta_start": 0.01, "factor": 1.5}
    outcome = fitted(wall_cells(), prototypes_per_class=3, preset="paper", schedule=schedule)
    steps = outcome.trace["steps"]
    assert np.diff([step["temperature"] for step in steps]).max() < 0
    assert steps[0]["entropy"] == pytest.approx(np.log(2), abs=1e-3)
    assert np.diff([step["entropy"] for step in steps]).max() < 1e-3
    assert steps[-1]["expected_error"] < 0.01
    assert steps[0]["units"] < steps[-1]["units"]


def test_a_snapshot_shows_the_regions_in_the_users_units():
    snapshot = fitted(wall_cells(), prototypes_per_class=3).trace["steps"][-1]["snapshot"]
    (left, right), (bottom, top) = snapshot["bounds"]
    for (x, y), label in zip(wall().means, wall().labels, strict=True):
        row, column = (y - bottom) / (top - bottom), (x - left) / (right - left)
        assert snapshot["regions"][round(39 * row)][round(39 * column)] == label


def test_a_snapshot_has_every_class_of_a_sorted_table_and_leaves_out_an_outlier():
    labels = np.repeat([0, 1, 2], [1_500, 8, 1_500])
    centres = np.array([[0, 0], [30, 0], [4, 4]])
    points = np.random.default_rng(0).normal(size=(len(labels), 2)) + centres[labels]
    points[5, 1] = 1e9
    snapshot = fitted(cells_of(points, labels), prototypes=3).trace["steps"][-1]["snapshot"]
    (left, right), (bottom, top) = snapshot["bounds"]
    assert -5 < min(left, bottom) < 0 < 4 < top < 10 < 30 < right < 35
    assert np.bincount([label for _, _, label in snapshot["dots"]]).tolist() == [299, 8, 299]


def test_a_prototypes_median_holds_values_of_rows_of_its_class():
    points, labels = load_iris(return_X_y=True)
    cells = cells_of(points, labels) | {"size": np.where(labels, "large", "small")}
    outcome = fitted(cells, prototypes_per_class=1)
    setosa = np.sort(points[labels == 0], axis=0)[24]
    assert outcome.medians[0] == pytest.approx(rows_of(setosa[None])[0] | {"size": "small"})
    for label, median in enumerate(outcome.medians):
        own = points[labels == label]
        assert all(np.isclose(own[:, i], median[f"x{i}"]).any() for i in range(4))


def test_growth_beats_annealing_alone_where_prototypes_are_scarce():
    rng = np.random.default_rng(3)
    mixture = random_mixture(rng)
    cells, test = cells_of(*mixture.draw(2_000, rng)), mixture.draw(5_000, rng)
    plain, grown = (fitted(cells, prototypes=12, growth=grow).classifier for grow in (False, True))
    assert error_of(grown, *test) < error_of(plain, *test) - 0.01


def test_a_total_is_shared_out_by_need():
    rng = np.random.default_rng(0)
    corners = np.array([(0, 0)] * 12 + [(4, 0), (-4, 0), (0, 4), (0, -4)])
    chosen = rng.integers(16, size=1_000)
    cells = cells_of(corners[chosen] + rng.normal(0, 0.4, (1_000, 2)), (chosen >= 12).astype(int))
    outcome = fitted(cells, prototypes=5)
    assert outcome.classifier.members[0].structure.output_classes.tolist() == [0, 1, 1, 1, 1]
    assert outcome.metrics["train"]["error"] == 0


def test_prototypes_look_like_rows_of_their_class():
    points, labels = load_iris(return_X_y=True)
    listed = list_prototypes(fitted(cells_of(points, labels), prototypes_per_class=2).classifier)
    assert sum(each["support"] for each in listed) == 150
    for each in listed:
        values = np.array(list(each["values"].values()))
        distances = np.linalg.norm((points - values) / points.std(axis=0), axis=1)
        assert labels[distances.argmin()] == int(each["label"])
        assert (points.min(axis=0) - 0.01 <= values).all()
        assert (values <= points.max(axis=0) + 0.01).all()


def test_a_perceptron_with_more_columns_than_rows_is_not_left_with_its_random_start():
    rng, labels = np.random.default_rng(0), np.arange(400) % 2
    points = rng.normal(size=(400, 500)) + 0.3 * labels[:, None]
    classifier = fitted(cells_of(points[:100], labels[:100]), "mlp", regularization=0).classifier
    assert error_of(classifier, points[100:], labels[100:]) < 0.045


def test_a_learned_metric_ignores_columns_of_noise():
    rng = np.random.default_rng(0)
    points, labels = make_circles(600, noise=0.08, factor=0.5, random_state=0)
    cells = cells_of(np.c_[points, rng.normal(size=(600, 6))], labels)
    rbf = fitted(cells, "rbf", units=10, metric="diagonal").classifier.members[0].structure
    assert np.abs(rbf.metric.factors[2:]).max() < 0.3 * np.abs(rbf.metric.factors[:2]).min()


@pytest.mark.parametrize("kind", KINDS)
def test_the_search_keeps_what_was_asked_and_never_repeats_itself(kind):
    points, labels = make_circles(200, noise=0.08, factor=0.5, random_state=0)
    algorithm = {"kind": kind, "regularization": 0.02}
    outcome = trained(cells_of(points, labels), algorithm=algorithm, validation={"folds": 2})
    tried = [each["options"] for each in outcome.trace["candidates"]]
    assert {each["regularization"] for each in tried} == {0.02}
    assert len({str(each) for each in tried}) == len(tried)
    assert len({each["units"] for each in outcome.trace["candidates"]}) > 1
    assert outcome.metrics["validation"]["error"] < 0.05


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "settings",
    [{"costs": {"yes": {"no": 9}}}, {"class_weight": {"yes": 9}}, {"weight_column": "weight"}],
    ids=str,
)
def test_costs_and_weights_move_the_boundary_to_where_risk_is_least(kind, settings):
    cells = blobs(3_000)
    if "weight_column" in settings:
        cells["weight"] = np.where(np.array(cells["label"]) == "yes", 9.0, 1.0)
    size = {"prototypes": 2} if kind == "prototype" else {"units": 3}
    classifier = fitted(cells, kind, settings, **size).classifier
    # Unit Gaussians at 0 and 2, at odds of 9: the boundary moves from 1 to 1 - log(9) / 2 = -0.1.
    rows = classifier.schema.parse_rows([{"x": -0.5, "y": 0}, {"x": 0.3, "y": 0}])
    assert classifier.predict(rows).decisions.tolist() == [0, 1]


def awkward_tables():
    rng = np.random.default_rng(0)
    labels = np.arange(120) % 2
    apart = rng.normal(size=(120, 2)) + 6 * labels[:, None]
    many = np.arange(1_500) % 500
    return {
        "a class with one row": (np.r_[apart, [[-9, 9]]], np.r_[labels, 2]),
        "repeated rows": (np.tile([[0.5, 1], [1.5, 0], [2.5, 2]], (40, 1)), np.arange(120) % 3),
        "two rows": (apart[:2], labels[:2]),
        "a constant column": (np.c_[apart, np.full(120, 7.0)], labels),
        "a column near 1.7e9": (1.7e9 + apart[:, :1], labels),
        "heavy tails": (np.c_[np.exp(5 * apart[:, 0]), rng.standard_cauchy(120) ** 3], labels),
        "more columns than rows": (rng.normal(size=(20, 300)) + labels[:20, None], labels[:20]),
        "500 classes": (rng.normal(size=(500, 12))[many] + rng.normal(0, 0.05, (1_500, 12)), many),
    }


AWKWARD = awkward_tables()


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_tables_give_sensible_models_that_stay_finite_far_away(name, kind):
    points, labels = AWKWARD[name]
    few_units = {"prototypes": 600} if kind == "prototype" else {"units": 40}
    size = few_units if name == "500 classes" else {}
    classifier = fitted(cells_of(points, labels), kind, **size).classifier
    assert error_of(classifier, points, labels) <= 0.05
    far = classifier.schema.parse_rows(rows_of(np.outer([1e300, -1e300], np.ones(points.shape[1]))))
    np.testing.assert_allclose(classifier.predict(far).probabilities.sum(axis=1), 1, rtol=1e-5)


@pytest.mark.parametrize("start", ["clusters", "centroid"])
def test_more_prototypes_than_distinct_rows_are_merged(start):
    points, labels = AWKWARD["repeated rows"]
    classifier = fitted(cells_of(points, labels), prototypes_per_class=50, start=start).classifier
    assert classifier.members[0].structure.support.tolist() == [40, 40, 40]


@pytest.mark.parametrize(
    "algorithm",
    [{"kind": "mlp", "units": 8}]
    + [
        {"kind": kind, size: 8, "metric": metric}
        for kind, size in (("prototype", "prototypes"), ("rbf", "units"))
        for metric in ("euclidean", "diagonal", "full")
    ],
    ids=str,
)
def test_wide_sparse_rows_are_never_made_dense(algorithm, monkeypatch):
    rng, labels = np.random.default_rng(0), np.arange(600) % 3
    noise = sparse.random_array((600, 2_000), density=0.003, rng=rng)
    block = sparse.hstack([sparse.csr_array(np.eye(3)[labels]), noise], format="csr")
    to_array = sparse.csr_array.toarray

    def guarded(matrix, *arguments, **options):
        assert matrix.shape[0] * matrix.shape[1] < 600 * 2_000 / 10
        return to_array(matrix, *arguments, **options)

    monkeypatch.setattr(sparse.csr_array, "toarray", guarded)
    settings = TrainingSettings(target="label", algorithm=algorithm, validation=UNVALIDATED)
    outcome = train(Study(as_source({"label": labels}, sparse=block), settings))
    assert outcome.metrics["train"]["error"] == 0


@pytest.mark.parametrize("kind", KINDS)
def test_the_same_seed_gives_the_same_file_on_any_number_of_threads(kind):
    size = {"prototypes": 400} if kind == "prototype" else {"units": 200}
    bench = Bench(wall_cells(1_500), kind, anneal=False, **size)
    one, three, other = (
        bench.file(bench.fit(seed=seed, threads=threads))
        for seed, threads in ((1, 1), (1, 3), (2, 1))
    )
    assert one == three != other


def test_batches_that_threads_share_give_the_same_file(monkeypatch):
    monkeypatch.setattr(descent, "_PAIR_WORK", 2**16)
    monkeypatch.setattr(descent, "_MOST_STEPS", 1)
    bench = Bench(wall_cells(5_200), "mlp", units=4, anneal=False)
    assert bench.file(bench.fit(threads=1)) == bench.file(bench.fit(threads=3))


def test_many_rows_are_fitted_in_batches_as_well_as_few():
    classifier = fitted(wall_cells(6_000), prototypes=6, growth=False).classifier
    assert error_of(classifier, *wall().draw(5_000, np.random.default_rng(99))) <= 0.006


@pytest.mark.parametrize("kind", KINDS)
def test_a_fit_resumed_from_any_checkpoint_ends_as_if_never_stopped(kind):
    size = {"prototypes" if kind == "prototype" else "units": 6}
    bench, saved = Bench(wall_cells(400), kind, **size), []
    whole = bench.fit(save=lambda make: saved.append(Checkpoint((), make()).dump()))
    assert len(saved) == len(whole.trace) > 3
    for done, checkpoint in enumerate(saved, start=1):
        steps = []
        resumed = bench.fit(Checkpoint.load(checkpoint).final, report=steps.append)
        assert len(steps) == len(whole.trace) - done
        assert resumed.trace == whole.trace
        assert bench.file(resumed) == bench.file(whole)


def test_a_colder_end_carries_on_the_same_cooling():
    bench = Bench(wall_cells(400), "mlp", units=4, schedule={"beta_start": 4, "beta_end": 8})
    warm, steps = bench.fit(), []
    colder = bench.options.schedule.model_copy(update={"beta_end": 32})
    cold = bench.fit(warm, {"schedule": colder}, report=steps.append)
    assert [step["beta"] for step in steps] == [16, 32]
    assert cold.trace[: len(warm.trace)] == warm.trace


@pytest.mark.parametrize("kind", KINDS)
def test_a_warm_start_crosses_to_an_encoding_with_other_columns(kind):
    def table(colours):
        return {"colour": colours * 30, "label": [name[0] < "h" for name in colours] * 30}

    start = Bench(table(["green", "red"]), kind).fit()
    fit = Bench(table(["blue", "green", "red", "yellow"]), kind).fit(start)
    assert fit.structure.width == 4
    assert fit.trace[-1]["error"] == 0


def test_a_fit_out_of_time_returns_its_start_and_a_raising_check_cancels():
    bench = Bench(wall_cells(), "prototype", prototypes=6)
    late = bench.fit(deadline=0.0)
    assert late.stop_reason == "time_limit"
    assert late.structure.support.sum() == 1_000
    assert late.trace[-1]["error"] < 0.1

    def cancel():
        raise InterruptedError

    with pytest.raises(InterruptedError):
        bench.fit(check_cancelled=cancel, threads=2)


@pytest.mark.parametrize("kind", KINDS)
def test_a_class_whose_rows_weigh_nothing_gets_no_output(kind):
    bench = Bench(cells_of(*AWKWARD["repeated rows"]), kind)
    problem = bench.study.problem(bench.options)
    weighted = replace(problem, weights=(problem.labels != 1).astype(np.float32))
    fit = bench.learner.fit(weighted, bench.options, Context())
    assert set(fit.structure.output_classes) == {0, 2}
    assert fit.trace[-1]["error"] == 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"prototypes": 4, "prototypes_per_class": 2}, "not both"),
        ({"preset": "paper", "metric": "full"}, "sets metric"),
        ({"schedule": {"beta_start": 8, "beta_end": 2}}, "at least beta_start"),
        ({"anneal": False, "schedule": {"factor": 2}}, "no use"),
        ({"anneal": False, "start": "centroid"}, "only annealing"),
    ],
)
def test_options_that_contradict_each_other_are_refused(options, cause):
    with pytest.raises(ValidationError, match=cause):
        PrototypeOptions(**options)


def test_fewer_prototypes_than_classes_are_refused():
    with pytest.raises(InvalidSettings, match="each of 2 classes"):
        fitted(blobs(), prototypes=1)


def test_max_terms_is_refused_where_there_are_no_terms():
    with pytest.raises(InvalidSettings, match="there are none"):
        fitted(blobs(), "mlp", max_terms=10)


@pytest.mark.parametrize("rows", [30, 4_500])
def test_one_wild_cell_does_not_squash_its_column(rows):
    cells = blobs(rows, gap=8)
    cells["x"][1] = 1e9
    assert fitted(cells, "mlp", units=4).metrics["train"]["error"] <= 1 / 30


def test_growth_never_gives_a_class_more_than_its_share():
    outcome = fitted(wall_cells(), prototypes_per_class=2, growth=True)
    assert np.bincount(outcome.classifier.members[0].structure.output_classes).max() == 2


@pytest.mark.parametrize("kind", ["prototype", "rbf", "mlp"])
def test_a_few_more_rows_change_the_default_penalty_little(kind):
    def penalty(rows):
        study = study_of(blobs(rows), algorithm={"kind": kind})
        options = study.settings.algorithm
        return learner_for(options).settle(options, study.problem(options)).regularization

    penalties = [penalty(rows) for rows in np.geomspace(500, 12_000, 40).astype(int)]
    assert np.abs(np.diff(np.log(penalties))).max() < np.log(1.5)
