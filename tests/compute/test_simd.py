"""The vector type against NumPy, above all at the ends of rows."""

import numpy as np
import pytest

from itk_pgreg.compute.jit import kernel
from itk_pgreg.compute.simd import CHECKED, LANES, filled, least, load, load_fours, most, store, total


@kernel
def mixed(a, b, count, result):
    x, y = load(a, 3, count), load(b, 0, count)
    store(result, 1, count, least(x * y - 1, 2 / y) + most(x, 0.25) - filled(3) / (y + 1.5))
    return total(x)


@kernel
def fours(source, offsets, result):
    store(result, 0, LANES, load_fours(source, 2, offsets, 1))


@kernel
def copy(source, start, result, at, count):
    store(result, at, count, load(source, start, count))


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


def test_an_access_may_reach_both_ends_and_an_empty_one_may_lie_anywhere():
    source, result = np.arange(20, dtype=np.float32).reshape(4, 5), np.zeros(20, np.float32)
    for at, count in (0, 99), (4, 99), (17, 3), (-5, 0), (99, -1):
        copy(source, at, result, at, count)
    assert result.tolist() == list(range(20))


if CHECKED:  # test_bounds.py runs these, in a process of their own

    @pytest.mark.parametrize(("at", "count"), [(-1, 1), (5, 16), (5, 99), (18, 3), (20, 1)])
    def test_a_load_or_store_past_either_end_raises(at, count):
        source, result = np.ones(20, np.float32), np.zeros(60, np.float32)[20:40]
        for start, place in (at, 0), (0, at):
            with pytest.raises(IndexError, match="vector access"):
                copy(source, start, result, place, count)
        assert not result.base.any()

    @pytest.mark.parametrize("offsets", [[0, 0, 0, -3, 0], [0, 0, 0, 0, 55], [0, 0, 0, 0]])
    def test_a_run_of_four_or_its_offset_past_either_end_raises(offsets):
        with pytest.raises(IndexError, match="vector access"):
            fours(np.zeros(60, np.float32), np.array(offsets, np.int32), np.empty(LANES, np.float32))
