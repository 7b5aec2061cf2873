"""Filters and samplers against SciPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from itk_pgreg.compute.cholesky import solve_in_place
from itk_pgreg.compute.components import principal_mixtures
from itk_pgreg.features.defaults import dense_sources
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.correlation import correlate
from itk_pgreg.imaging.filters import gradient, smooth
from itk_pgreg.imaging.grid_interpolation import pool, spread
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.imaging.sampling import sample_inside

quick = settings(max_examples=30, deadline=None, derandomize=True, database=None)
shapes = st.lists(st.integers(2, 37), min_size=2, max_size=3).map(tuple)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


@quick
@given(shapes, st.sampled_from([0.6, 1.3, 3.0]), st.integers(1, 3))
def test_smoothing_matches_scipy(shape, sigma, step):
    image = noise(2, *shape)
    axes = tuple(range(1, image.ndim))
    slow = ndimage.gaussian_filter(image, sigma, mode="nearest", radius=round(2.5 * sigma), axes=axes)
    np.testing.assert_allclose(
        smooth(image, sigma, step=step), slow[(..., *[slice(None, None, step)] * len(shape))], atol=1e-5
    )


@quick
@given(shapes)
def test_sampling_matches_scipy_inside_and_beyond_the_edges(shape):
    image, size = noise(2, *shape), np.array(shape)[:, None]
    points = (np.random.default_rng(1).uniform(-0.3, 1.3, (len(shape), 700)) * size).astype(np.float32)
    values, inside = sample_inside(image, points)
    slow = [ndimage.map_coordinates(channel, points, order=1, mode="nearest") for channel in image]
    np.testing.assert_allclose(values, slow, atol=1e-4)
    np.testing.assert_array_equal(inside, ((points >= -0.5) & (points <= size - 0.5)).all(0))


def test_sampling_at_nan_and_infinity_stays_within_the_image():
    values, inside = sample_inside(np.ones((1, 4, 4)), np.array([[np.nan, np.inf, 1], [1, 1, -np.inf]]))
    assert values.tolist() == [[1, 1, 1]] and not inside.any()


@quick
@given(shapes)
def test_gradient_matches_numpy_away_from_the_faces(shape):
    image, inner = noise(1, *shape), (0, *[slice(1, -1)] * len(shape))
    for axis, slope in enumerate(gradient(image), 1):
        np.testing.assert_allclose(slope[inner], np.gradient(image, axis=axis)[inner], atol=1e-6)


@quick
@given(shapes, st.sampled_from([1 / 8, 1 / 3, 0.7, 1.0, 2.5]), st.integers(1, 9))
def test_spreading_matches_scipy_and_pooling_is_its_adjoint(shape, ratio, nodes):
    values, fields = noise(2, *range(nodes, nodes + len(shape))), noise(2, *shape, seed=1)
    slow = [ndimage.map_coordinates(each, ratio * np.indices(shape), order=1, mode="nearest") for each in values]
    np.testing.assert_allclose(spread(values, shape, ratio), slow, atol=1e-5)
    pooled = pool(fields, values.shape[1:], ratio, 0.5)
    assert np.vdot(pooled, values) == pytest.approx(0.5 * np.vdot(fields, slow), abs=1e-2)


@quick
@given(shapes, st.integers(1, 13), st.integers(0, 1))
def test_correlation_matches_scipy(shape, count, low):
    image, filters = noise(2, *shape), noise(count, 2, *(3, 5, 3)[: len(shape)], seed=1)
    slow = np.array([sum(ndimage.correlate(*pair, mode="constant") for pair in zip(image, each)) for each in filters])
    found = correlate(filters, image, [low] * len(shape), shape)
    np.testing.assert_allclose(found, slow[(..., *[slice(low, None)] * len(shape))], atol=1e-4)


@pytest.mark.parametrize("count", [1, 7, 40])
def test_cholesky_matches_numpy(count):
    root, sides = noise(count, count).astype(float), noise(3, count, seed=1).astype(float)
    matrix = root @ root.T + 0.1 * np.eye(count)
    slow = np.linalg.solve(matrix, sides.T).T
    solve_in_place(np.tril(matrix), sides)
    np.testing.assert_allclose(sides, slow, atol=1e-9)


@quick
@given(shapes)
def test_fields_of_affine_maps_match_their_points(shape):
    known = affine.matrix(noise(len(shape), len(shape)), noise(len(shape)))
    slow = affine.apply(known, affine.as_points(np.indices(shape)))
    for field in affine.grid_field(known, shape), affine.apply_to_field(known, np.indices(shape)):
        np.testing.assert_allclose(affine.as_points(field), slow, atol=1e-4)


@quick
@given(shapes)
def test_features_match_their_definition(shape):
    image, inside = noise(2, *shape), (noise(*shape, seed=1) > -1).astype(np.float32)
    (features,) = dense_sources(len(shape))
    band = smooth(image, features.inner) - smooth(smooth(image, features.inner), features.outer)
    energy = smooth((band**2).sum(0)[None], features.energy)[0]
    power = len(shape) - 1
    floor = features.floor * np.average(np.sqrt(energy) ** power, weights=inside) ** (1 / power)
    np.testing.assert_allclose(features.describe(image, inside), band * inside / np.sqrt(energy + floor**2), atol=2e-3)


def test_features_ignore_exposure():
    image, inside = smooth(noise(1, 60, 70), 1.5), np.ones((60, 70), np.float32)
    describe = dense_sources(2)[0].describe
    np.testing.assert_allclose(describe(0.2 * image + 0.5, inside), describe(image, inside), atol=2e-3)


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("mirrored", [False, True])
def test_similarity_fit_recovers_a_known_map(dimension, mirrored):
    flip = np.diag([-1.0 if mirrored else 1.0] + [1.0] * (dimension - 1))
    known, points = affine.matrix(1.7 * affine.rotation(2.0, dimension) @ flip, 3.0), noise(9, dimension).astype(float)
    np.testing.assert_allclose(
        affine.fit_similarity(points, affine.apply(known, points), mirrored=mirrored), known, atol=1e-9
    )


def test_principal_components_match_the_singular_vectors_whatever_the_order():
    samples = noise(12, 40) - noise(12, 40).mean(0)
    mixtures, explained = principal_mixtures(samples, np.ones(12), 3)
    _, singular, right = np.linalg.svd(samples, full_matrices=False)
    np.testing.assert_allclose(abs(mixtures @ samples), abs(right[:3]) * singular[:3, None] / np.sqrt(12), atol=1e-4)
    np.testing.assert_allclose(explained, (singular**2 / (singular**2).sum())[:3], atol=1e-5)
    np.testing.assert_allclose(
        principal_mixtures(samples[::-1], np.ones(12), 3)[0] @ samples[::-1], mixtures @ samples, atol=1e-4
    )


@pytest.mark.parametrize("axes", [np.eye(2), np.diag([2.0, -1]), affine.rotation(0.5, 2)])
def test_a_picture_knows_where_its_pixels_are_stored(axes):
    spot = np.array([300.0, 820.0])
    pixels = np.exp(-((np.indices((1100, 1300)).T - spot) ** 2).sum(-1).T / 5000)
    picture = Picture.from_pixels(pixels[None], axes)
    centre = np.array(ndimage.center_of_mass(picture.levels[2][0])) * 4
    np.testing.assert_allclose(affine.apply(picture.to_stored, centre), spot, atol=0.2)
