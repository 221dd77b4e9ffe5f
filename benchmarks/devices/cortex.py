"""The flash that a model takes in a program for a Cortex-M4F."""

import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

_COMPILER = (
    "arm-none-eabi-gcc -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16 -Os -w "
    "-ffunction-sections -fdata-sections -Wl,--gc-sections --specs=nano.specs --specs=nosys.specs "
    "-nostartfiles -e entry"
)


class Result(NamedTuple):
    error_pct: float
    flash_bytes: int
    model: str


def flash_bytes(source: str, *flags: str) -> int:
    """The code and data that the function `entry` reaches, those of any library included."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "main.c").write_text(source)
        subprocess.run([*_COMPILER.split(), *flags, "main.c", "-lm"], cwd=folder, check=True)
        sizes = subprocess.check_output(["arm-none-eabi-size", "a.out"], cwd=folder, text=True)
    return sum(map(int, sizes.splitlines()[1].split()[:2]))
