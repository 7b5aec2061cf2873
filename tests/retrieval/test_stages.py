"""Each stage of recognition, against a slow reference or a known answer."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from itk_pgreg.datasets.animals import animal, skin
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.retrieval import votes
from itk_pgreg.retrieval.correspondence import Shared, grow
from itk_pgreg.retrieval.neighbours import Cells, InvertedFile
from itk_pgreg.retrieval.pattern import Pattern
from itk_pgreg.retrieval.performance import Performance
from itk_pgreg.retrieval.recipes import SpotRecipe, StripRecipe
from itk_pgreg.retrieval.skin import body_on_backdrop
from itk_pgreg.retrieval.spots import Spots, at_spot_size, find_spots
from itk_pgreg.retrieval.straightening import find_midline, straighten

SPOTS, STRIPS = SpotRecipe(), StripRecipe()
seeded = settings(derandomize=True, deadline=None, max_examples=15)


def pattern_of(grey):
    return Pattern((1 + 254 * (grey - grey.min()) / np.ptp(grey)).astype(np.uint8), np.eye(3))


def cut_out(image):
    return Pattern.cut_out(Picture.from_pixels(image[None]), STRIPS)


@seeded
@given(st.floats(-3, 3), st.floats(1.7, 3.5), st.booleans())
def test_a_blob_is_found_at_its_place_and_size(shift, sigma, light):
    y, x = np.indices((80, 80))
    blob = np.exp(-((y - 40 - shift) ** 2 + (x - 37.3) ** 2) / (2 * sigma**2))
    background = 0.5 * np.sin(x / 1.2) * (y < 12)  # it sets the typical contrast
    spots = find_spots(pattern_of((blob if light else -blob) + background), SPOTS)
    nearest = np.abs(spots.points - complex(37.3, 40 + shift)).argmin()
    assert abs(spots.points[nearest] - complex(37.3, 40 + shift)) < 0.5
    assert 0.7 < abs(spots.frames[nearest]) / sigma < 1.6
    assert (spots.codes[nearest, 1] > 0) == light


def test_spots_and_their_codes_turn_with_the_pattern():
    grey = ndimage.zoom(skin(0), 1.5)
    upright, turned = find_spots(pattern_of(grey), SPOTS), find_spots(pattern_of(ndimage.rotate(grey, 90)), SPOTS)
    moved = -1j * upright.points[:40] + 1j * (grey.shape[1] - 1)
    partners = turned[np.abs(moved[:, None] - turned.points).argmin(1)]
    assert np.median(np.abs(partners.points - moved)) < 0.2
    cosines = (upright[:40].descriptors(np.ones(1), SPOTS) * partners.descriptors(np.array([-1j]), SPOTS)).sum(1)
    assert np.median(cosines) > 0.97
    assert np.median(np.abs(np.angle(partners.frames / upright.frames[:40] / -1j))) < 0.15


def test_only_a_photograph_of_large_spots_is_reduced():
    close = pattern_of(ndimage.zoom(skin(0), 5, order=1))
    far = pattern_of(np.block([[skin(4 * row + k) for k in range(6)] for row in range(3)]))
    assert at_spot_size(close, SPOTS).pixels.size < 0.3 * close.pixels.size
    assert at_spot_size(far, SPOTS) is far


def random_codes(rng, count):
    codes = rng.normal(size=(count, SPOTS.code_length))
    return (
        np.rint(SPOTS.code_scale * codes / np.linalg.norm(codes, axis=1, keepdims=True)).clip(-127, 127).astype(np.int8)
    )


@seeded
@given(st.integers(1, 900), st.integers(0, 99))
def test_a_small_index_is_searched_exactly(count, seed):
    rng = np.random.default_rng(seed)
    codes, queries = random_codes(rng, count), random_codes(rng, 7)
    owners, allowed = rng.integers(4, size=count, dtype=np.int32), np.array([True, False, True, True])
    found, cosines = InvertedFile(codes, owners, Cells.learn(codes), SPOTS.code_scale).search(queries, 5, allowed)
    exact = np.maximum(queries.astype(int) @ codes.T.astype(int), 0) * allowed[owners] / SPOTS.code_scale**2
    assert cosines == pytest.approx(-np.sort(-np.pad(exact, [(0, 0), (0, 5)]))[:, :5])
    assert np.take_along_axis(exact, found, 1)[cosines > 0] == pytest.approx(cosines[cosines > 0])


def search_all(codes, cells, queries, count):
    index = InvertedFile(codes, np.zeros(len(codes), np.int32), cells, SPOTS.code_scale)
    return index.search(queries, count, np.ones(1, bool))


def test_a_large_index_finds_near_copies_among_codes_that_were_added():
    rng = np.random.default_rng(0)
    codes = random_codes(rng, 40_000)
    first = Cells.learn(codes[:30_000])
    cells = first.extended(codes)
    assert cells.centres is first.centres
    copies = (0.8 * codes[-200:] + 0.4 * random_codes(rng, 200)).astype(np.int8)
    found, _ = search_all(codes, cells, copies, 1)
    assert np.mean(found[:, 0] == np.arange(39_800, 40_000)) > 0.9


def test_cells_are_learnt_alike_every_time_and_from_copies_of_one_code():
    codes = random_codes(np.random.default_rng(0), 500)
    np.testing.assert_array_equal(Cells.learn(codes).centres, Cells.learn(codes).centres)
    copies = np.repeat(codes[:1], 500, 0)
    cosines = search_all(copies, Cells.learn(copies), codes[:1], 3)[1]
    assert cosines == pytest.approx(np.ones((1, 3)), abs=0.01)


def test_votes_agree_as_their_definition_says_and_the_true_ones_are_the_seeds():
    rng = np.random.default_rng(0)
    here, there = rng.uniform(0, 60, (2, 40)) + 1j * rng.uniform(0, 60, (2, 40))
    frames, seen = 2 * np.exp(1j * rng.uniform(0, 7, (2, 40)))
    there[:12], seen[:12] = (1.3j * here[:12] + rng.normal(0, 0.5, 12)), 1.3j * frames[:12]
    pairs = (here, frames), (there, seen)
    cast = votes.Votes(*(Spots(*np.complex64(pair), np.zeros(40)) for pair in pairs), np.ones(40, np.float32))
    expected = np.zeros((40, 40))
    for i, j in zip(*np.nonzero(1 - np.eye(40))):
        span, other = here[i] - here[j], there[i] - there[j]
        strain = sum(abs(1 - seen[k] / frames[k] * span / other) ** 2 for k in (i, j))
        expected[i, j] = np.exp(-strain / (2 * votes.STRAIN**2)) * (votes.NEAREST < abs(span) / 2 < votes.FURTHEST)
    assert cast.affinity() == pytest.approx(expected, abs=0.01)
    assert set(cast.seeds()) == set(range(12))


def test_a_match_grows_from_three_spots_along_a_bend():
    def bend(y):
        return 14 * np.sin(y / 60)

    grey = ndimage.zoom(skin(3), 1.5)
    y, x = np.indices(grey.shape)
    query = find_spots(pattern_of(ndimage.map_coordinates(grey, [y, x + bend(y)], mode="nearest")), SPOTS)
    other = find_spots(pattern_of(grey), SPOTS)
    here = query.points[np.argsort(np.abs(query.points[:60] - (25 + 95j)))[:3]]
    shared = grow(query, other, Shared(here, here + bend(here.imag), np.zeros(3), 2.5), SPOTS)
    assert len(shared.here) > 80 and np.ptp(shared.here.imag) > 140
    assert np.mean(np.abs(shared.here + bend(shared.here.imag) - shared.there) < 2) > 0.9


def test_a_backdrop_is_removed_but_plain_skin_is_not():
    image, _ = animal(0, np.random.default_rng(0))
    assert (body_on_backdrop(image[None] / 255) == (image > 10)).all()
    assert body_on_backdrop(np.pad(skin(0), 5)[None]).all()


@pytest.mark.parametrize("seed", range(3))
def test_the_midline_is_found_from_the_mask(seed):
    image, midline = animal(0, np.random.default_rng(seed))
    pattern = cut_out(image)
    found = affine.apply(pattern.to_stored, find_midline(pattern, STRIPS))[:, ::-1]
    along = np.array([np.interp(np.linspace(0, 8, 200), range(9), column) for column in found.T]).T
    assert np.linalg.norm(midline[1:-1, None] - along, axis=-1).min(1).max() < 3


def test_two_poses_straighten_to_the_same_strip():
    def strip(individual, seed):
        image, midline = animal(individual, np.random.default_rng(seed))
        pattern = cut_out(image)
        pixels = straighten(pattern, STRIPS, affine.apply(np.linalg.inv(pattern.to_stored), midline[:, ::-1]))
        return ndimage.gaussian_filter(pixels[:, 6:-6] * 1.0, 2).ravel()

    assert np.corrcoef(strip(0, 1), strip(0, 2))[0, 1] > 0.3 + abs(np.corrcoef(strip(0, 1), strip(1, 2))[0, 1])


def test_rank_k_and_roc_of_a_small_case():
    scores = [np.array([9.0, 2, 1]), np.array([5.0, 4, 1]), np.array([3.0, 1, 1])]
    right = [np.array([True, False, False]), np.array([False, True, False]), np.zeros(3, bool)]
    found = Performance.of(scores, right, np.array([1, 1, 0]), 9)
    assert (found.queries, found.within(1), found.within(2), found.within(50)) == (2, 0.5, 1, 1)
    assert found.area == pytest.approx(13 / 14)
