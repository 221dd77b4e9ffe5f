"""Saves a frozen value as plain data, and reads it back without running any code.

An archive is a zip of two members. `manifest.json` holds the format's name and version, the type
and shape of each array, and the value, in which every array is replaced by its position in that
list. `arrays.bin` holds the arrays in order, little-endian, each padded to eight bytes. An array is
kept in a narrower type when that loses nothing: an int32 in two bytes or one, and a float32 as
float16, "bytes" or "shorts". Those two are signed integers, and then a power of two for each run of
the last axis.
"""

import io
import math
import zipfile
from collections.abc import Callable, Sequence
from functools import partial
from operator import methodcaller
from typing import Any, Generic, Literal, TypeAlias, TypeVar

import numpy as np
import orjson
from numpy.typing import NDArray
from pydantic import NonNegativeInt, TypeAdapter, ValidationError

from annealed_engine.errors import InvalidModelFile
from annealed_engine.numerics.precision import Bits, from_counts, round_to, to_counts

T = TypeVar("T")
Upgrade: TypeAlias = Callable[[Any], None]
_MANIFEST, _ARRAYS = "manifest.json", "arrays.bin"
MAX_UNPACKED_BYTES = {_MANIFEST: 128 << 20, _ARRAYS: 2 << 30}
"""Bounds on the memory that a file can make its reader take."""
_ALIGNMENT = 8
"""The width of the widest type, so that arrays can be used where they lie."""
_NARROWER = {"<f4": ("<f2",), "<i4": ("|i1", "<i2")}
_WIDER = {narrow: wide for wide, narrower in _NARROWER.items() for narrow in narrower}
_FREE_VALUES, _VALUES_PER_BYTE = 20_000, 3
_FREE_BYTES, _BYTES_PER_BYTE = 4 << 20, 200
"""What a foreign manifest may hold, outright and for each byte of its file. A value takes hundreds
of bytes to check. The most repetitive of real models have under one value and 25 bytes a byte."""
_Type: TypeAlias = Literal["<f2", "<f4", "<f8", "|i1", "<i2", "<i4", "|b1", "bytes", "shorts"]
_COUNTED: dict[str, Bits] = {"bytes": 8, "shorts": 16}
_LAYOUT = TypeAdapter(list[tuple[_Type, list[NonNegativeInt]]])


class Archive(Generic[T]):
    """Writes and reads one type of value, under a format's name and version."""

    def __init__(
        self, content: type[T], name: str, version: int, upgrades: Sequence[Upgrade] = ()
    ) -> None:
        """The first of `upgrades` takes content of version 1 to version 2, and so on."""
        self._upgrades = upgrades
        self._adapter = TypeAdapter(content)
        self._name = name
        self._version = version

    def dump(self, value: T) -> bytes:
        arrays: list[NDArray[Any]] = []
        content = self._adapter.dump_python(value, mode="json", by_alias=True, context=arrays)
        narrowed = list(map(_narrow, arrays))
        layout = [(type, array.shape) for (type, _), array in zip(narrowed, arrays, strict=True)]
        manifest = orjson.dumps(
            {"format": self._name, "version": self._version, "arrays": layout, "content": content}
        )
        file = io.BytesIO()
        # A `ZipInfo` carries a fixed date, so the same value gives the same bytes.
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(zipfile.ZipInfo(_MANIFEST), manifest, zipfile.ZIP_DEFLATED)
            with archive.open(zipfile.ZipInfo(_ARRAYS), "w") as member:
                for _, data in narrowed:
                    member.write(data)
                    member.write(bytes(-len(data) % _ALIGNMENT))
        return file.getvalue()

    def load(self, data: bytes, *, is_foreign: bool = False) -> T:
        """The value. A file that `is_foreign` is refused if it takes memory out of proportion."""
        try:
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                # Opening finds a damaged name, which would pass for an attachment's absence.
                for member in archive.infolist():
                    archive.open(member).close()
                if is_foreign:
                    _check_proportion(archive, len(data))
                manifest = orjson.loads(_read(archive, _MANIFEST))
                self._check_format(manifest)
                arrays = _split(_read(archive, _ARRAYS), manifest["arrays"])
            for upgrade in self._upgrades[manifest["version"] - 1 :]:
                upgrade(manifest["content"])
            return self._adapter.validate_python(manifest["content"], context=arrays)
        except (InvalidModelFile, MemoryError):
            raise
        except ValidationError as error:
            fault = error.errors(include_url=False, include_context=False, include_input=False)[0]
            raise damaged(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}") from error
        # Bytes that are not what they claim can make any reader raise anything.
        except Exception as error:
            raise damaged(str(error)) from error

    def _check_format(self, manifest: dict[str, Any]) -> None:
        if manifest["format"] != self._name:
            raise damaged(f"its format is not {self._name!r}")
        if manifest["version"] > self._version:
            raise InvalidModelFile(
                "newer_model_format",
                f"The file has format version {manifest['version']}, and this release reads up "
                f"to version {self._version}. Upgrade annealed to open it.",
            )


