"""A real encoder from Hugging Face, against sentence-transformers. These tests download it."""

import numpy as np
import pytest

from annealed import Client
from annealed.client import fetch_encoder
from annealed_engine.sentences.reading import read_encoder

pytestmark = pytest.mark.slow

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
TEXTS = [
    "How do I reset my PIN?",
    "Wo bleibt meine Karte? Ich warte seit zwei Wochen.",
    "我的卡还没有到",
    "Café déjà vu 🙂  spaces\nand lines",
    "card " * 300 + "pizza " * 300,
]
# The first dimensions by sentence-transformers 6.3, with sentence-transformers/all-MiniLM-L6-v2.
REFERENCE = [
    [-0.0027, -0.0599, -0.0389, 0.054, -0.0308, 0.0429, 0.0262, -0.0318],
    [-0.025, 0.1507, -0.0001, -0.0254, -0.0696, 0.0154, 0.1336, -0.0068],
    [0.012, 0.0453, 0.0605, 0.0307, 0.0391, -0.0132, 0.1727, -0.022],
    [-0.0656, -0.0417, 0.0975, 0.0175, 0.001, 0.0373, 0.0282, -0.0722],
    [-0.0156, 0.0024, -0.0184, -0.0492, 0.0097, 0.0238, 0.0328, -0.0078],
]


def test_it_embeds_as_sentence_transformers_does(tmp_path):
    exact, quantised = (
        read_encoder(fetch_encoder(REPOSITORY, tmp_path / "encoder.zip", file=file), "minilm")
        for file in ("onnx/model.onnx", None)
    )
    card = quantised.encoder.card
    # The repository leaves these to the model that it was converted from.
    assert (card.pooling, card.prefix, card.max_tokens, quantised.notices) == ("mean", "", 256, [])
    expected = exact.encoder.embed(TEXTS).astype(np.float32)
    assert np.allclose(expected[:, :8], REFERENCE, atol=1e-3)
    assert (quantised.encoder.embed(TEXTS) * expected).sum(axis=1).min() > 0.95

    alike = [f"my {word} is lost" for word in ("card", "dog", "phone", "money", "key")]
    alone = np.concatenate([quantised.encoder.embed([text]) for text in alike])
    assert np.array_equal(quantised.encoder.embed(alike), alone)


def test_a_model_knows_words_that_training_never_saw(start_server):
    words = {
        "animal": "dog cat horse rabbit sheep goat cow lion tiger mouse bear fox",
        "vehicle": "car bus truck train van bicycle tractor taxi boat tram jeep scooter",
    }
    rows = [
        {"text": f"I would like to ask about the {word}", "label": label}
        for label, own in words.items()
        for word in own.split()
    ]
    with Client(start_server().url) as client:
        client.encoders.add("minilm", REPOSITORY)
        model = client.train(rows, "label")
        asked = [{"text": f"I would like to ask about the {word}"} for word in ("wolf", "lorry")]
        assert client.predict(model, asked).labels == ["animal", "vehicle"]
