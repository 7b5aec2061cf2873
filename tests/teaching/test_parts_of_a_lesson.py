"""The closed forms against the long way, and each stage against a known answer."""

import numpy as np
import pytest

from itk_pgreg.groupwise.levels import Level
from itk_pgreg.groupwise.marks_term import MarksTerm
from itk_pgreg.groupwise.template import Template
from itk_pgreg.imaging.filters import smooth
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.landmarks.label_maps import LabelMap
from itk_pgreg.teaching import detector
from itk_pgreg.teaching.detector import candidates, learn_detector
from itk_pgreg.teaching.order import next_to_mark
from itk_pgreg.teaching.outlines import Sites, settled
from itk_pgreg.teaching.patches import cut, local_axes, spectra
from itk_pgreg.teaching.shapes import ShapePrior
from itk_pgreg.teaching.weighing import SHARPNESS, clues_of, learn_mixture, learn_sharpness, posterior
from itk_pgreg.transforms.warp import Warp


def scenes(dimension, count, rng):
    """Noisy copies of one texture, and patches around its middle and around points that miss it."""
    side, eye = {2: 120, 3: 56}[dimension], np.eye(dimension)[None]
    texture, middle = smooth(rng.normal(size=(1, *[side] * dimension)), 2.0), np.full((1, dimension), side / 2)
    pictures = [Picture.from_pixels(texture + 0.01 * rng.normal(size=texture.shape)) for _ in range(count)]
    misses = rng.uniform(-1.2, 1.2, (count, dimension))
    marked = np.concatenate([cut(picture, middle, 1.5 * eye) for picture in pictures])
    missed = np.concatenate([cut(picture, middle - 1.5 * miss, 1.5 * eye) for picture, miss in zip(pictures, misses)])
    return marked, missed, misses


@pytest.mark.parametrize("dimension", [2, 3])
def test_a_detector_finds_the_way_to_its_point(dimension):
    marked, missed, misses = scenes(dimension, 6, np.random.default_rng(dimension))
    learnt = learn_detector(spectra(marked[:5]), spectra(missed[:5]), np.ones(5), misses[:5])[0]
    responses = learnt.look(missed[5:]).responses[0]
    assert np.abs(candidates(dimension)[responses.sum(1).argmax()] - misses[5]).max() < 0.5 < np.abs(misses[5]).max()


def test_leaving_an_example_out_is_learning_without_it():
    marked, missed, misses = scenes(2, 5, np.random.default_rng(0))
    examples, seen, weights = spectra(marked), spectra(missed), np.array([1, 0.3, 1, 0.5, 1])
    left_out = learn_detector(examples, seen, weights, misses)[1].responses
    for k in range(5):  # the example stays in with no weight, so that the ridge is the same
        without = learn_detector(examples, seen, weights * (np.arange(5) != k), misses)[0]
        np.testing.assert_allclose(left_out[k], without.look(missed[[k]]).responses[0], atol=2e-3)
    assert left_out.max() > 0.1


def test_the_move_by_likeness_is_that_of_the_examples_that_look_alike():
    rng = np.random.default_rng(0)
    kinds = np.arange(12) % 2
    looks = rng.normal(size=(2, 30))[kinds] + 0.1 * rng.normal(size=(12, 30))
    misses = np.array([[2.0, 0], [-2, 1]])[kinds]
    slopes, offsets, left_out = detector._by_likeness(looks, misses)
    np.testing.assert_allclose(looks @ slopes + offsets, misses - misses.mean(0), atol=0.3)
    np.testing.assert_allclose(left_out, misses - misses.mean(0), atol=0.4)


