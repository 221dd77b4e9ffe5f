"""`min_familiarity`: rows unlike the training rows get no label, and the asked share of others."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from annealed_engine import AutoClassifier, MaxEntClassifier, Model, load
from annealed_engine.classifier.decision import ABSTAINED
from annealed_engine.classifier.familiarity.bins import NumberBinning
from annealed_engine.columns.values import Values
from annealed_engine.errors import CannotExport, InvalidModelFile, InvalidSettings
from annealed_engine.export import native
from annealed_engine.settings import Decision, StoredDecision
from annealed_engine.training.deciding import with_decision
from tests.encoders import WORDS, rows_of, tickets, write_encoder
from tests.engine.tables import blobs, predicted, trained

QUICK = {"kind": "maxent", "l2": 1.0}
ASKED = {"min_familiarity": 0.05}
CURRENCIES = {"France": "EUR", "Japan": "JPY", "Peru": "PEN"}
ORDINARY = {
    "country": "Japan",
    "currency": "JPY",
    "height": 170,
    "weight": 70,
    "goods": 50,
    "fees": 50,
    "total": 100,
    "volts": 230,
    "ordered": "2024-03-01",
}


def orders(rows, seed=0):
    rng = np.random.default_rng(seed)
    countries = rng.choice(list(CURRENCIES), rows).tolist()
    height, (goods, fees) = rng.normal(170, 10, rows), rng.normal(50, 10, (2, rows))
    return {
        "country": countries,
        "currency": [CURRENCIES[each] for each in countries],
        "height": height,
        "weight": height - 100 + rng.normal(0, 3, rows),
        "goods": goods,
        "fees": fees,
        "total": goods + fees,
        "volts": rng.choice([110, 230], rows) + rng.normal(0, 3, rows),
        "ordered": (np.datetime64("2024-01-01") + rng.integers(300, size=rows))
        .astype(str)
        .tolist(),
        "label": np.where(height + rng.normal(0, 10, rows) > 170, "yes", "no").tolist(),
    }


def turned_away(classifier, rows, share=0.05):
    return predicted(classifier, rows, Decision(min_familiarity=share)).decisions == ABSTAINED


@pytest.fixture(scope="module")
def outcome():
    return trained(orders(2000), algorithm=QUICK)


@pytest.fixture(scope="module")
def stored(outcome):
    return with_decision(outcome.classifier, StoredDecision(**ASKED), outcome.held_out)[0]


@pytest.fixture(scope="module")
def fresh():
    return rows_of(orders(3000, seed=1))


@pytest.mark.parametrize("share", [0, 0.02, 0.05, 0.3, 0.8, 1])
def test_the_asked_share_of_new_rows_is_turned_away(outcome, fresh, share):
    found = turned_away(outcome.classifier, fresh, share).mean()
    assert found == pytest.approx(share, abs=0.005 + 0.1 * np.sqrt(share * (1 - share)))


@pytest.mark.parametrize(
    "change",
    [
        {"currency": "EUR"},
        {"height": 185, "weight": 55},
        {"goods": 58, "fees": 58, "total": 95},
        {"volts": 170},
        {"fees": 5000, "total": 5050},
        {"height": -1e30},
        {"country": "Atlantis"},
        {"weight": None},
    ],
)
def test_a_strange_value_or_combination_is_turned_away(outcome, change):
    assert turned_away(outcome.classifier, [ORDINARY, ORDINARY | change]).tolist() == [False, True]


def test_a_later_date_and_another_spelling_are_familiar(outcome):
    rows = [ORDINARY | {"ordered": "2026-05-01"}, ORDINARY | {"country": "JAPAN "}]
    assert not turned_away(outcome.classifier, rows, 0.3).any()


def test_copies_of_a_few_rows_are_familiar_and_their_mixture_is_not():
    rng = np.random.default_rng(0)
    cells = {name: orders(900)[name] for name in ("country", "currency", "label")}
    cells["size"] = rng.choice(list("abcdefgh"), 900).tolist()
    classifier = trained(cells, algorithm=QUICK).classifier
    assert turned_away(classifier, rows_of(cells)).mean() < 0.1
    assert turned_away(classifier, [{"country": "Peru", "currency": "EUR", "size": "a"}]).all()


@pytest.mark.parametrize(
    "settings",
    [
        {"validation": {"fraction": 0.4}},
        {"validation": {"order_by": "ordered", "fraction": 0.4}},
        {"validation": {"group_by": "ordered"}},
        {"validation": {"dataset_id": "second"}, "second": orders(800, seed=2)},
    ],
)
def test_a_job_stores_it_under_any_validation(settings, fresh):
    outcome = trained(orders(1500), algorithm=QUICK, decision={"min_familiarity": 0.2}, **settings)
    validation = outcome.metrics["validation"]
    assert validation["abstained_rows"] / len(outcome.held_out) == pytest.approx(0.2, abs=0.01)
    decisions = predicted(outcome.classifier, fresh).decisions
    assert np.mean(decisions == ABSTAINED) == pytest.approx(0.2, abs=0.07)


def test_a_table_larger_than_its_summary_keeps_the_share():
    classifier = trained(blobs(12_000), algorithm=QUICK).classifier
    found = turned_away(classifier, rows_of(blobs(4000, seed=1))).mean()
    assert found == pytest.approx(0.05, abs=0.015)


def test_a_rows_answer_is_its_own(stored, fresh):
    values = stored.schema.parse_rows(fresh[:120])
    together = stored.predict(values).decisions.tolist()
    alone = [slice(row, row + 1) for row in range(120)]
    assert ABSTAINED in together
    assert [stored.predict(values.take(row)).decisions[0] for row in alone] == together
    assert [each.decisions[0] for each in stored.predict_apart(values, alone)] == together


def test_it_changes_no_probability_and_a_request_switches_it_off(outcome, stored, fresh):
    plain = predicted(outcome.classifier, fresh)
    assert (predicted(stored, fresh).probabilities == plain.probabilities).all()
    assert (
        predicted(stored, fresh, Decision(min_familiarity=0)).decisions == plain.decisions
    ).all()


def test_a_turned_away_row_is_still_explained(stored):
    model, rows = Model(stored), [ORDINARY | {"currency": "EUR"}]
    assert model.predict(rows).labels == [None]
    assert model.explain(rows)
    assert model.reasons(rows)[0]


def test_it_travels_in_the_native_file_and_no_other(stored, fresh):
    model = Model(native.load(native.dump(stored), is_foreign=True))
    assert model.predict(fresh).labels == Model(stored).predict(fresh).labels
    for export in (model.to_onnx, model.to_c):
        with pytest.raises(CannotExport, match="min_familiarity"):
            export()
    with pytest.raises(CannotExport, match="min_familiarity"):
        trained(blobs(), algorithm={"kind": "auto", "export": "c"}, decision=ASKED)


def test_another_models_summary_is_refused(outcome):
    other = trained(blobs(), algorithm=QUICK).classifier
    profile = replace(other.profile, familiarity=outcome.classifier.profile.familiarity)
    with pytest.raises(InvalidModelFile):
        native.load(native.dump(replace(other, profile=profile)), is_foreign=True)


def test_a_number_may_have_only_as_many_bins_as_training_makes():
    column = np.r_[np.arange(1, 15, 2).repeat(13), np.arange(0, 16, 2)]
    fitted = NumberBinning.fit("x", Values(column[:, None].astype(float), {"x": 0}))
    assert len(fitted.edges) == 14
    with pytest.raises(ValueError, match="too many bins"):
        replace(fitted, edges=np.arange(1000, dtype=np.float32))


def test_it_takes_nothing_of_max_bytes(tmp_path):
    algorithm = {"kind": "auto", "kinds": ["maxent"], "max_bytes": 2000}
    model = Model(trained(blobs(), algorithm=algorithm, decision=ASKED).classifier)
    assert len(native.dump(model.classifier)) <= 2000
    with pytest.raises(CannotExport, match="profile=true"):
        model.save(tmp_path / "model")
    model.save(tmp_path / "model", profile=True)
    for copy in (load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert copy.predict([{"x": -1, "y": 0}, {"x": 0, "y": 40}]).labels == ["no", None]
    with pytest.raises(InvalidSettings, match="profile=true"):
        load(native.dump(model.classifier)).predict([{"x": 0, "y": 0}])


def test_it_needs_held_out_rows():
    unvalidated = {"algorithm": QUICK, "validation": {"method": "none"}}
    with pytest.raises(InvalidSettings, match="needs held-out rows"):
        trained(blobs(), decision=ASKED, **unvalidated)
    with pytest.raises(InvalidSettings, match="no rows held out"):
        turned_away(trained(blobs(), **unvalidated).classifier, [{"x": 0, "y": 0}])


def test_it_needs_a_column():
    cells = {"x": np.arange(200) % 2, "label": ["a"] * 100 + ["b"] * 100}
    with pytest.raises(InvalidSettings, match="kept no column"):
        trained(cells, algorithm={"kind": "maxent", "induce": {}}, decision=ASKED)


def test_columns_that_a_fold_finds_empty_or_constant_do_no_harm():
    cells = blobs(60) | {
        "once": [1.0, 2.0] + [None] * 58,
        "huge": [1e30, -1e30] * 30,
        "kind": ["a", "b"] + [None] * 58,
        "note": ["!", "so few words"] + [None] * 58,
    }
    types = {"once": "numeric", "kind": "categorical", "note": "text"}
    features = {"types": types, "include": sorted(cells.keys() - {"label"})}
    outcome = trained(cells, algorithm=QUICK, features=features)
    assert np.isfinite(outcome.held_out.familiarity).all()
    assert turned_away(outcome.classifier, rows_of(cells)).mean() < 0.15


def test_a_text_of_other_words_is_turned_away():
    cells = tickets(600)
    classifier = trained(cells, algorithm=QUICK, features={"types": {"text": "text"}}).classifier
    assert 0.1 < turned_away(classifier, rows_of(tickets(900, seed=1)), 0.2).mean() < 0.3
    texts = ["who painted the ceiling", f"sing a song of sixpence {WORDS[-1]}", None]
    assert turned_away(classifier, [{"text": each} for each in texts]).all()


def test_a_text_far_from_every_class_is_turned_away_by_its_embedding(tmp_path):
    cells, new = pd.DataFrame(tickets(400)), pd.DataFrame(tickets(900, seed=1))
    features = {"types": {"text": "text"}, "encoders": {"text": write_encoder(tmp_path)}}
    fitted = AutoClassifier(kinds=["maxent"], features=features, decision={"min_familiarity": 0.2})
    fitted = pickle.loads(pickle.dumps(fitted.fit(cells[["text"]], cells.label)))
    assert 0.1 < pd.isna(fitted.predict(new[["text"]])).mean() < 0.3
    assert pd.isna(fitted.held_out()["predicted"]).mean() == pytest.approx(0.2, abs=0.02)

    classifier = fitted.model_.classifier
    *_, centres = classifier.profile.familiarity.detectors
    values = classifier.schema.parse_rows([*rows_of(tickets(50, seed=2)), {"text": "who is it"}])
    *known, other = centres.distances(values, classifier.encoding)[:, 0]
    assert other > max(known)


def test_a_sparse_row_of_other_columns_is_turned_away():
    def draw(rows, seed, first=0):
        rng = np.random.default_rng(seed)
        labels = np.arange(rows) % 2
        columns = first + 100 * labels[:, None] + rng.integers(100, size=(rows, 6))
        entries = np.ones(6 * rows), (np.arange(rows).repeat(6), columns.ravel())
        return sparse.csr_array(entries, shape=(rows, 1000)), labels

    fitted = MaxEntClassifier(l2=1.0, decision={"min_familiarity": 0.1}).fit(*draw(600, 0))
    assert pd.isna(fitted.predict(draw(600, 1)[0])).mean() < 0.2
    assert pd.isna(fitted.predict(draw(20, 2, first=500)[0])).all()
