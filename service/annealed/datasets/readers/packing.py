"""Files that grow as they are read, and the limit on how far."""

import gzip
import zlib
from pathlib import Path

from annealed.datasets.readers.base import limit_text
from annealed.errors import Invalid, TooLarge
from annealed.settings import MEBIBYTE, Settings


def unpack(packed: Path, target: Path, settings: Settings) -> None:
    try:
        with gzip.open(packed) as source, target.open("wb") as unpacked:
            while block := source.read(MEBIBYTE):
                unpacked.write(block)
                check_unpacked(unpacked.tell(), settings)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise Invalid("malformed_file", f"The gzip file is damaged or cut short: {error}") from None


def check_unpacked(size: int, settings: Settings, setting: str = "max_unpacked_bytes") -> None:
    if size > getattr(settings, setting):
        detail = f"Unpacked, the file has too many bytes. {limit_text(settings, setting)}"
        raise TooLarge("unpacked_too_large", detail)
