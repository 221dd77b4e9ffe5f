"""A sentence encoder in a process. All models that use the same files share one open network."""

import io
import threading
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import TYPE_CHECKING, BinaryIO, NoReturn, TypeAlias
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from annealed_engine.errors import InvalidEncoder
from annealed_engine.numerics.blocks import MapBlocks
from annealed_engine.sentences.card import Card, unusable

if TYPE_CHECKING:
    from annealed_engine.sentences.network import Network

Vectors: TypeAlias = NDArray[np.float16]
"""(texts, dimensions). Half precision is finer than an encoder is, and halves what is kept."""
_MEMBERS = "model.onnx", "tokenizer.json"
_OPEN_GROWTH = 2, 34
"""Each one's memory, in times its file. onnxruntime keeps the weights as they came and as it
multiplies them. A tokenizer was measured at 18 times for WordPiece, and 34 for Unigram."""
_OPEN: WeakValueDictionary[str, "Network"] = WeakValueDictionary()
"""The open networks by digest, for as long as a model or a study in this process uses them."""
_OPENING = threading.Lock()


def pack(graph: bytes, tokenizer: bytes) -> bytes:
    """An encoder's two files as one. The same files give the same bytes, and so one digest."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in zip(_MEMBERS, (graph, tokenizer), strict=True):
            member = zipfile.ZipInfo(name)
            member.create_system = 3
            archive.writestr(member, content)
    return file.getvalue()


def _unpack(packed: bytes) -> list[bytes]:
    try:
        with zipfile.ZipFile(io.BytesIO(packed)) as archive:
            if any(each.compress_type != zipfile.ZIP_STORED for each in archive.infolist()):
                raise unusable("its files were compressed after they were saved")
            return list(map(archive.read, _MEMBERS))
    except (zipfile.BadZipFile, KeyError) as error:
        raise unusable(f"its files are damaged ({error})") from error


def estimate_open_bytes(packed: BinaryIO) -> int:
    """The memory that an encoder takes once it is open. Only the list of its files is read."""
    with zipfile.ZipFile(packed) as archive:
        pairs = zip(_MEMBERS, _OPEN_GROWTH, strict=True)
        return sum(growth * archive.getinfo(name).file_size for name, growth in pairs)


def open_network(digest: str, read: Callable[[], bytes]) -> "Network":
    """The network of the packed files that `read` gives, unless one of their digest is open."""
    # onnxruntime takes tens of megabytes, which most processes never need.
    from annealed_engine.sentences.network import Network

    with _OPENING:
        network = _OPEN[digest] = _OPEN.get(digest) or Network(*_unpack(read()))
    return network


def absent(card: Card) -> NoReturn:
    """The `source` of an encoder whose files are not at hand."""
    raise InvalidEncoder(
        "encoder_missing",
        f"The model needs the sentence encoder {card.name} with the digest {card.digest[:12]}, "
        "which is neither in its file nor here. Export the model from the server that has it.",
    )


@dataclass(eq=False)
class SentenceEncoder:
    """A card, with the files that it names. They are read when a text is first embedded."""

    card: Card
    source: Callable[[], bytes]
    """Gives the packed files."""
    network: "Network | None" = None

    def read(self) -> bytes:
        """The packed files, checked against the card."""
        packed = self.source()
        if sha256(packed).hexdigest() != self.card.digest:
            raise unusable("its files do not match their digest")
        return packed

    def open(self) -> "Network":
        self.network = self.network or open_network(self.card.digest, self.read)
        return self.network

    def embed(self, texts: Sequence[str], map_blocks: MapBlocks = map) -> Vectors:
        if not texts:
            return np.empty((0, self.card.dimensions), np.float16)
        return self.open().embed(texts, self.card, map_blocks).astype(np.float16)

    def check(self) -> None:
        """Refuse files that do not work as the card says."""
        if self.open().try_out(self.card) != self.card.dimensions:
            raise unusable(f"it does not give {self.card.dimensions} dimensions, as its card says")
