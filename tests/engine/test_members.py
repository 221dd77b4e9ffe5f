"""A classifier of several members scores, explains, exports and is saved as one."""

from dataclasses import replace

import numpy as np
import pytest

from annealed_engine.classifier.members import Member
from annealed_engine.errors import InvalidSettings
from annealed_engine.explanations import column_importance
from annealed_engine.explanations.listings import list_weights
from annealed_engine.export import native
from annealed_engine.features.encoding import Encoding
from annealed_engine.features.numbers import Numbers
from annealed_engine.structures.linear import Linear
from tests.engine.fitted import EVERYTHING, MIXED, NUMERIC, as_rows, fitted, table
from tests.engine.test_explanations import assert_adds_up
from tests.engine.test_export_formats import assert_faithful, fresh_rows, through_c, through_onnx

WEIGHTS = {"maxent": 0.4, "mlp": 0.3, "prototype-full": 0.05, "rules": 0.25}
ROWS = as_rows(table(40, seed=1))


def pooled(columns):
    members = [replace(fitted(n, columns).members[0], weight=w) for n, w in WEIGHTS.items()]
    return replace(fitted("maxent", columns), members=tuple(members))


def test_the_score_is_the_weighted_sum_of_the_members():
    classifier = pooled(EVERYTHING)
    values = classifier.schema.parse_rows(ROWS)
    expected = sum(w * fitted(n, EVERYTHING).scores(values) for n, w in WEIGHTS.items())
    np.testing.assert_allclose(classifier.scores(values), expected, rtol=1e-5, atol=1e-5)


def test_equal_parts_are_encoded_once_and_saved_once(monkeypatch):
    single, calls, encode = fitted("maxent", NUMERIC), [], Numbers.encode
    copy = native.load(native.dump(single)).members[0]
    twins = native.load(native.dump(replace(single, members=(*single.members, copy))))
    assert twins.members[0].encoding.parts[0] is twins.members[1].encoding.parts[0]
    monkeypatch.setattr(Numbers, "encode", lambda *given: calls.append(1) or encode(*given))
    twins.predict(twins.schema.parse_rows(ROWS))
    assert len(calls) == 1


def test_a_saved_committee_keeps_its_answers_and_warns_once():
    classifier = pooled(MIXED)
    values = classifier.schema.parse_rows([ROWS[0] | {"colour": "unheard of"}])
    found = native.load(native.dump(classifier)).predict(values)
    np.testing.assert_array_equal(found.probabilities, classifier.predict(values).probabilities)
    assert [notice.code for notice in found.notices].count("unknown_value") == 1


@pytest.mark.parametrize("columns", [MIXED, EVERYTHING])
def test_contributions_add_up_across_members(columns):
    classifier = pooled(columns)
    assert_adds_up(classifier, classifier.schema.parse_rows(ROWS))


def test_importance_is_that_of_all_members():
    classifier = pooled(NUMERIC)
    values, rng = classifier.schema.parse_rows(ROWS), np.random.default_rng(0)
    importance = column_importance(classifier, values, classifier.predict(values).decisions, rng)
    assert set(list(importance)[:2]) == {"width", "height"}


@pytest.mark.parametrize(("run", "columns"), [(through_onnx, MIXED), (through_c, NUMERIC)])
def test_exports_hold_every_member_even_one_without_columns(run, columns, tmp_path):
    constant = Member(Encoding(()), Linear(np.zeros((0, 3), np.float32), np.float32([1, 0, 2])))
    classifier = replace(pooled(columns), members=(*pooled(columns).members, constant))
    assert_faithful(lambda model, rows: run(model, rows, tmp_path), classifier, fresh_rows())


def test_several_members_have_no_one_list_of_weights():
    with pytest.raises(InvalidSettings, match="no weights"):
        list_weights(pooled(NUMERIC), 0, 10)


def test_members_must_know_the_same_classes():
    classifier = fitted("mlp", NUMERIC)
    (member,) = classifier.members
    other = replace(member, structure=replace(member.structure, output_classes=np.array([0, 0, 1])))
    with pytest.raises(ValueError, match="same classes"):
        replace(classifier, members=(member, other))
