"""The array code for a tensor of texts reads what the loop reads, or leaves the tensor to it."""

import random

import pytest

from annealed.predictions.protocol import tensors
from annealed.predictions.protocol.schemas import RequestInput


def packed(texts):
    return b"".join(len(text).to_bytes(4, "little") + text for text in texts)


def test_short_texts_are_read_without_the_loop():
    texts = ["", "", "a", "", "żółć", "x" * 255, "\1", ""]
    content = packed(text.encode() for text in texts)
    assert tensors.read_short_texts(content, len(texts)).to_pylist() == texts


def test_whatever_is_read_is_what_the_loop_reads():
    rng, read = random.Random(0), 0
    for _ in range(2000):
        texts = rng.choices(
            [b"", b"a", b"bc", b"\0", b"\1\0\0\0a", b"x" * 256], [5] * 3 + [1] * 3, k=4
        )
        content, count = packed(texts), rng.choice([3, 4, 4, 5])
        if (found := tensors.read_short_texts(content, count)) is not None:
            tensor = RequestInput(name="x", shape=[count], datatype="BYTES")
            assert found.to_pylist() == tensors.read(tensor, memoryview(content))
            read += 1
    assert read > 100


@pytest.mark.parametrize("content", [b"", b"\2\0\0\0a", b"\1\0\0\0ab", b"\1\0\0\0\xff", b"\0\0\0"])
def test_a_faulty_tensor_is_left_to_the_loop_which_names_the_fault(content):
    assert tensors.read_short_texts(content, 1) is None
