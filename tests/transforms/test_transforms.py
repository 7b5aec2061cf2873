import numpy as np
import pytest
import SimpleITK as sitk
from scipy.interpolate import RBFInterpolator

from itk_pgreg.imaging import affine
from itk_pgreg.imaging.filters import smooth
from itk_pgreg.transforms.folds import smallest_jacobians
from itk_pgreg.transforms.mapping import Mapping
from itk_pgreg.transforms.tps import Spline
from itk_pgreg.transforms.warp import Warp

pytestmark = pytest.mark.parametrize("dimension", [2, 3])


def random_warp(dimension, strength=12, seed=0):
    rng = np.random.default_rng(seed)
    displacement = strength * dimension * smooth(rng.standard_normal((dimension, *(9, 12, 11)[-dimension:])), 1.5)
    return Warp(affine.matrix(1.3 * affine.rotation(0.4, dimension), 5.0), displacement, 8.0)


def random_points(dimension, low=0, high=64):
    return np.random.default_rng(1).uniform(low, high, (300, dimension))


def test_spline_matches_scipy(dimension):
    source, points = random_points(dimension)[:20], random_points(dimension)[20:]
    target = source + np.sin(source / 9) * 4
    slow = RBFInterpolator(source, target, kernel="thin_plate_spline" if dimension == 2 else "linear", degree=1)
    np.testing.assert_allclose(Spline(source, target)(points), slow(points), atol=1e-4)


def test_jacobian_of_a_linear_displacement_is_its_determinant(dimension):
    linear = np.eye(dimension) + np.random.default_rng(0).uniform(-0.4, 0.4, (dimension, dimension))
    displacement = np.tensordot(linear - np.eye(dimension), 8.0 * np.indices((4,) * dimension), 1)
    np.testing.assert_allclose(smallest_jacobians(displacement, 8.0), np.linalg.det(linear), atol=1e-5)


@pytest.mark.parametrize("beyond", [False, True])
def test_smallest_jacobians_match_a_slow_visit_of_every_corner(dimension, beyond):
    displacement = np.random.default_rng(0).normal(0, 2, (dimension, *(3, 4, 19)[-dimension:]))
    moves, eye = (
        np.pad(displacement, [(0, 0)] + [(int(beyond), int(beyond))] * dimension, "edge"),
        np.eye(dimension, dtype=int),
    )
    places, slow = np.moveaxis(moves / 8 + np.indices(moves.shape[1:]), 0, -1), np.full(moves.shape[1:], np.inf)
    for cell in np.ndindex(*(n - 1 for n in slow.shape)):
        for corner in map(np.array, np.ndindex(*(2,) * dimension)):
            edges = [places[tuple(cell + (corner | e))] - places[tuple(cell + (corner & ~e))] for e in eye]
            slow[tuple(cell + corner)] = min(slow[tuple(cell + corner)], np.linalg.det(edges))
    inner = (slice(1, -1) if beyond else slice(None),) * dimension
    np.testing.assert_allclose(smallest_jacobians(displacement, 8.0, beyond=beyond), slow[inner], atol=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_a_folded_warp_is_unfolded_and_then_inverts(dimension, seed):
    folded = random_warp(dimension, 40, seed)
    warp, points = folded.unfolded(), random_points(dimension, -30, 120)
    assert smallest_jacobians(folded.displacement, 8.0).min() < 0 < smallest_jacobians(warp.displacement, 8.0).min()
    np.testing.assert_allclose(warp.inverse(warp(points)), points, atol=0.03)


def test_finer_grids_dense_fields_and_rebasing_keep_the_map(dimension):
    warp, points, frame = random_warp(dimension), random_points(dimension), (65, 89, 81)[-dimension:]
    np.testing.assert_allclose(warp.regrid(frame, 4.0)(points), warp(points), atol=1e-3)
    np.testing.assert_allclose(warp.rebased(np.ones(warp.grid))(points), warp(points), atol=1e-3)
    every_third = 3.0 * affine.as_points(np.indices((9,) * dimension))
    np.testing.assert_allclose(affine.as_points(warp.field((9,) * dimension, 3)), warp(every_third), atol=1e-3)


def test_itk_files_hold_the_same_map_out_to_any_distance(dimension, tmp_path):
    warp = random_warp(dimension, 6).unfolded()
    mapping, to_physical = Mapping(warp), affine.matrix(np.diag([0.3, -0.2, 0.5][:dimension]), 7.0)
    for name, make in ("forward", mapping.forward_transform), ("inverse", mapping.inverse_transform):
        sitk.WriteTransform(make(0.4, to_physical), str(tmp_path / f"{name}.h5"))
    forward, inverse = (sitk.ReadTransform(str(tmp_path / f"{name}.h5")) for name in ("forward", "inverse"))
    np.testing.assert_allclose(mapping.to_image(random_points(dimension)), warp(random_points(dimension)), atol=1e-3)
    points = random_points(dimension, -60, 160)
    moved = [forward.TransformPoint(point) for point in (0.4 * points[:, ::-1]).tolist()]
    np.testing.assert_allclose(np.array(moved)[:, ::-1], affine.apply(to_physical, mapping.to_image(points)), atol=1e-3)
    back = np.array([inverse.TransformPoint(point) for point in moved])[:, ::-1] / 0.4
    assert np.linalg.norm(back - points, axis=1).max() < 0.4
