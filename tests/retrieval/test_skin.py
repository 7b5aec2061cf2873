"""Backdrops, halos and glare go, and the pattern stays."""

import numpy as np
import pytest
from degraded import blur, loose
from scipy import ndimage

from itk_pgreg.datasets.animals import animal, belly, skin
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.retrieval.skin import find_body, without_edge, without_glare

YELLOW = np.array([1.0, 0.8, 0.15])


def picture_of(colours):
    return Picture.from_pixels(np.moveaxis(colours, -1, 0).astype(np.float32))


def yellow_animal(seed):
    grey = animal(seed, np.random.default_rng(seed))[0]
    return np.where(grey[..., None] > 10, grey[..., None] * YELLOW, 128), grey > 10


@pytest.mark.parametrize("change", [loose, blur])
@pytest.mark.parametrize("window", [np.s_[:, :], np.s_[60:-60, 60:-60]], ids=["whole", "cut by the frame"])
def test_the_body_is_found_on_busy_ground_and_through_blur(change, window):
    """Ground that happens to have the skin's colour stays with it, but no skin is lost."""
    overlaps = []
    for seed in range(5):
        image, body = (part[window] for part in change(*yellow_animal(seed), np.random.default_rng(seed)))
        found = find_body(picture_of(image))
        assert found[body].mean() > 0.85
        overlaps.append((found & body).sum() / (found | body).sum())
    assert np.median(overlaps) > 0.85


@pytest.mark.parametrize("seed", range(4))
def test_a_close_crop_of_skin_is_used_whole(seed):
    grey = belly(seed, np.random.default_rng(seed))[..., None]
    assert find_body(picture_of(grey * YELLOW)).all() and find_body(picture_of((255 - grey) * YELLOW)).all()


def test_an_outline_is_trimmed_but_not_the_frame_and_never_to_nothing():
    assert without_edge(np.pad(np.ones((100, 100), bool), [(0, 0), (5, 5)]), 0.03).sum() == 100 * 94
    assert without_edge(np.pad(np.ones((1, 9000), bool), 1), 0.03).sum() == 9000


def test_glare_is_filled_in():
    clean = (180 - 150 * skin(0))[..., None] * YELLOW
    flecks = ndimage.binary_dilation(np.random.default_rng(0).random(clean.shape[:2]) < 0.006)
    colours = picture_of(np.where(flecks[..., None], 255, clean)).levels[0]
    before, after = (
        np.corrcoef(grey.ravel(), skin(0).ravel())[0, 1]
        for grey in (colours[0], without_glare(colours, np.ones_like(flecks), 1.0))
    )
    assert before > -0.85 and after < -0.95


@pytest.mark.parametrize("ground", [(30, 30, 35), (120, 70, 30), (20, 60, 110)], ids=["black", "brown", "blue"])
def test_white_spots_on_mottled_skin_are_no_glare(ground):
    spots, rng = np.clip(3 * skin(0) - 2, 0, 1)[..., None], np.random.default_rng(0)
    shading = (np.linspace(0.7, 1.1, len(spots))[:, None] * (1 - 0.15 * skin(1)))[..., None]
    image = shading * (np.array(ground) * (1 - spots) + 230 * spots) + rng.normal(0, 3, (*spots.shape[:2], 3))
    colours = picture_of(image).levels[0]
    np.testing.assert_array_equal(without_glare(colours, np.ones(spots.shape[:2], bool), 1.0), colours[0])
