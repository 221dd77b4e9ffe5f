"""Where downloads go."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import BinaryIO

from annealed.client.tables import FilePath


def suffix_of(destination: FilePath | BinaryIO) -> str:
    """The suffix of a path in lower case, such as `.onnx`. An open file has none."""
    return Path(destination).suffix.lower() if isinstance(destination, str | PathLike) else ""


@contextmanager
def writing(destination: FilePath | BinaryIO) -> Iterator[BinaryIO]:
    """A file to write to. One that is already at the path is replaced only by a whole new one."""
    if not isinstance(destination, str | PathLike):
        yield destination
        return
    path = Path(destination).expanduser()
    if path.exists() and not path.is_file():  # A pipe or a device is written to, not replaced.
        with path.open("wb") as file:
            yield file
        return
    path = path.resolve()
    with tempfile.TemporaryDirectory(dir=path.parent.resolve(strict=True)) as folder:
        partial = Path(folder, "partial")
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
