import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from annealed_engine.columns.values import MISSING, Strings, Values
from annealed_engine.features import terms
from annealed_engine.features.terms import FRAGMENT, split_words
from annealed_engine.features.text import fit_text
from annealed_engine.model import Model
from tests.engine.tables import predicted, trained

NOTES = ["my card was lost", "lost my card again again", "the card fee", "the fee was high!"]


def column(texts):
    levels = list(dict.fromkeys(text for text in texts if text is not None))
    codes = [MISSING if text is None else levels.index(text) for text in texts]
    return Strings(np.array(codes, np.int32), levels)


def values(strings):
    return Values(np.empty((len(strings.codes), 0)), {}, {"note": strings})


def encoded(part, texts):
    return part.encode(values(column(texts))).toarray()


def unknown_rows(part, texts):
    return [rows.tolist() for _, rows in part.unknown(values(column(texts)))]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Win £5, NOW!", ["win", "£", "5", ",", "now", "!"]),
        ("Straße ＡＢＣ cafe\u0301", ["strasse", "abc", "café"]),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("我的iPhone丢了", ["我", "的", "iphone", "丢", "了"]),
        ("ok👍", ["ok", "👍"]),
    ],
)
def test_words_in_any_script(text, words):
    assert split_words(text) == words


def test_values_are_scikit_learns_sublinear_tf_idf():
    texts = [note.strip("!") for note in NOTES]
    part = fit_text("note", column(texts))
    found = dict(zip(part.terms, encoded(part, texts).T, strict=True))
    for mark, options in [
        ("", {"ngram_range": (1, 2)}),
        (FRAGMENT, {"analyzer": "char_wb", "ngram_range": (2, 5)}),
    ]:
        peer = TfidfVectorizer(sublinear_tf=True, min_df=2, **options)
        expected = peer.fit_transform(texts).toarray()
        ours = [found.pop(mark + term) for term in peer.get_feature_names_out()]
        np.testing.assert_allclose(np.transpose(ours), expected, atol=1e-6)
    assert not found


def test_training_and_prediction_encode_alike_in_blocks_of_any_size(monkeypatch):
    texts = [*NOTES, None, "an unseen card"] * 300
    strings = column(texts)
    part = fit_text("note", strings.take(slice(5)))
    one_by_one = np.vstack([encoded(part, [text]) for text in texts[:6]] * 300)
    monkeypatch.setattr(terms, "_BLOCK_BYTES", 500)
    np.testing.assert_allclose(encoded(part, texts), one_by_one, atol=1e-6)
    np.testing.assert_allclose(part.encode(values(strings)).toarray(), one_by_one, atol=1e-6)


def test_long_texts_weigh_rare_terms_more_if_those_follow_the_classes():
    filler = " ".join(f"{number * 7919:x}" for number in range(1, 400))
    notes = column([f"{word} {filler} {row}" for row, word in enumerate(["rare", "other"] * 2)])

    def weight(labels):
        part = fit_text("note", notes, labels=np.array(labels))
        return part.idf[part.terms.index("rare")]

    assert weight([0, 1, 0, 1]) == pytest.approx(weight([0, 0, 1, 1]) ** 2)


def test_held_out_rows_add_no_terms():
    part = fit_text("note", column([*NOTES, "secret"]).take(slice(4)))
    assert set(part.terms) == set(fit_text("note", column(NOTES)).terms)


def test_the_vocabulary_keeps_the_commonest_terms_within_its_limit():
    part = fit_text("note", column(NOTES), max_terms=20)
    assert part.width == 20
    assert "card" in part.terms
    assert "high" not in part.terms


def test_counting_stops_admitting_terms_at_its_capacity():
    counter = terms.TermCounter(capacity=100)
    counts = counter.count(f"same word{number}" for number in range(500))
    assert len(counter.numbers) < 150
    assert np.count_nonzero(counts.indices == counter.numbers["same"]) == 500


def test_a_text_with_no_known_word_is_reported_and_adds_nothing():
    part = fit_text("note", column(NOTES))
    texts = ["cardigan feeder!", None, "cardigan card"]
    assert encoded(part, texts).any(axis=1).tolist() == [False, False, True]
    assert unknown_rows(part, texts) == [[0]]


