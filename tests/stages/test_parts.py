import numpy as np
import pytest

from itk_pgreg.features.defaults import dense_sources
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.filters import smooth
from itk_pgreg.imaging.sampling import sample_inside
from itk_pgreg.parts import sift
from itk_pgreg.parts.candidates import MISSING
from itk_pgreg.parts.patch import PatchParts, PatchRecipe
from itk_pgreg.parts.search import Canvas, PartFinder
from itk_pgreg.selection.utility import Utility, volume_ratios
from itk_pgreg.starts.spline import SplineStart


def texture(shape, seed=0):
    return smooth(np.random.default_rng(seed).standard_normal((1, *shape)), 2.0)


def moved(image, matrix):
    return sample_inside(image, affine.grid_field(np.linalg.inv(matrix), image.shape[1:]))


@pytest.mark.parametrize("shape", [(140, 160), (44, 48, 46)])
def test_patches_are_found_after_a_turn_and_cost_what_equation_3_5_says(shape):
    image, centre, dimension = texture(shape), np.array(shape) / 2, len(shape)
    turn = affine.rotation(0.22, dimension)
    matrix = affine.matrix(turn, centre - turn @ centre + 2)
    recipe = PatchRecipe.usual(dimension)
    own, other = (recipe.source.describe(*moved(image, m)) for m in (np.eye(dimension + 1), matrix))
    sites = np.rint(centre * np.random.default_rng(0).uniform(0.6, 1.4, (30, dimension)))
    parts = PatchParts.learn(recipe, sites, np.full(30, recipe.radius), Canvas(recipe, own).patches(sites)[None])
    points, costs, poses = PartFinder(parts, shape)(other)
    assert (np.linalg.norm(points[:, 0] - affine.apply(matrix, sites), axis=1) < 1.6).mean() >= 0.9
    assert (np.diff(costs[:, :MISSING]) >= 0).all()
    patches = Canvas(recipe, other).patches(points[:, 0], poses[:, 0])
    patches -= patches.mean((1, 2), keepdims=True)
    patches /= np.sqrt(patches.var((1, 2), keepdims=True) + 0.01)
    np.testing.assert_allclose(
        costs[:, 0], (parts.weight * abs(patches - parts.mean)).sum((1, 2)) - parts.usual, atol=1e-3
    )


def test_a_corner_is_more_localisable_than_an_edge():
    image = np.zeros((1, 120, 120), np.float32)
    image[0, 30:, 30:], recipe = 1, PatchRecipe.usual(2)
    features, sites = recipe.source.describe(image, np.ones((120, 120), np.float32)), np.array([[30.0, 30], [80, 30]])
    corner, edge = PatchParts.learn(
        recipe, sites, np.full(2, 12), Canvas(recipe, features).patches(sites)[None]
    ).localisability()
    assert corner > 10 * edge


def test_sift_points_match_there_and_back_only_in_the_same_scene():
    shift = affine.matrix(np.eye(2), np.array([3.0, -5]))
    own, same, other = (
        sift.keypoints(*moved(texture((90, 100), seed), matrix))
        for seed, matrix in ((0, np.eye(3)), (0, shift), (1, shift))
    )
    assert sift.forward_backward(own, same, 20).mean() > 0.85 > 0.6 > sift.forward_backward(own, other, 20).mean()


def test_true_matches_give_the_shortest_description():
    rng, scene = np.random.default_rng(0), texture((64, 64))
    shifts, sites = rng.uniform(-4, 4, (6, 1, 2)), rng.uniform(8, 56, (10, 2))
    images = [dense_sources(2)[0].describe(*moved(scene, affine.matrix(np.eye(2), shift[0]))) for shift in shifts]
    utility = Utility(images, sites, 1.0)
    lengths = [utility(np.arange(10), sites + share * shifts, np.ones((6, 10))) for share in (1, 0.7, 0)]
    assert lengths == sorted(lengths) and lengths[0] < 0.4 * lengths[2]


@pytest.mark.parametrize("dimension", [2, 3])
def test_volume_ratio_of_a_linear_map(dimension):
    linear = np.random.default_rng(0).normal(np.eye(dimension), 0.3)
    positions = affine.grid_field(affine.matrix(4 * linear), (5,) * dimension)
    np.testing.assert_allclose(volume_ratios(positions[None], 4.0), np.linalg.det(linear), rtol=1e-4)


def test_a_spline_through_nearly_flat_sites_keeps_the_thickness_of_a_volume():
    rng = np.random.default_rng(0)
    sites = np.c_[32 + rng.normal(0, 0.3, 20), rng.uniform(8, 56, (20, 2))]
    points = sites + np.outer(sites[:, 0] - 32, [8, 0, 0])
    warp = SplineStart(sites, (65, 65, 65), 8.0).warp(points, np.ones(20), np.eye(4))
    assert np.abs(warp.displacement).max() < 12
