"""The vector type against NumPy, above all at the ends of rows."""

import numpy as np
import pytest

from itk_pgreg.compute.jit import kernel
from itk_pgreg.compute.simd import LANES, filled, least, load, load_fours, most, store, total


@kernel
def mixed(a, b, count, result):
    x, y = load(a, 3, count), load(b, 0, count)
    store(result, 1, count, least(x * y - 1, 2 / y) + most(x, 0.25) - filled(3) / (y + 1.5))
    return total(x)


@kernel
def fours(source, offsets, result):
    store(result, 0, LANES, load_fours(source, 2, offsets, 1))


@pytest.mark.parametrize("count", [-20, 0, 1, 15, 16, 40])
def test_only_the_counted_lanes_are_read_and_written(count):
    a, b = np.random.default_rng(0).uniform(0.1, 1, (2, 50)).astype(np.float32)
    result, slow, n = np.full(50, 7, np.float32), np.full(50, 7.0), np.clip(count, 0, LANES)
    x, y = a[3 : 3 + n], b[:n]
    slow[1 : 1 + n] = np.minimum(x * y - 1, 2 / y) + np.maximum(x, 0.25) - 3 / (y + 1.5)
    assert mixed(a, b, count, result) == pytest.approx(x.sum())
    np.testing.assert_allclose(result, slow, rtol=1e-5)


def test_runs_of_four_are_taken_in_order():
    result = np.empty(LANES, np.float32)
    fours(np.arange(60, dtype=np.float32), np.array([9, 30, -2, 7, 50], np.int32), result)
    assert result.tolist() == [first + k for first in (32, 0, 9, 52) for k in range(4)]
