"""An encoder's files at work: the tokenizer, and the network in onnxruntime.

No text's embedding depends on another text. A batch holds texts of one length, so nothing is
padded. A network that quantises its activations takes their range over the whole batch, and so is
given one text at a time.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import onnx
import onnxruntime
import tokenizers
from google.protobuf.message import Message
from numpy.typing import NDArray

from annealed_engine.errors import InvalidEncoder
from annealed_engine.numerics.arrays import Floats
from annealed_engine.numerics.blocks import MapBlocks
from annealed_engine.sentences.card import MAX_DIMENSIONS, Pooling, Usage, unusable

_BATCH_TOKENS = 512
"""Larger batches are no faster, and attention's memory grows with them."""
_CHARACTERS_PER_TOKEN = 32
"""Far more than any language needs, so a huge text is cut before it is tokenized."""
_POOLED_OUTPUT, _TOKEN_OUTPUTS = "sentence_embedding", ("last_hidden_state", "token_embeddings")
_INPUT_TYPES = {"tensor(int64)": np.int64, "tensor(int32)": np.int32}
_INPUTS: dict[str, Callable[[NDArray[Any]], NDArray[Any]]] = {
    "input_ids": lambda ids: ids,
    "attention_mask": np.ones_like,
    "token_type_ids": np.zeros_like,
    "position_ids": lambda ids: np.ones_like(ids).cumsum(axis=1) - 1,
}
_POOLINGS: dict[Pooling, Callable[[Floats, int], NDArray[Any]]] = {
    "mean": lambda tokens, first: tokens[:, first:].mean(axis=1),
    "cls": lambda tokens, first: tokens[:, first],
    "max": lambda tokens, first: tokens[:, first:].max(axis=1),
    "weightedmean": lambda tokens, first: (
        np.arange(first + 1, len(tokens[0]) + 1) @ tokens[:, first:]
    ),
    "lasttoken": lambda tokens, first: tokens[:, -1],
}
"""From (texts, tokens, dimensions) and the first token that counts, up to a factor."""
_PROBES = ("a", "Where is my new card? I ordered it 12 days ago.")
_ROUNDING = 1e-5
"""The relative gap between a text alone and in a batch that is put down to rounding."""


