from datetime import datetime

from pydantic import Field, Json

from annealed.store.names import Name
from annealed_engine.errors import Notice
from annealed_engine.options import Options
from annealed_engine.sentences.card import Card, Overrides


class EncoderFields(Options):
    name: Name
    source: str | None = Field(
        None, max_length=1000, pattern=r"^[^\x00]*$", description="Where it came from, as a note."
    )
    options: Json[Overrides] | None = Field(
        None, description="JSON with any of `pooling`, `prefix` and `max_tokens`."
    )


class Encoder(Card):
    id: str
    source: str | None
    warnings: list[Notice]
    created_at: datetime
