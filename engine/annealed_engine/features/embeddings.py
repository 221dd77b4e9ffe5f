"""Text as a sentence encoder's embedding e, centred and scaled:  x = (e - mean) * scale.

A missing text is the mean. Encoders differ tenfold in how widely they spread texts, so the scale
gives the training rows a set length.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal, NoReturn

import numpy as np

from annealed_engine.columns.names import quote
from annealed_engine.columns.values import MISSING, Strings, Values
from annealed_engine.errors import CannotExport
from annealed_engine.features.base import EncodedColumn, Part
from annealed_engine.features.inputs import Inputs
from annealed_engine.numerics.arrays import Floats, Indices
from annealed_engine.sentences.card import Card
from annealed_engine.sentences.encoder import SentenceEncoder, Vectors, absent

_LENGTH = 1.7
"""The length of x. Beside n-grams, of length 1.4, it did best with few labels and with many."""
_SAMPLE_ROWS = 20_000
"""Rows enough for the mean embedding, which bounds the texts that are embedded to find it."""


@dataclass(frozen=True, eq=False)
class Embedded:
    """The embeddings of some of a column's levels, kept with the column."""

    codes: Indices
    """The levels' codes, ascending."""
    places: Indices
    """Each code's row of `vectors`, which several columns may share."""
    vectors: Vectors
    is_lasting: bool = False
    """Whether they stay when others are asked for. If not, a column holds one block's at most."""


def embed_column(column: Strings, encoder: SentenceEncoder) -> Floats:
    """Each row's embedding, of unit length, or zeros where it has no text."""
    card, is_written = encoder.card, column.codes != MISSING
    codes, spread = np.unique(column.codes[is_written], return_inverse=True)
    vectors = np.empty((len(codes), card.dimensions), np.float16)
    is_known = np.zeros(len(codes), bool)
    if kept := column.derived.get(card.fingerprint):
        is_known = np.isin(codes, kept.codes)
        vectors[is_known] = kept.vectors[kept.places[kept.codes.searchsorted(codes[is_known])]]
    if not is_known.all():
        texts = [column.levels[code] for code in codes[~is_known].tolist()]
        vectors[~is_known] = encoder.embed(texts)
        if not (kept and kept.is_lasting):
            column.derived[card.fingerprint] = Embedded(codes, np.arange(len(codes)), vectors)
    block = np.zeros((len(column.codes), card.dimensions), np.float32)
    block[is_written] = vectors[spread]
    return block


@dataclass(frozen=True, eq=False)
class TextEmbedding(Part):
    """One text column's embedding."""

    name: str
    card: Card
    mean: Floats
    scale: float
    kind: Literal["embedding"] = "embedding"
    row_microseconds = 1_000
    has_unit_length = True

    def __post_init__(self) -> None:
        if self.mean.shape != (self.card.dimensions,) or not 0 < self.scale < 1e6:
            raise ValueError("the embedding needs a mean for each dimension, and a scale")

    @property
    def width(self) -> int:
        return self.card.dimensions

    @property
    def sole_source(self) -> str:
        return self.name

    @cached_property
    def _encoder(self) -> SentenceEncoder:
        """One without files, until `connect`. It can give only what is embedded already."""
        return SentenceEncoder(self.card, partial(absent, self.card))

    @property
    def sentence_encoders(self) -> dict[str, SentenceEncoder]:
        return {self.name: self._encoder}

    def connect(self, find: Callable[[Card], SentenceEncoder]) -> None:
        vars(self)["_encoder"] = find(self.card)

    def __reduce__(self) -> tuple[Any, ...]:
        # The files stay behind, as they do when the part is saved.
        return TextEmbedding, (self.name, self.card, self.mean, self.scale)

    def column(self, place: int) -> EncodedColumn:
        return EncodedColumn((self.name,), f"meaning of {self.name}, dimension {place + 1}")

    def encode(self, values: Values) -> Floats:
        column = values.strings[self.name]
        block = embed_column(column, self._encoder)
        block -= self.mean
        block *= np.float32(self.scale) * (column.codes != MISSING)[:, None]
        return block

    def graph(self, inputs: Inputs) -> NoReturn:
        raise CannotExport(
            f"The model reads the text of {quote(self.name)} through the sentence encoder "
            f"{self.card.name}, which only the native file can hold."
        )

    def is_common(self, place: int) -> bool:
        return True


def fit_embedding(name: str, column: Strings, encoder: SentenceEncoder) -> TextEmbedding:
    written = np.flatnonzero(column.codes != MISSING)
    sample = embed_column(column.take(written[:: len(written) // _SAMPLE_ROWS + 1]), encoder)
    mean = sample.sum(axis=0) / max(len(sample), 1)
    spread = np.sqrt(max(1 - float(mean @ mean), 1e-3))  # The texts may all be alike.
    part = TextEmbedding(name, encoder.card, mean, float(_LENGTH / spread))
    part.connect(lambda _: encoder)
    return part
