"""Reading an encoder as it is published, and embedding by its own settings."""

import shutil

import numpy as np
import onnx
import pytest
from onnx import helper

from annealed_engine.errors import InvalidEncoder
from annealed_engine.sentences.card import Overrides
from annealed_engine.sentences.reading import read_encoder
from tests.encoders import WORDS, graph, tickets, word_vectors, write_encoder

VECTORS = word_vectors()
TEXT, TOKENS = " ".join(WORDS[10:13]), VECTORS[[1, 10, 11, 12, 2]]
POOLER, PROMPTS = "1_Pooling/config.json", "config_sentence_transformers.json"


def opened(folder, model=None, settings=None, **overrides):
    return read_encoder(write_encoder(folder, model, settings), "toy", Overrides(**overrides))[0]


def assert_embeds(encoder, text, expected):
    assert encoder.embed([text])[0] == pytest.approx(expected / np.linalg.norm(expected), abs=1e-3)


@pytest.mark.parametrize(
    ("pooler", "expected"),
    [
        ({"pooling_mode_mean_tokens": True, "pooling_mode_cls_token": False}, TOKENS.mean(axis=0)),
        ({"pooling_mode_cls_token": True}, TOKENS[0]),
        ({"pooling_mode": "max"}, TOKENS.max(axis=0)),
        ({"pooling_mode": ["lasttoken"]}, TOKENS[-1]),
        ({"pooling_mode_weightedmean_tokens": True}, np.arange(1, 6) @ TOKENS),
        ({"pooling_mode_mean_sqrt_len_tokens": True}, TOKENS.sum(axis=0)),
    ],
)
def test_it_pools_as_its_files_say(tmp_path, pooler, expected):
    # Each token is mixed with the whole text, or the first and the last would never vary.
    mix = [
        helper.make_node("ReduceMean", ["tokens"], ["whole"], axes=[1]),
        helper.make_node("Add", ["tokens", "whole"], ["last"]),
    ]
    weight = {"pooling_mode_weightedmean_tokens": 15, "pooling_mode_mean_sqrt_len_tokens": 5}
    mixed = expected + weight.get(next(iter(pooler)), 1) * TOKENS.mean(axis=0)
    assert_embeds(opened(tmp_path, graph(then=mix), {POOLER: pooler}), TEXT, mixed)


def test_a_network_that_pools_is_left_to_it(tmp_path):
    pool = [helper.make_node("ReduceL1", ["tokens"], ["last"], axes=[1], keepdims=0)]
    encoder = opened(tmp_path, graph(then=pool, output="sentence_embedding"))
    assert encoder.card.pooling is None
    assert_embeds(encoder, TEXT, np.abs(TOKENS).sum(axis=0))


def test_pooling_that_is_not_stated_is_assumed_with_a_warning(tmp_path):
    encoder, notices = read_encoder(write_encoder(tmp_path, settings={POOLER: {}}), "toy")
    assert (encoder.card.pooling, [each.code for each in notices]) == ("mean", ["pooling_assumed"])


@pytest.mark.parametrize(
    ("prompts", "default", "prefix"),
    [
        ({"query": "q ", "other": "o "}, "other", "o "),
        ({"query": "q ", "Classification": "c "}, "query", "c "),
        ({"query": "q ", "passage": "p "}, None, "q "),
        ({"query": "For searching: ", "document": ""}, None, ""),
    ],
)
def test_it_finds_its_prefix(tmp_path, prompts, default, prefix):
    settings = {PROMPTS: {"prompts": prompts, "default_prompt_name": default}}
    assert opened(tmp_path, settings=settings).card.prefix == prefix


def test_a_prefix_is_embedded_and_pooled_unless_the_files_exclude_it(tmp_path):
    prefix = f"{WORDS[5]} "
    assert_embeds(opened(tmp_path, prefix=prefix), TEXT, TOKENS.sum(axis=0) + VECTORS[5])
    excluding = {POOLER: {"pooling_mode": "mean", "include_prompt": False}}
    assert_embeds(opened(tmp_path, None, excluding, prefix=prefix), TEXT, TOKENS[1:].sum(axis=0))


