import numpy as np
import pytest

from annealed_engine.numerics.arrays import Sparse, copy_into, extreme


@pytest.mark.parametrize("keep", [np.fmin, np.fmax, np.minimum, np.maximum])
@pytest.mark.parametrize("shape", [(1, 3), (700, 3), (4099, 1), (1003, 7), (40, 600), (5000, 0)])
def test_extremes_are_those_of_numpy(keep, shape):
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=shape)
    matrix[-1] *= 100
    matrix[rng.integers(len(matrix)), :1] = np.nan
    for each in (matrix, np.asfortranarray(matrix), matrix[::2]):
        np.testing.assert_array_equal(extreme(keep, each), keep.reduce(each))


@pytest.mark.parametrize("columns", [[0, 2, 1], [2, 0, 1], [2, 2, 1]])
def test_a_sparse_block_is_copied_whole_even_if_it_repeats_an_entry(columns):
    block = Sparse((np.float32([1, 2, 4]), columns, [0, 2, 2, 3]), shape=(3, 3))
    matrix = np.zeros((3, 5), np.float32)
    copy_into(matrix[:, 1:4], block)
    np.testing.assert_array_equal(matrix, np.pad(block.toarray(), [(0, 0), (1, 1)]))
