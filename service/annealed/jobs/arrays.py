"""Arrays for the engine, the large ones mapped from disk so that a table may exceed memory."""

import math
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from annealed.settings import MEBIBYTE

MAPPED_FROM_BYTES = 32 * MEBIBYTE
"""Smaller arrays are many and short-lived, and a file for each would only cost time."""


def allocate_in(folder: Path, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Like `numpy.zeros`. The file has no name, so its space is freed with the array."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < MAPPED_FROM_BYTES:
        return np.zeros(shape, dtype)
    with tempfile.TemporaryFile(dir=folder) as file:
        if hasattr(os, "posix_fallocate"):
            # A full disk is an error here, where later it would kill the process.
            os.posix_fallocate(file.fileno(), 0, size)
        return np.asarray(np.memmap(file, dtype=np.dtype(dtype), mode="r+", shape=shape))
