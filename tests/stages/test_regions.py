import numpy as np
import pytest

from itk_pgreg.foreground.outline import outline
from itk_pgreg.imaging.regions import main_regions, with_cut_holes


@pytest.mark.parametrize("dimension", [2, 3])
def test_large_regions_are_kept_and_filled_and_a_speck_on_a_corner_is_not(dimension):
    def box(low, high):
        mask = np.zeros((30,) * dimension, bool)
        mask[(slice(low, high),) * dimension] = True
        return mask

    kept = box(0, 12) | box(20, 30)
    np.testing.assert_array_equal(main_regions(kept & ~box(3, 6) | box(12, 15)), kept)
    assert not main_regions(box(0, 0)).any()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("channels", [1, 3])
def test_an_outline_is_found_in_an_image_of_two_colours_and_none_in_a_flat_one(channels):
    disc = np.linalg.norm(np.indices((90, 90)) - 45, axis=0) < 25
    image = np.repeat(disc[None], channels, 0).astype(np.float32)
    found = outline(image)
    assert found[disc].all() and found.sum() < 1.3 * disc.sum()
    assert not outline(0 * image).any()


def test_a_hole_that_the_film_cuts_open_is_filled_and_the_ground_between_two_fingers_is_not():
    film, mask = np.zeros((2, 40, 60), bool)
    film[2:-2, 5:-2] = mask[8:30, 3:50] = True
    mask[14:24, :20] = mask[14:24, 35:] = False
    filled = mask.copy()
    filled[14:24, 5:20] = True
    np.testing.assert_array_equal(with_cut_holes(mask, film), filled)