def test_a_long_text_is_cut_at_the_encoders_own_length(tmp_path):
    own = {"max_seq_length": 8, "do_lower_case": True}
    settings = {"sentence_bert_config.json": own, "config.json": {"max_position_embeddings": 99}}
    text = " ".join(WORDS[10:] * 200).upper()
    expected = VECTORS[[1, *range(10, 16), 2]].sum(axis=0)
    assert_embeds(opened(tmp_path, settings=settings), text, expected)


def test_special_tokens_and_broken_characters_are_only_text(tmp_path):
    encoder = opened(tmp_path)
    assert_embeds(encoder, "[SEP]", VECTORS[[1, 0, 0, 0, 2]].sum(axis=0))
    assert_embeds(encoder, "\ud800", VECTORS[[1, 0, 2]].sum(axis=0))


@pytest.mark.parametrize("quantises", [False, True])
def test_no_text_depends_on_its_neighbours(tmp_path, quantises):
    over_the_batch = [
        helper.make_node("DynamicQuantizeLinear", ["tokens"], ["bytes", "scale", "zero"]),
        helper.make_node("DequantizeLinear", ["bytes", "scale", "zero"], ["last"]),
    ]
    encoder = opened(tmp_path, graph(then=over_the_batch * quantises))
    texts = [text[: 10 + place] for place, text in enumerate(tickets()["text"])]
    alone = np.concatenate([encoder.embed([text]) for text in texts])
    assert np.array_equal(encoder.embed(texts), alone)


def test_a_zip_gives_the_encoder_of_its_folder(tmp_path):
    card = opened(tmp_path / "toy").card
    zipped = shutil.make_archive(tmp_path / "zipped", "zip", tmp_path, "toy")
    assert read_encoder(zipped, "toy").encoder.card == card


def pointing_outside(is_nested):
    model = graph()
    tensor = model.graph.initializer[0]
    onnx.external_data_helper.set_external_data(tensor, "weights.bin")
    tensor.ClearField("raw_data")
    if is_nested:
        model.graph.node.insert(0, helper.make_node("Constant", [], ["table"], value=tensor))
        del model.graph.initializer[0]
    return model.SerializeToString()


CLASSIFYING = [helper.make_node("ReduceMean", ["tokens"], ["last"], axes=[1], keepdims=0)]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("model.onnx", None, "needs one ONNX file"),
        ("model.onnx", b"version https://git-lfs", "ONNX file cannot be loaded"),
        ("model.onnx", b"", "ONNX file cannot be loaded"),
        ("model.onnx", pointing_outside(False), "weights in other files"),
        ("model.onnx", pointing_outside(True), "weights in other files"),
        ("model.onnx", graph(source="pixels"), "inputs are pixels"),
        ("model.onnx", graph(then=CLASSIFYING), "not a vector for each token"),
        ("model.onnx", graph(VECTORS[:50]), "tokens that the network lacks"),
        ("model.onnx", graph(VECTORS * np.nan), "not finite"),
        ("model.onnx", graph(np.ones_like(VECTORS)), "the same embedding"),
        ("tokenizer.json", None, "no tokenizer.json"),
        ("tokenizer.json", b"{}", "tokenizer.json cannot be read"),
        ("modules.json", b'[{"type": "models.Dense"}]', "lists a Dense layer"),
        ("modules.json", b"[1]", "not laid out as expected"),
        (POOLER, b"{", "is not JSON"),
        (POOLER, b'{"pooling_mode": ["cls", "max"]}', "pooling is 'cls and max'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_usable_encoder_is_refused(tmp_path, monkeypatch, name, content, cause):
    monkeypatch.chdir(write_encoder(tmp_path))
    VECTORS.tofile("weights.bin")
    (tmp_path / name).unlink(missing_ok=True)
    if content is not None:
        is_bytes = isinstance(content, bytes)
        (tmp_path / name).write_bytes(content if is_bytes else content.SerializeToString())
    with pytest.raises(InvalidEncoder, match=cause):
        read_encoder(tmp_path, "toy")
