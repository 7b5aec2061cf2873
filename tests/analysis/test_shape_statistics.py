"""Procrustes analysis, sliding and permutation tests, against other derivations and known answers."""

from itertools import combinations

import numpy as np
import pytest
from scipy.interpolate import RBFInterpolator
from scipy.spatial.transform import Rotation
from scipy.stats import f_oneway, special_ortho_group

from itk_pgreg.analysis import procrustes
from itk_pgreg.analysis.permutation import effect_of, holm, indicators
from itk_pgreg.analysis.sliding import bending_energy, slid


def posed(shapes, rng):
    count, _, dimension = shapes.shape
    turns = special_ortho_group.rvs(dimension, count, rng)
    return shapes @ turns * rng.uniform(1, 50, (count, 1, 1)) + rng.normal(0, 100, (count, 1, dimension))


def sample(rng, count=20, dimension=2, noise=0.1):
    mean = rng.normal(size=(9, dimension))
    return posed(mean + rng.normal(0, noise, (count, *mean.shape)), rng), mean


def test_plane_distances_and_means_are_those_of_complex_numbers():
    """Kendall's shapes: the mean has no closed form here, but it is the fixed point of this sum."""
    shapes, upright = sample(np.random.default_rng(0), noise=0.4)
    shapes[0] = shapes[0, :, ::-1]  # a mirror image is another shape
    aligned, mean = procrustes.superimpose(shapes, upright)
    z = (shapes - shapes.mean(1, keepdims=True)) @ (1, 1j)
    z /= np.linalg.norm(z, axis=1, keepdims=True)
    ours = [procrustes.distances(aligned, each) for each in aligned]
    np.testing.assert_allclose(np.square(ours), 2 - 2 * np.abs(z @ z.conj().T), atol=1e-12)
    towards = z.conj() @ (mean @ (1, 1j))
    turned = z * (towards / np.abs(towards))[:, None]
    np.testing.assert_allclose(aligned @ (1, 1j), turned, atol=1e-9)
    np.testing.assert_allclose(turned.sum(0) / np.linalg.norm(turned.sum(0)), mean @ (1, 1j), atol=1e-9)


def test_distances_in_space_are_scipys():
    shapes, upright = sample(np.random.default_rng(1), 8, 3, 0.8)
    aligned, _ = procrustes.superimpose(shapes, upright)
    centred = shapes - shapes.mean(1, keepdims=True)
    for a, b in combinations(range(len(shapes)), 2):
        theirs = Rotation.align_vectors(*(centred[k] / np.linalg.norm(centred[k]) for k in (a, b)))[1]
        assert procrustes.distances(aligned[a], aligned[b]) == pytest.approx(theirs, abs=1e-9)


@pytest.mark.parametrize("dimension", [2, 3])
def test_the_first_component_is_a_planted_change_and_a_slip_is_an_outlier(dimension):
    rng = np.random.default_rng(2)
    (mean, change), amounts = rng.normal(size=(2, 9, dimension)), rng.uniform(-0.2, 0.2, 40)
    shapes = mean + amounts[:, None, None] * change + rng.normal(0, 0.002, (40, 9, dimension))
    components = procrustes.Components.of(*procrustes.superimpose(posed(shapes, rng), mean))
    assert abs(np.corrcoef(components.scores[:, 0], amounts)[0, 1]) > 0.999 and components.explained[0] > 0.99
    assert len(components.modes) == 9 * dimension - (4 if dimension == 2 else 7)
    np.testing.assert_allclose(components.scores.var(0, ddof=1), components.variances)
    shapes[7, [0, 1]] = shapes[7, [1, 0]]
    aligned, mean = procrustes.superimpose(shapes, mean)
    assert np.flatnonzero(procrustes.outliers(procrustes.distances(aligned, mean))).tolist() == [7]


@pytest.mark.parametrize("dimension", [2, 3])
def test_absent_points_are_estimated_though_no_shape_is_whole(dimension):
    rng = np.random.default_rng(3)
    mean = rng.normal(size=(12, dimension))
    true = posed(mean @ (np.eye(dimension) + rng.normal(0, 0.04, (60, dimension, dimension))), rng)
    holed = true.copy()
    holed[np.arange(60), np.arange(60) % 12] = np.nan
    found, known = procrustes.completed(holed, mean + rng.normal(0, 0.2, mean.shape)), np.isfinite(holed)
    np.testing.assert_array_equal(found[known], true[known])
    assert (np.linalg.norm(found - true, axis=(1, 2)) / procrustes.centroid_sizes(true)).mean() < 0.004


def test_only_a_plain_mirror_image_is_taken_for_one():
    rng = np.random.default_rng(4)
    shape = rng.normal(size=(8, 2))
    seen = shape + rng.normal(0, 0.1, shape.shape)
    seen[0] = np.nan
    assert procrustes.is_mirror_image(seen * (1, -1), shape) and not procrustes.is_mirror_image(seen, shape)
    spine = np.c_[np.sin(np.linspace(0, 3, 8)), np.linspace(0, 20, 8)]
    assert not procrustes.is_mirror_image(spine * (-1, 1), spine)


@pytest.mark.parametrize("dimension, kernel", [(2, "thin_plate_spline"), (3, "linear")])
def test_the_bending_energy_is_that_of_scipys_spline(dimension, kernel):
    """A point that is free takes no energy where the spline through the others puts it."""
    source, target = np.random.default_rng(5).normal(size=(2, 7, dimension))
    target[0] = RBFInterpolator(source[1:], target[1:], kernel=kernel, degree=1)(source[:1])
    energy = bending_energy(source)
    np.testing.assert_allclose(energy[0] @ target, 0, atol=1e-4)
    assert np.linalg.eigvalsh(energy)[dimension + 1] > 1e-3


