"""Python's, NumPy's and pandas' values, as JSON has them."""

import json
import math
from collections.abc import Callable, Collection, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from numbers import Integral
from typing import Any
from uuid import UUID

import orjson

from annealed.client.errors import BadArgument
from annealed.client.records import Dataset, Json, Model

_ID_TYPES = str, int, UUID, Integral
"""`int` is named too, since asking an abstract class about each id is slow."""


def json_value(value: Any, nan: Callable[[], None] = lambda: None) -> Any:
    """The value in JSON's types. By default NaN becomes null, as frames mean "missing" by it."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, int):
        return value if value.bit_length() < 64 else str(value)
    if isinstance(value, float):
        # Infinity goes as text, for the server to refuse by name.
        return float(value) if math.isfinite(value) else nan() if math.isnan(value) else str(value)
    if isinstance(value, Decimal) and Decimal(repr(float(value))) == value != value.to_integral():
        return float(value)  # As text, 2.125 might be thousands.
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Mapping):
        return {as_text(key): json_value(each, nan) for key, each in value.items()}
    if isinstance(value, Dataset | Model):
        return value.id
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, Collection):
        return [json_value(each, nan) for each in value]
    if type(value).__module__ == "numpy":
        return json_value(_from_numpy(value), nan)
    return str(value)


def dump_json(plain: Any) -> bytes:
    try:
        return orjson.dumps(plain)
    except TypeError as error:
        raise BadArgument(f"The request cannot be written: {error}") from error


def dump_row(row: Mapping[Any, Any]) -> bytes:
    """A row as JSON. Most hold only what JSON has, and need no look at each cell."""
    try:
        text = orjson.dumps(row, option=orjson.OPT_PASSTHROUGH_DATACLASS)
        # orjson writes an infinity as null too.
        if b"null" not in text:
            return bytes(memoryview(text))  # orjson's own holds kilobytes that it did not need.
    except TypeError:
        pass
    return dump_json({str(name): json_value(cell) for name, cell in row.items()})


def json_settings(settings: Mapping[str, Any]) -> Json:
    written: Json = json_value(settings, nan=_refuse_nan)
    return written


def _refuse_nan() -> None:
    """Refuse a setting of NaN, which as null would choose the default."""
    raise BadArgument("The request cannot be written: a setting is NaN.")


def as_text(value: Any) -> str | None:
    """A name, a class or a category as the server spells it: `True` is "true"."""
    plain = json_value(value)
    return plain if plain is None or isinstance(plain, str) else json.dumps(plain)


def _from_numpy(scalar: Any) -> Any:
    if scalar.dtype.kind == "f":
        return float(str(scalar))  # A float32 0.1 is uploaded as 0.1, not as 0.10000000149.
    if scalar.dtype.kind in "mM":
        return scalar.astype(f"{scalar.dtype.kind}8[us]").item()
    return scalar.item()


def write_id(row_id: object) -> str:
    """An id as the server takes it. A float has too many spellings to be one."""
    if isinstance(row_id, bool) or not isinstance(row_id, _ID_TYPES):
        raise BadArgument(f"An id is a string, a whole number or a UUID, not {row_id!r}.")
    return str(row_id)
