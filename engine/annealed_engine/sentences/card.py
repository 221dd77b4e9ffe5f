"""What a model file keeps of a sentence encoder: which files it is, and how they are used."""

from hashlib import sha256
from typing import Annotated, Literal, TypeAlias

from pydantic import Field, StringConstraints

from annealed_engine.errors import InvalidEncoder
from annealed_engine.options import Options

Pooling: TypeAlias = Literal["mean", "cls", "max", "weightedmean", "lasttoken"]
"""How the vectors of a text's tokens become one, in the words of sentence-transformers."""
Prefix: TypeAlias = Annotated[str, StringConstraints(max_length=1_000)]
TokenLimit: TypeAlias = Annotated[int, Field(ge=8, le=8_192)]
EncoderName: TypeAlias = Annotated[
    str, StringConstraints(pattern="^[A-Za-z0-9][A-Za-z0-9._-]*$", max_length=100)
]
MAX_DIMENSIONS = 8_192
"""Of an embedding. It bounds the memory that a foreign card can ask for each text."""


class Overrides(Options):
    """Settings that replace an encoder's own."""

    pooling: Pooling | None = None
    prefix: Prefix | None = None
    max_tokens: TokenLimit | None = None


class Usage(Options):
    """How a text is put to an encoder's network, and how the answer is read."""

    pooling: Pooling | None = Field(description="`null` if the network pools by itself.")
    prefix: Prefix = Field(description="It is put before every text.")
    max_tokens: TokenLimit = Field(description="What follows in a longer text is not embedded.")
    lower_case: bool = False
    pools_prefix: bool = True


class Card(Usage):
    """A sentence encoder, but for its files."""

    name: EncoderName
    digest: str = Field(pattern="^[0-9a-f]{64}$", description="Of its network and its tokenizer.")
    dimensions: int = Field(ge=1, le=MAX_DIMENSIONS)
    bytes: int = Field(ge=0, description="Of its network and its tokenizer.")

    @property
    def fingerprint(self) -> str:
        """A hash that is equal for encoders that give the same embeddings, whatever their names."""
        return sha256(self.model_dump_json(exclude={"name"}).encode()).hexdigest()


def unusable(cause: str) -> InvalidEncoder:
    return InvalidEncoder("invalid_encoder", f"This is not a usable sentence encoder: {cause}.")
