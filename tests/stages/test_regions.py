import numpy as np
import pytest
from scipy import ndimage

from itk_pgreg.imaging.regions import main_regions, opened, with_cut_holes


@pytest.mark.parametrize("shape", [(40, 50), (15, 18, 20)])
@pytest.mark.parametrize("seed", range(3))
def test_regions_match_scipy(shape, seed):
    mask = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1) > -0.03
    np.testing.assert_array_equal(opened(mask), ndimage.binary_opening(mask))
    labels = ndimage.label(mask)[0]
    sizes = np.bincount(labels[mask])
    np.testing.assert_array_equal(main_regions(mask), ndimage.binary_fill_holes((sizes >= sizes.max() / 4)[labels]))


def test_a_hole_that_the_film_cuts_open_is_filled_and_the_ground_between_two_fingers_is_not():
    film, mask = np.zeros((2, 40, 60), bool)
    film[2:-2, 5:-2] = mask[8:30, 3:50] = True
    mask[14:24, :20] = mask[14:24, 35:] = False
    filled = mask.copy()
    filled[14:24, 5:20] = True
    np.testing.assert_array_equal(with_cut_holes(mask, film), filled)
