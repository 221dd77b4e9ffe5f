"""Training on embeddings, and using the model that results."""

import gc
import pickle
from itertools import count

import numpy as np
import pandas as pd
import pytest

from annealed_engine import AutoClassifier, Model, load
from annealed_engine.columns.inference.memory import as_source
from annealed_engine.errors import CannotExport, InvalidEncoder, InvalidSettings, OutOfTime
from annealed_engine.explanations import explain
from annealed_engine.explanations.listings import list_prototypes
from annealed_engine.export import native
from annealed_engine.learners.base import Context
from annealed_engine.selection import embedding
from annealed_engine.selection.encoders import AvailableEncoders
from annealed_engine.sentences.encoder import SentenceEncoder
from annealed_engine.sentences.reading import read_encoder
from annealed_engine.settings import TrainingSettings
from annealed_engine.training import Study, train
from tests.encoders import TOPICS, WORDS, graph, rows_of, tickets, word_vectors, write_encoder
from tests.engine.tables import blobs, codes

NAMED = {"encoders": {"text": "toy"}}
LINEAR = {"kind": "auto", "kinds": ["maxent", "committee"]}
USUAL = {"target": "label", "algorithm": LINEAR, "validation": {"folds": 2}}
NEW = tickets(150, seed=1)


class Store(dict):
    def load(self, fingerprint):
        return self.get(fingerprint, [])

    def save(self, fingerprint, keys, vectors, table):
        self.setdefault(fingerprint, []).append((keys, vectors))


@pytest.fixture(scope="module")
def encoders(tmp_path_factory):
    graphs = {"blind": graph(word_vectors(knows_topics=False)), "toy": graph()}
    return {
        name: read_encoder(write_encoder(tmp_path_factory.mktemp(name), model), name).encoder
        for name, model in graphs.items()
    }


@pytest.fixture
def fit(encoders):
    def fit(cells=None, offered=("toy",), store=None, context=None, second=None, **settings):
        asked = TrainingSettings.model_validate(USUAL | settings)
        available = AvailableEncoders({name: encoders[name] for name in offered}, store)
        source, second = as_source(cells or tickets()), second and as_source(second)
        return train(Study(source, asked, encoders=available, validation_source=second), context)

    return fit


@pytest.fixture
def embedded(monkeypatch):
    """Every text that is embedded from now on."""
    texts, embed = [], SentenceEncoder.embed
    monkeypatch.setattr(
        SentenceEncoder,
        "embed",
        lambda self, asked, *rest: texts.extend(asked) or embed(self, asked, *rest),
    )
    return texts


def error(classifier):
    return np.mean(np.array(Model(classifier).predict(rows_of(NEW)).labels) != NEW["label"])


def used(outcome):
    return {name: card.name for name, card in outcome.classifier.encoding.cards.items()}


def test_auto_takes_the_encoder_that_pays(fit):
    outcome = fit(offered=("blind", "toy"))
    assert used(outcome) == {"text": "toy"}
    assert error(outcome.classifier) < 0.05 < 0.12 < error(fit(offered=()).classifier)


def test_auto_leaves_out_an_encoder_that_does_not_pay(fit):
    cells = blobs(200, gap=3) | {"text": tickets(200)["text"]}
    assert used(fit(cells)) == {}


@pytest.mark.parametrize(
    "settings",
    [
        {"features": {"encoders": None}},
        {"features": {"encoders": {"text": None}}},
        {"algorithm": LINEAR | {"max_bytes": 50_000}},
        {"algorithm": {"kind": "maxent"}},
    ],
)
def test_encoders_on_offer_change_nothing_unless_auto_is_free_to_try(fit, embedded, settings):
    assert native.dump(fit(**settings).classifier) == native.dump(
        fit(offered=(), **settings).classifier
    )
    assert not embedded


