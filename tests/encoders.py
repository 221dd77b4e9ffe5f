"""A tiny sentence encoder that knows which words go together, and tables of text for it."""

import json

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

TOPICS = "bank", "food", "trip"
WORDS_PER_TOPIC, DIMENSIONS = 200, 12
SPECIAL = "[UNK]", "[CLS]", "[SEP]"
_COUNT = len(TOPICS) * WORDS_PER_TOPIC
_LETTERS = np.random.default_rng(0).choice(list("abcdefghijklmnop"), (_COUNT, 7))
WORDS = [*SPECIAL, *map("".join, _LETTERS)]
"""Their letters say nothing of their topic, so n-grams learn only the words that they meet."""


def word_vectors(knows_topics=True):
    vectors = np.random.default_rng(1).normal(size=(len(WORDS), DIMENSIONS)).astype(np.float32)
    for topic in range(len(TOPICS) * knows_topics):
        vectors[len(SPECIAL) + topic * WORDS_PER_TOPIC :][:WORDS_PER_TOPIC, topic] += 4
    return vectors


def graph(vectors=None, *, then=(), source="input_ids", output="last_hidden_state"):
    """It looks each token up, and `then` goes from `tokens` to `last`."""
    table = numpy_helper.from_array(word_vectors() if vectors is None else vectors, "table")
    nodes = [
        helper.make_node("Gather", ["table", source], ["tokens"]),
        *then,
        helper.make_node("Identity", ["last" if then else "tokens"], [output]),
    ]
    inputs = [helper.make_tensor_value_info(source, TensorProto.INT64, ["texts", "tokens"])]
    outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)]
    made = helper.make_graph(nodes, "toy", inputs, outputs, [table])
    return helper.make_model(made, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])


def write_encoder(folder, model=None, settings=None):
    """`settings` holds JSON by the name of its file."""
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    tokenizer = {
        "version": "1.0",
        "added_tokens": [
            {"id": place, "content": token, "special": True, **flags}
            for place, token in enumerate(SPECIAL)
        ],
        "pre_tokenizer": {"type": "Whitespace"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
        "model": {
            "type": "WordLevel",
            "vocab": {word: place for place, word in enumerate(WORDS)},
            "unk_token": "[UNK]",
        },
    }
    usual = {"tokenizer.json": tokenizer, "1_Pooling/config.json": {"pooling_mode": "mean"}}
    for name, content in (usual | (settings or {})).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    onnx.save(model or graph(), folder / "model.onnx")
    return folder


def tickets(rows=60, seed=0):
    rng = np.random.default_rng(seed)
    topics = np.arange(rows) % len(TOPICS)
    chosen = rng.integers(WORDS_PER_TOPIC, size=(rows, 4)) + WORDS_PER_TOPIC * topics[:, None]
    texts = [" ".join(WORDS[len(SPECIAL) + word] for word in row) for row in chosen]
    return {"text": [f"about my {text}" for text in texts], "label": [TOPICS[t] for t in topics]}


def rows_of(cells):
    return [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)]
