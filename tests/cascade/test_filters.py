"""The ring bank, the viscous solver and the scoring curve, against their equations."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from itk_pgreg.cascade.rings import filter_directions, filter_up_to, ring_radius, ring_response
from itk_pgreg.cascade.scoring import Curve, learn_curve
from itk_pgreg.cascade.viscous import solve_periodic

grids = st.lists(st.integers(2, 14), min_size=2, max_size=3).map(tuple)
seeded = settings(derandomize=True, deadline=None, max_examples=25)


@pytest.mark.parametrize("grid", [(12, 9), (6, 8, 5)])
@pytest.mark.parametrize("ring", [1, 2, 4])
def test_a_ring_is_the_sum_of_its_gaussians(grid, ring):
    radius, expected = ring_radius(ring), np.zeros(grid)
    for index in np.ndindex(grid):
        frequency = np.array(index) / (2 * np.array(grid)) * max(grid)
        for signs in itertools.product((1, -1), repeat=len(grid)):
            centres = radius * filter_directions(ring, len(grid)) * signs
            expected[index] += np.exp(-((frequency - centres) ** 2).sum(1) / (2 * radius**2)).sum()
    assert ring_response(ring, grid) == pytest.approx(expected / expected.flat[0], abs=1e-5)


@pytest.mark.parametrize("dimension", [2, 3])
def test_each_ring_doubles_the_filters_of_the_one_before(dimension):
    directions = [filter_directions(ring, dimension) for ring in (1, 2, 3)]
    assert [len(some) for some in directions] == [1, 2, 4]
    assert np.linalg.norm(np.concatenate(directions), axis=1) == pytest.approx(1)


@seeded
@given(grids, st.integers(0, 6), st.integers(0, 99))
def test_the_regulariser_keeps_a_translation_and_is_symmetric_and_positive(grid, ring, seed):
    a, b = np.random.default_rng(seed).standard_normal((2, len(grid), *grid), np.float32)
    assert filter_up_to(np.ones_like(a), ring) == pytest.approx(1, abs=1e-5)
    assert filter_up_to(a, ring).dtype == np.float32
    assert np.vdot(a, filter_up_to(b, ring)) == pytest.approx(np.vdot(filter_up_to(a, ring), b), abs=1e-3)
    assert np.vdot(a, filter_up_to(a, ring)) >= 0


def test_a_wave_passes_only_once_its_ring_is_reached():
    wave = np.broadcast_to(np.cos(2 * np.pi * 8 * (np.arange(128, dtype=np.float32) + 0.5) / 128), (2, 128, 128))
    assert np.abs(filter_up_to(wave, 2)).max() < 1e-3
    assert np.abs(filter_up_to(wave, 6)).max() > 0.02


@seeded
@given(grids, st.floats(0.1, 5), st.floats(0, 20), st.integers(0, 99))
def test_the_viscous_solution_satisfies_equation_7(grid, smoothness, divergence, seed):
    def slope(values, axis):
        return (np.roll(values, -1, axis) - np.roll(values, 1, axis)) / 2

    axes = range(len(grid))
    force = np.random.default_rng(seed).standard_normal((len(grid), *grid))
    flow = solve_periodic(force, smoothness, divergence)
    spread = sum(slope(flow[axis], axis) for axis in axes)
    for k in axes:
        laplacian = sum(np.roll(flow[k], 1, axis) + np.roll(flow[k], -1, axis) - 2 * flow[k] for axis in axes)
        assert smoothness * laplacian + divergence * slope(spread, k) == pytest.approx(
            force[k].mean() - force[k], abs=1e-3
        )


def test_the_curve_is_equation_13():
    place = np.arange(1001) / 600
    expected = place ** (2 / 10) * np.exp(-(place**10))
    assert Curve(0.6, 10).weights(1001) == pytest.approx(expected / expected.sum())
    assert Curve(1e-6, 500).weights(11).sum() == pytest.approx(1)


def test_a_learnt_curve_discounts_the_iterations_that_fit_anything():
    rng, iteration = np.random.default_rng(0), np.arange(41)
    noise = rng.normal(0, 0.02 + 0.3 * (iteration > 20), (2, 200, 41))
    same, different = np.where(iteration <= 20, [[0.4], [0.8]], 0.2)[:, None] + noise
    curve = learn_curve(same, different)
    assert curve.weights(41)[21:].sum() < 0.1
    assert curve(same).max() < curve(different).min()