def attach(file: bytes, name: str, content: bytes) -> bytes:
    """An archive with one more member, which `Archive.load` passes over."""
    extended = io.BytesIO(file)
    with zipfile.ZipFile(extended, "a") as archive:
        archive.writestr(zipfile.ZipInfo(name), content)
    return extended.getvalue()


def read_attached(file: bytes, name: str) -> bytes | None:
    with zipfile.ZipFile(io.BytesIO(file)) as archive:
        return _read(archive, name) if name in archive.namelist() else None


def damaged(cause: str) -> InvalidModelFile:
    return InvalidModelFile(
        "invalid_model_file", f"The file is damaged, or is not an annealed model: {cause}."
    )


def _narrow(array: NDArray[Any]) -> tuple[str, bytes]:
    """The narrowest type that holds the array, and the array in it."""

    def survives(rounding: Callable[[Any], NDArray[Any]]) -> bool:
        # Rounding is slow, and the first values nearly always settle the question.
        with np.errstate(all="ignore"):
            return all(np.array_equal(rounding(each), each) for each in (array[:8], array))

    forms = [(array.dtype.str, array.tobytes())]
    for narrower in _NARROWER.get(array.dtype.str, ()):
        if survives(methodcaller("astype", narrower)):
            forms.append((narrower, array.astype(narrower).tobytes()))
    for name, bits in _COUNTED.items() if array.dtype == np.float32 and array.ndim else ():
        if survives(partial(round_to, bits=bits)):
            forms.append((name, b"".join(each.tobytes() for each in to_counts(array, bits))))
            break
    return min(forms, key=lambda each: len(each[1]))


def _check_proportion(archive: zipfile.ZipFile, file_bytes: int) -> None:
    unpacked = archive.getinfo(_MANIFEST).file_size
    if unpacked > _FREE_BYTES + _BYTES_PER_BYTE * file_bytes:
        raise damaged(f"a file of {file_bytes:,} bytes unpacks to {unpacked:,}")
    values = sum(map(_read(archive, _MANIFEST).count, b",[{"))
    if values > _FREE_VALUES + _VALUES_PER_BYTE * file_bytes:
        raise damaged(f"a file of {file_bytes:,} bytes unpacks to {values:,} values")


def _read(archive: zipfile.ZipFile, name: str) -> bytes:
    member, limit = archive.getinfo(name), MAX_UNPACKED_BYTES.get(name, MAX_UNPACKED_BYTES[_ARRAYS])
    if member.file_size > limit:
        raise InvalidModelFile(
            "model_too_large",
            f"The file's {name} unpacks to {member.file_size:,} bytes; the limit is {limit:,}.",
        )
    # Stored arrays take no more memory than the file itself, which its receiver can bound.
    expected = zipfile.ZIP_DEFLATED if name == _MANIFEST else zipfile.ZIP_STORED
    if member.compress_type not in (zipfile.ZIP_STORED, expected):
        raise damaged(f"{name} was compressed after it was saved")
    with archive.open(member) as content:
        return content.read(member.file_size)


def _split(data: bytes, layout: object) -> list[NDArray[Any]]:
    arrays, offset = [], 0

    def take(dtype: str, shape: list[int]) -> NDArray[Any]:
        nonlocal offset
        array = np.frombuffer(data, dtype, min(math.prod(shape), len(data)), offset).reshape(shape)
        offset += array.nbytes
        return array

    for dtype, shape in _LAYOUT.validate_python(layout):
        if bits := _COUNTED.get(dtype):
            counts = take(f"<i{bits // 8}", shape)
            arrays.append(from_counts(counts, take("|i1", [*shape[:-1], 1])))
        else:
            arrays.append(take(dtype, shape).astype(_WIDER.get(dtype, dtype), copy=False))
        offset += -offset % _ALIGNMENT
    return arrays