def test_fragments_count_alone_in_a_column_whose_words_never_repeat():
    part = fit_text("note", column(["kowalski", "nowacki", "andersson", "karlsson"]))
    assert encoded(part, ["wisniewski"]).any()
    assert unknown_rows(part, ["wisniewski", "东"]) == [[1]]


def test_a_column_with_no_text_has_no_terms():
    part = fit_text("note", column([None, None]))
    assert not encoded(part, ["anything", "\t"]).any()


@pytest.mark.parametrize(
    ("filler", "good", "bad"),
    [
        (["今天", "这个", "我们", "东西", "真的"], "很好", "糟糕"),
        (["これは", "とても", "ほんとに", "きょうは", "やはり"], "おいしい", "まずい"),
        (["วันนี้", "อาหาร", "ร้านนี้", "มาก", "ครับ"], "อร่อย", "แย่"),
    ],
    ids=["chinese", "japanese", "thai"],
)
def test_learns_scripts_without_spaces_beside_other_columns(filler, good, bad):
    rng = np.random.default_rng(0)

    def review(verdict, length):
        return "".join(rng.permutation([verdict, *rng.choice(filler, length)]))

    labels = ["good", "bad"] * 60
    cells = {
        "note": [review(good if label == "good" else bad, 3) for label in labels],
        "price": rng.normal(size=120),
        "label": labels,
    }
    settings = {"features": {"types": {"note": "text"}}, "validation": {"method": "none"}}
    classifier = trained(cells, **settings).classifier
    rows = [{"note": review(verdict, 5), "price": 0} for verdict in [good, bad] * 10]
    prediction = predicted(classifier, rows)
    assert [classifier.classes[each] for each in prediction.decisions] == labels[:20]
    assert not prediction.notices


def test_with_room_for_few_terms_the_telling_ones_beat_the_common_ones():
    texts = [f"the same old words and {word}" for word in ("x", "y", "x", "y", "q", "z")]
    part = fit_text("note", column(texts), max_terms=20, labels=np.array([0, 1, 0, 1, 0, 1]))
    assert {"x", "y"} <= set(part.terms)
    assert "words" not in part.terms


def test_a_word_without_a_known_term_is_cut_up_only_once(monkeypatch):
    cut = []
    monkeypatch.setattr(terms, "_fragments", lambda word, _: cut.append(word) or [])
    terms.TermCounter(["card"]).count(["lost card lost", "lost"])
    assert cut == ["lost", "card"]


def documents(rows, shares, words, seed):
    """Long texts over common words, of which a few in each come from its class's own."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(len(shares), rows, p=shares)
    codes = (2_000 ** rng.random((rows, words))).astype(int)
    own = 2_000 + 150 * labels[:, None] + rng.integers(150, size=codes.shape)
    codes = np.where(rng.random(codes.shape) < 0.025, own, codes)
    notes = [" ".join(f"word{code}" for code in row) for row in codes]
    return {"note": notes, "label": [f"c{label}" for label in labels]}


def test_long_texts_have_words_and_pairs_alone_and_are_read_alike_in_a_request():
    notes = documents(60, [1], 100, seed=0)["note"]
    part = fit_text("note", training := column(notes))
    assert part.fragments_start == part.width
    assert any(map(terms.is_pair, part.terms))
    np.testing.assert_allclose(part.encode(values(training)).toarray(), encoded(part, notes))


def test_a_pair_does_not_reach_from_one_text_into_the_next_nor_over_an_unknown_word():
    counts = terms.TermCounter(["lost card"]).count(
        ["lost", "card", "lost my card", "a lost  card."]
    )
    assert counts.toarray().ravel().tolist() == [0, 0, 0, 1]


def test_rare_classes_of_long_texts_are_found_better_than_by_a_linear_svm():
    shares = np.array([16, 8, 4, 2, 1, 1]) / 32
    cells, unseen = documents(700, shares, 100, seed=0), documents(1_000, shares, 100, seed=1)
    peer = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), LinearSVC(random_state=0))
    theirs = peer.fit(cells["note"], cells["label"]).predict(unseen["note"])
    outcome = trained(cells, algorithm={"kind": "maxent"}, validation={"folds": 3})
    ours = Model(outcome.classifier).predict([{"note": note} for note in unseen["note"]]).labels
    assert np.mean(np.array(ours) != unseen["label"]) < np.mean(theirs != unseen["label"])
    assert outcome.classifier.calibration.bias.any()
