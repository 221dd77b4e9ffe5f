"""An encoding's descriptions for someone who may learn nothing of any one training row."""

from dataclasses import replace
from functools import cached_property
from typing import Any

from annealed_engine.features.base import MIN_COMMON_ROWS, EncodedColumn, Part
from annealed_engine.features.encoding import Encoding
from annealed_engine.numerics.arrays import Floats


class RedactedEncoding(Encoding):
    """Encodes alike, but quotes only what is common. A part that says nothing shows nothing."""

    min_support = MIN_COMMON_ROWS

    @cached_property
    def columns(self) -> tuple[EncodedColumn, ...]:
        return tuple(map(self.column, range(self.width)))

    def _describe(self, part: Part, place: int) -> EncodedColumn:
        column = part.column(place)
        if part.is_common(place):
            return column
        return replace(column, text=f"a withheld feature of {', '.join(column.sources)}")

    def _decode(self, part: Part, block: Floats) -> dict[str, list[Any]]:
        return part.decode_common(block)
