"""Many small sets of values, gathered into one."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import vstack

from annealed_engine.columns.values import MISSING, Strings, Values
from annealed_engine.numerics.arrays import Sparse


class ValuesBuffer:
    """A buffer of values that one schema parsed, without the objects around their cells.

    Holding those for a quarter of a second would cost a one-row request a tenth of its time, in
    garbage collection and cache misses.
    """

    def __init__(self, first: Values) -> None:
        self._first = first
        self._numbers: list[NDArray[np.floating]] = []
        self._blocks: list[Sparse] = []
        # Those of every column of strings, end to end in the order in which they were added.
        self._codes = bytearray()
        self._levels: list[str] = []
        self._level_counts: list[int] = []

    def add(self, values: Values) -> None:
        self._numbers.append(values.numbers)
        if values.sparse is not None:
            self._blocks.append(values.sparse)
        codes, levels, counts = self._codes, self._levels, self._level_counts
        for column in values.strings.values():
            codes += column.codes.astype(np.int32, copy=False).tobytes()
            levels += column.levels
            counts.append(len(column.levels))

    def gather(self) -> Values:
        """Every row in order. A column's levels may repeat, so these are not for training."""
        first = self._first
        if len(self._numbers) == 1:
            return first
        sparse = vstack(self._blocks, "csr") if self._blocks else None
        return Values(np.concatenate(self._numbers), first.positions, self._strings(), sparse)

    def _strings(self) -> dict[str, Strings]:
        columns, lengths = self._first.strings, np.array(list(map(len, self._numbers)))
        if not columns:
            return {}
        codes, levels = np.frombuffer(self._codes, np.int32), np.array(self._levels, object)
        counts = np.array(self._level_counts).reshape(len(lengths), len(columns))
        level_starts = (np.cumsum(counts) - counts.ravel()).reshape(counts.shape)
        code_starts = (np.cumsum(lengths) - lengths) * len(columns)
        strings = {}
        for index, (name, column) in enumerate(columns.items()):
            own = codes[_runs(code_starts + index * lengths, lengths)]
            offsets = (np.cumsum(counts[:, index]) - counts[:, index]).repeat(lengths)
            named = levels[_runs(level_starts[:, index], counts[:, index])].tolist()
            shifted = np.where(own == MISSING, MISSING, own + offsets)
            strings[name] = Strings(shifted, named, {}, column.keeps_case)
        return strings


def _runs(starts: NDArray[np.intp], lengths: NDArray[np.intp]) -> NDArray[np.intp]:
    """The positions in some runs, one run after another."""
    shifts: NDArray[np.intp] = (starts - np.cumsum(lengths) + lengths).repeat(lengths)
    return np.arange(len(shifts)) + shifts