@pytest.mark.parametrize("telling", [True, False])
def test_detectors_are_believed_as_far_as_they_were_right(telling):
    rng, moves = np.random.default_rng(0), candidates(2)
    misses = rng.normal(size=(300, 2))
    peaks = misses if telling else rng.normal(size=misses.shape)
    responses = np.exp(-0.5 * ((moves - peaks[:, None]) ** 2).sum(-1))[..., None].repeat(3, -1) / 3
    clues = clues_of(responses, np.tile(np.eye(2), (300, 1, 1)))
    found = posterior(clues, sharpness := learn_sharpness(clues, misses, np.ones(300)), 2)[0]
    sources = np.stack([found, rng.normal(size=found.shape), 0 * found], -1)
    mixture = learn_mixture(sources, misses, np.ones(300))
    left = np.linalg.norm(misses - sources @ mixture, axis=1).mean() / np.linalg.norm(misses, axis=1).mean()
    assert mixture[1] < 0.1 and (
        left < 0.2 if telling else left < 1.02 and sharpness[:3].sum() < SHARPNESS[:3].sum() / 5
    )


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("seed", range(3))
def test_the_other_points_say_where_a_stray_one_belongs(dimension, seed):
    rng = np.random.default_rng(seed)
    points, mode = rng.uniform(0, 100, (14, dimension)), rng.normal(0, 2, (14, dimension))
    shapes = [rng.uniform(0.5, 2) * (points + rng.normal() * mode) + rng.normal(0, 50) for _ in range(40)]
    stray = 2 * (points + 1.5 * mode)
    stray[3] += 12
    for members, member in (shapes, None), ([*shapes, stray], stray):
        moves = ShapePrior.learn(points, members, np.full(14, 0.5), 100.0).given_the_others(stray, member)[0]
        assert np.linalg.norm(moves[3] + 12) < 0.3 * 12 * np.sqrt(dimension)


def test_next_to_mark_is_an_image_of_a_kind_that_has_no_marks():
    kinds = np.repeat([0, 1, 2], [10, 6, 3])
    shapes = 5 * np.eye(3)[kinds] + np.random.default_rng(0).normal(0, 0.2, (19, 3))
    order = next_to_mark(shapes, np.full(19, 0.1), np.zeros(19, bool))
    assert order[0] == 0 and kinds[order[:3]].tolist() == [0, 1, 2] and sorted(order) == list(range(19))
    assert kinds[next_to_mark(shapes, np.full(19, 0.1), kinds == 1)[:2]].tolist() == [0, 2]


def test_local_axes_are_those_of_an_affine_warp():
    matrix = np.array([[1.2, 0.3, 5], [-0.2, 0.9, 7], [0, 0, 1]])
    axes = local_axes(Warp.from_affine(matrix, (64, 64), 8.0), np.array([[20.0, 30], [5, 60]]), 9.0)
    np.testing.assert_allclose(axes, [matrix[:2, :2]] * 2, atol=1e-6)


def test_the_marks_term_pulls_down_the_slope_of_its_cost():
    level, rng = Level(step=2, cell=4, reach=3, stiffness=1.0), np.random.default_rng(0)
    template = Template((65, 65), level, rng.normal(size=(1, 33, 33)).astype("f4"), np.ones((33, 33), "f4"))
    term, warp = (
        MarksTerm(np.array([[16.0, 24]]), np.array([[20.0, 22]]), template),
        Warp.from_affine(np.eye(3), (65, 65), 8.0),
    )
    pull = term.pull(seen := term.observe(None, warp))

    def cost(step):
        moved = np.zeros_like(warp.displacement)
        moved[:, 2, 3] = level.step * step
        return pull.hessian[0, 0, 2, 3] / 2 * (((warp.after(moved)(term.sites) - term.marks) / level.step) ** 2).sum()

    np.testing.assert_allclose(pull.force[:, 2, 3], [(cost(-e) - cost(e)) / 0.2 for e in 0.1 * np.eye(2)], rtol=1e-3)
    assert np.count_nonzero(pull.force) == 2
    assert np.unravel_index(term.evidence(seen).volume[:, 2 * 9 + 3].argmax(), (7, 7)) == (3 + 2, 3 - 1)


@pytest.mark.parametrize("dimension", [2, 3])
def test_a_map_that_is_settled_on_its_outline_takes_the_drawn_size(dimension):
    frame = (48,) * dimension
    radii, warp = np.linalg.norm(np.indices(frame) - 23.5, axis=0), Warp.from_affine(np.eye(dimension + 1), frame, 2.0)
    sites = Sites.of(LabelMap.plain(3 * (radii < 12)))
    drawn = sites.on(LabelMap.plain(3 * (radii < 15)), warp, frame)
    moved = settled(warp, sites.points, drawn - sites.points)(sites.points)
    np.testing.assert_allclose(np.linalg.norm(moved - 23.5, axis=1), 15, atol=0.8)
    assert np.isnan(sites.on(LabelMap.plain(4 * (radii < 15)), warp, frame)).all()