@pytest.mark.parametrize(
    "algorithm",
    [
        {"kind": "maxent"},
        {"kind": "prototype"},
        {"kind": "prototype", "preset": "neighbours"},
        {"kind": "trees"},
        {"kind": "committee", "members": [{"kind": "maxent"}, {"kind": "rbf"}]},
        {"kind": "auto", "kinds": ["maxent"], "max_bytes": 4_000},
    ],
    ids=lambda algorithm: algorithm["kind"],
)
def test_a_named_encoder_is_used(fit, algorithm):
    outcome = fit(features=NAMED, algorithm=algorithm, validation={"method": "holdout"})
    assert used(outcome) == {"text": "toy"}
    assert error(outcome.classifier) < 0.15


def test_neighbours_lie_where_the_weight_is(fit):
    # Each class has texts of both topics, and only their weights tell which is its own.
    cells = tickets(120)
    labels = [TOPICS[row // 3 % 3] for row in range(120)]
    weights = np.where(np.array(labels) == cells["label"], 1000.0, 1.0).tolist()
    classifier = fit(
        cells | {"label": labels, "weight": weights},
        weight_column="weight",
        features=NAMED,
        algorithm={"kind": "prototype", "preset": "neighbours", "prototypes_per_class": 1},
        validation={"method": "none"},
    ).classifier
    assert error(classifier) < 0.05
    assert [each.support for each in classifier.typical] == [42, 39, 39]


def test_a_name_teaches_its_class_where_texts_do_not(fit):
    first, second = WORDS[3], WORDS[203]
    cells = {"text": ["no word is known"] * 8, "label": [f"{first}_x", f"{second}_x"] * 4}
    features = NAMED | {"types": {"text": "text"}, "include": ["text"]}
    outcome = fit(cells, features=features, algorithm={"kind": "maxent", "text": "embeddings"})
    rows = [{"text": " ".join(WORDS[start:][:9])} for start in (4, 204)]
    assert Model(outcome.classifier).predict(rows).labels == cells["label"][:2]


def test_with_nothing_to_hold_out_auto_trusts_the_encoder(fit):
    assert error(fit(tickets(9), features={"types": {"text": "text"}}).classifier) < 0.2


@pytest.mark.parametrize(
    ("settings", "code"),
    [
        ({"features": {"encoders": {"text": "toys"}}}, "unknown_encoder"),
        ({"features": {"encoders": {"txt": "toy"}}}, "unknown_column"),
        ({"features": {"encoders": {"label": "toy"}}}, "option_does_not_apply"),
        (
            {"features": NAMED, "algorithm": {"kind": "maxent", "induce": {}}},
            "option_does_not_apply",
        ),
        ({"offered": (), "algorithm": {"kind": "maxent", "text": "both"}}, "option_does_not_apply"),
    ],
)
def test_an_encoder_that_would_be_ignored_is_refused(fit, settings, code):
    with pytest.raises(InvalidSettings) as refusal:
        fit(**settings)
    assert refusal.value.code == code


def test_a_text_is_embedded_once_over_trials_tables_and_jobs(fit, embedded):
    store, steps = Store(), []
    cells = tickets() | {"copy": tickets()["text"]}
    second = NEW | {"copy": NEW["text"]}
    settings = {"second": second, "validation": {"dataset_id": "second"}, "store": store}
    first = fit(cells, context=Context(report=steps.append), **settings)
    assert sorted(embedded) == sorted(cells["text"] + NEW["text"] + list(TOPICS))
    assert [step for step in steps if step["phase"] == "embed"][-1]["embedded"] == 213

    assert native.dump(fit(cells, **settings).classifier) == native.dump(first.classifier)
    assert len(embedded) == 213


def test_a_job_resumes_from_its_checkpoint(encoders):
    def run(**options):
        settings = TrainingSettings.model_validate(USUAL)
        study = Study(
            as_source(tickets()), settings, encoders=AvailableEncoders({"toy": encoders["toy"]})
        )
        return train(study, **options).classifier

    checkpoints = []
    whole = run(save_checkpoint=lambda make: checkpoints.append(make))
    resumed = run(checkpoint=checkpoints[2]())
    assert native.dump_whole(resumed) == native.dump_whole(whole)


def test_a_cancelled_job_stops_between_steps_and_keeps_its_work(fit, embedded):
    def cancel():
        if embedded:
            raise KeyboardInterrupt

    store, cells = Store(), tickets(600)
    with pytest.raises(KeyboardInterrupt):
        fit(cells, store=store, context=Context(check_cancelled=cancel))
    ((saved,),) = store.values()
    assert len(saved[0]) == len(embedded) < 300


def test_embedding_that_would_pass_the_time_limit_is_given_up(fit, monkeypatch, embedded):
    class Clock:
        """Each look at it takes a day."""

        monotonic = count(embedding.time.monotonic(), 86_400).__next__

    monkeypatch.setattr(embedding, "time", Clock)
    settings = {"time_limit_s": 3_600, "algorithm": {"kind": "auto", "kinds": ["maxent"]}}
    monkeypatch.setattr(embedding, "_STEP_CHARACTERS", 200)
    outcome = fit(**settings)
    assert (used(outcome), "encoders_skipped" in codes(outcome)) == ({}, True)
    assert len(embedded) < 30
    with pytest.raises(OutOfTime, match="Embedding the texts would take"):
        fit(features=NAMED, **settings)


@pytest.mark.parametrize("kind", ["prototype", "maxent"])
def test_typical_examples_are_training_rows_of_their_class(fit, kind):
    cells = tickets()
    classifier = fit(features=NAMED, algorithm={"kind": kind}).classifier
    listed = list_prototypes(native.load(native.dump(classifier)))
    labels = dict(zip(cells["text"], cells["label"], strict=True))
    assert {each["label"] for each in listed} == set(cells["label"])
    assert all(labels[each["values"]["text"]] == each["label"] for each in listed)
    assert sum(each["support"] for each in listed) == 60

    values = classifier.schema.parse_rows(rows_of(NEW))
    for redact in (False, True):
        shown = str(explain(classifier, values, redact=redact))
        assert any(text in shown for text in cells["text"]) == (kind == "prototype" and not redact)


def test_an_explanation_adds_up_and_embeds_each_text_once(fit, embedded):
    model = Model(fit(features=NAMED).classifier)
    embedded.clear()
    for found in model.explain([*rows_of(NEW)[:3], {"text": None}]):
        total = sum(each["contribution"] for each in found["contributions"])
        assert found["baseline"] + total + found["remainder"] == pytest.approx(found["margin"])
    assert len(embedded) == 3
    ((found,),) = (each["contributions"] for each in model.explain(rows_of(NEW)[:1]))
    assert found["terms"][0]["feature"] == "meaning of text"
    ((reason,),) = model.reasons(rows_of(NEW)[:1], 1)
    assert (reason["column"], reason["effect"] > 0) == ("text", True)
    with pytest.raises(CannotExport, match="sentence encoder"):
        model.to_onnx()


def test_an_estimator_takes_a_path_and_its_file_carries_the_encoder(tmp_path):
    folder = write_encoder(tmp_path / "my toy", graph(word_vectors() + 1))
    cells, new = pd.DataFrame(tickets()), pd.DataFrame(NEW)[["text"]]
    estimator = AutoClassifier(kinds=["maxent"], features={"encoders": {"text": folder}})
    expected = estimator.fit(cells[["text"]], cells.label).predict_proba(new)
    assert estimator.score(new, NEW["label"]) > 0.9
    estimator.model_.save(tmp_path / "whole.annealed")
    pickled, bare = pickle.dumps(estimator), native.dump(estimator.model_.classifier)
    del estimator
    gc.collect()

    with pytest.raises(InvalidEncoder, match="needs the sentence encoder my-toy"):
        load(bare).predict(new)
    assert np.array_equal(load(tmp_path / "whole.annealed").predict(new).probabilities, expected)
    assert np.array_equal(pickle.loads(pickled).predict_proba(new), expected)