@pytest.mark.parametrize("by", ["bending", "distance"])
@pytest.mark.parametrize("dimension", [2, 3])
def test_sliding_removes_the_spacing_and_keeps_the_outline(by, dimension):
    rng = np.random.default_rng(6)
    angles = np.linspace(0, np.pi, 13) + np.pad(rng.uniform(-0.1, 0.1, (12, 11)), [(0, 0), (1, 1)])
    arcs = np.stack([np.cos(angles), np.sin(angles), 0.3 * angles], -1)[..., :dimension]
    fixed = np.array([[0, 0, 1], [0.3, -0.6, -1], [-0.5, -0.4, 0.5]])[:, :dimension]
    shapes = np.concatenate([arcs, np.broadcast_to(fixed, (12, *fixed.shape))], 1)
    moved = slid(shapes, [range(13)], by)
    np.testing.assert_allclose(moved[:, [0, 12, 13, 14, 15]], shapes[:, [0, 12, 13, 14, 15]], atol=1e-9)
    np.testing.assert_allclose(np.linalg.norm(moved[:, :13, :2], axis=2), 1, atol=0.002)
    before, after = (procrustes.superimpose(each, shapes[0])[0].var(0).sum() for each in (shapes, moved))
    assert after < 0.01 * before and (np.diff(np.arctan2(moved[:, 1:12, 1], moved[:, 1:12, 0])) > 0.1).all()


def test_f_is_that_of_an_analysis_of_variance_and_p_that_of_all_splits():
    rng = np.random.default_rng(7)
    groups, values = np.repeat(list("abc"), [5, 7, 9]), rng.normal(size=(21, 1))
    effect = effect_of(values, indicators(groups), None, 9, rng)
    assert effect.f == pytest.approx(f_oneway(*(values[groups == g, 0] for g in "abc")).statistic)
    assert (effect.df, effect.residual_df) == (2, 18)
    scores = rng.normal(size=(8, 3)) + 0.8 * (np.arange(8) < 4)[:, None]
    gaps = [np.linalg.norm(scores[[*half]].mean(0) - scores.mean(0)) for half in combinations(range(8), 4)]
    found = effect_of(scores, indicators(np.arange(8) < 4), None, 20_000, rng)
    assert found.p == pytest.approx(np.mean(np.array(gaps) >= gaps[0] - 1e-12), abs=0.01)
    np.testing.assert_allclose(holm(np.array([0.04, 0.01, 0.03, 0.5])), [0.09, 0.04, 0.09, 0.5])


def test_a_difference_that_size_explains_goes_when_size_is_allowed_for():
    rng = np.random.default_rng(8)
    groups = indicators(np.arange(40) % 2)
    size = 1e6 + groups + rng.normal(0, 0.5, (40, 1))
    scores = (size - 1e6) * [1, -2] + rng.normal(0, 0.05, (40, 2))
    alone, allowed = (effect_of(scores, groups, given, 999, rng) for given in (None, size))
    assert alone.p == 0.001 and allowed.explained < 0.002 * alone.explained
    np.testing.assert_allclose(effect_of(scores, size, groups, 9, rng).slopes, [[1, -2]], atol=0.05)
    assert effect_of(scores, groups, 3 * groups, 9, rng) is None and effect_of(scores, 0 * size, None, 9, rng) is None


@pytest.mark.slow
@pytest.mark.parametrize("case", ["two groups", "three groups in 3D", "a covariate", "groups that differ in size"])
def test_without_a_true_difference_one_test_in_twenty_rejects(case):
    """Of 6,000 studies, so the rate's own standard error is 0.3 %. The landmarks err together, with heavy tails."""
    rejected, dimension = [], 3 if "3D" in case else 2
    groups = indicators(np.repeat([0, 1, 2], [6, 9, 15]) if "three" in case else np.repeat([0, 1], [10, 20]))
    for seed in range(3):
        rng = np.random.default_rng(seed)
        mean, growth, *modes = rng.normal(size=(6, 8, dimension))
        for _ in range(2000):
            size = groups[:, :1] + rng.normal(size=(30, 1))
            shapes = (
                mean
                + 0.03 * np.tensordot(rng.standard_t(5, (30, 4)), modes, 1)
                + rng.normal(0, 0.02, (30, 8, dimension))
            )
            shapes += 0.05 * size[..., None] * growth * ("size" in case)
            scores = procrustes.Components.of(*procrustes.superimpose(shapes, mean)).scores
            term, given = size if "covariate" in case else groups, size if "size" in case else None
            rejected.append(effect_of(scores, term, given, 199, rng).p <= 0.05)
    print(f"{case}: {100 * np.mean(rejected):.1f} %")
    assert 0.04 <= np.mean(rejected) <= 0.06


@pytest.mark.parametrize("by", ["bending", "distance"])
def test_points_do_not_pile_up_where_shapes_differ_much(by):
    rng, along = np.random.default_rng(9), np.linspace(0, 1, 30)
    shapes = np.stack(np.broadcast_arrays(along, 0.3 * np.sin(12 * along + rng.uniform(0, 3, (10, 1)))), -1)
    moved = slid(shapes, [range(15), range(14, 30)], by)
    shrunk = np.linalg.norm(np.diff(moved, axis=1), axis=2) / np.linalg.norm(np.diff(shapes, axis=1), axis=2)
    assert 0.2 < shrunk.min() < 0.3 and (np.diff(moved[..., 0]) > 0).all()