class Network:
    """A tokenizer and an ONNX graph, open for any number of threads."""

    def __init__(self, graph: bytes, tokenizer: bytes) -> None:
        with _blaming("tokenizer.json cannot be read"):
            self._tokenizer = tokenizers.Tokenizer.from_str(tokenizer.decode())
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        # A text that spells out [SEP] is only text.
        self._tokenizer.encode_special_tokens = True
        with _blaming("the ONNX file cannot be loaded"):
            _refuse_outside_data(onnx.ModelProto.FromString(graph))
            self._session = onnxruntime.InferenceSession(
                graph, _session_options(), providers=["CPUExecutionProvider"]
            )
        self._inputs = {each.name: each.type for each in self._session.get_inputs()}
        if "input_ids" not in self._inputs or not all(
            name in _INPUTS and type in _INPUT_TYPES for name, type in self._inputs.items()
        ):
            raise unusable(
                f"the network's inputs are {', '.join(self._inputs) or 'none'}, but must be whole "
                f"numbers named input_ids and, if need be, {', '.join(list(_INPUTS)[1:])}"
            )
        outputs = [each.name for each in self._session.get_outputs()]
        self._token_output = next((x for x in _TOKEN_OUTPUTS if x in outputs), outputs[0])
        self.pools = _POOLED_OUTPUT in outputs
        """Whether the network has an output for the whole text."""
        self._takes_batches = self._keeps_texts_apart()

    def embed(self, texts: Sequence[str], usage: Usage, map_blocks: MapBlocks = map) -> Floats:
        """Each text's embedding, of unit length."""
        by_length: dict[int, list[int]] = defaultdict(list)
        tokens = [self._tokenize(text, usage) for text in texts]
        for place, ids in enumerate(tokens):
            by_length[len(ids)].append(place)
        batches = []
        for length, places in sorted(by_length.items()):
            size = max(_BATCH_TOKENS // length, 1) if self._takes_batches else 1
            batches += [places[start : start + size] for start in range(0, len(places), size)]
        inputs = [np.array([tokens[place] for place in batch]) for batch in batches]
        with _blaming("the network failed on a text"):
            pooled = np.concatenate(list(map_blocks(partial(self._pool, usage), inputs)))
        if not np.isfinite(pooled).all():
            raise unusable("the network gives numbers that are not finite")
        pooled /= np.maximum(np.linalg.norm(pooled, axis=1, keepdims=True), 1e-12)
        return np.asarray(pooled[np.argsort(np.concatenate(batches))], np.float32)

    def try_out(self, usage: Usage) -> int:
        """Refuse what would fail on some text, or tell none apart. Returns the dimensions."""
        if usage.pooling is None and not self.pools:
            raise unusable(f"the network has no output named {_POOLED_OUTPUT}")
        with _blaming(f"the network fails on {usage.max_tokens} tokens; lower max_tokens"):
            self._pool(usage, np.resize(self._tokenize(_PROBES[1], usage), (1, usage.max_tokens)))
        with _blaming("the tokenizer has tokens that the network lacks"):
            self._pool(usage, np.full((1, 4), max(self._tokenizer.get_vocab().values())))
        short, long = self.embed(_PROBES, usage)
        if not 1 < len(short) <= MAX_DIMENSIONS:
            raise unusable(f"it gives {len(short):,} numbers, and not 2 to {MAX_DIMENSIONS:,}")
        if np.allclose(short, long):
            raise unusable("it gives different texts the same embedding")
        return len(short)

    def _tokenize(self, text: str, usage: Usage) -> list[int]:
        text = usage.prefix + text.strip()[: usage.max_tokens * _CHARACTERS_PER_TOKEN]
        text = (text.lower() if usage.lower_case else text).encode(errors="replace").decode()
        # The tokenizer's own limit would hold for all the encoders that share it.
        encoding = self._tokenizer.encode(text, add_special_tokens=False)
        encoding.truncate(usage.max_tokens - self._tokenizer.num_special_tokens_to_add(False))
        return self._tokenizer.post_process(encoding).ids or [0]

    def _pool(self, usage: Usage, ids: NDArray[Any]) -> NDArray[Any]:
        if usage.pooling is None:
            return self._run(_POOLED_OUTPUT, ids).reshape(len(ids), -1)
        tokens = self._run(self._token_output, ids)
        if tokens.ndim != 3 or tokens.shape[:2] != ids.shape:
            raise unusable(
                f"its output {self._token_output} is not a vector for each token. Export it for "
                f"feature extraction, or name the vector of the whole text {_POOLED_OUTPUT}"
            )
        first = 0
        if usage.prefix and not usage.pools_prefix:
            first = min(len(self._tokenize("", usage)), ids.shape[1]) - 1
        # A view would keep every token's vector alive.
        return _POOLINGS[usage.pooling](tokens, first).copy()

    def _run(self, output: str, ids: NDArray[Any]) -> Floats:
        feed = {
            name: _INPUTS[name](ids).astype(_INPUT_TYPES[type])
            for name, type in self._inputs.items()
        }
        return np.asarray(self._session.run([output], feed)[0], np.float32)

    def _keeps_texts_apart(self) -> bool:
        """Whether texts get in a batch what they get alone. Some networks take no batch at all."""
        output = _POOLED_OUTPUT if self.pools else self._token_output
        ids = np.array(self._tokenizer.encode(_PROBES[1]).ids or [0])
        batch = np.stack([ids, ids[::-1], np.full_like(ids, ids[len(ids) // 2])])
        with _blaming("the network fails on a short text"):
            alone = np.concatenate([self._run(output, row[None]) for row in batch])
        try:
            with _blaming("the network takes no batch"):
                gap = np.abs(self._run(output, batch) - alone).max()
        except InvalidEncoder:
            return False
        return bool(gap <= _ROUNDING * np.abs(alone).max())


def _session_options() -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    # Callers share out the cores, and a result must not depend on their number.
    options.intra_op_num_threads = 1
    # It would keep a plan of memory for every shape that it meets.
    options.enable_mem_pattern = False
    # Its errors arrive as exceptions, and would otherwise be printed too.
    options.log_severity_level = 4
    options.add_session_config_entry("session.load_model_format", "ONNX")
    return options


def _refuse_outside_data(message: Message) -> None:
    """Refuse a graph in which any tensor names a file, which onnxruntime would then read."""
    if isinstance(message, onnx.TensorProto):
        if message.data_location == onnx.TensorProto.EXTERNAL or message.external_data:
            raise unusable(
                "the ONNX file keeps its weights in other files. Save it as one file, or choose a "
                "quantised one"
            )
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for each in [value] if isinstance(value, Message) else value:
                _refuse_outside_data(each)


@contextmanager
def _blaming(cause: str) -> Iterator[None]:
    try:
        yield
    except (InvalidEncoder, MemoryError):
        raise
    # The errors of onnxruntime and protobuf share no class below this.
    except Exception as error:
        raise unusable(f"{cause} ({str(error).strip()[-300:]})") from error
