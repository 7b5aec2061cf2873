"""Known warps, and the paper's figures 1 and 5."""

import numpy as np
import pytest
from scipy import fft, ndimage

import itk_pgreg
from itk_pgreg.cascade.alignment import pair_of
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.transforms.folds import smallest_jacobians
from itk_pgreg.transforms.warp import Warp

Y, X = np.indices((128, 128)) - 63.5


def box(y, x, height, width):
    return np.clip(height - np.abs(y), 0, 1) * np.clip(width - np.abs(x), 0, 1)


def cross(y, x):
    return np.maximum(box(y, x, 10, 34), box(y, x, 34, 10))


def warped_texture(shape, longest, seed):
    rng = np.random.default_rng(seed)
    template = ndimage.gaussian_filter(rng.normal(size=shape), 2)
    field = np.array([ndimage.gaussian_filter(rng.normal(size=shape), max(shape) / 7) for _ in shape])
    field *= longest / np.linalg.norm(field, axis=0).max()
    return template, ndimage.map_coordinates(template, np.indices(shape) + field, mode="nearest"), field


def mistake(found, field):
    shape = field.shape[1:]
    return np.linalg.norm(found.bands[-1].warp.field(shape) - np.indices(shape) - field, axis=0)


def is_free_of_folds(found):
    return all(smallest_jacobians(band.warp.displacement, band.warp.spacing).min() > 0 for band in found.bands)


def test_the_error_is_the_weighted_mean_square():
    rng = np.random.default_rng(0)
    template, target = (Picture.from_pixels(rng.random((3, 20, 30))) for _ in range(2))
    mask = rng.random((20, 30))
    error = pair_of(template, target, mask).view(Warp.from_affine(np.eye(3), (20, 30), 4.0)).error
    squares = ((template.levels[0] - target.levels[0]) ** 2).sum(0)
    assert error == pytest.approx(np.average(squares, weights=mask), rel=1e-4)


@pytest.mark.parametrize("method", ["cascade", "viscous"])
@pytest.mark.parametrize(("shape", "longest", "seed"), [((256, 256), 10, 0), ((90, 170), 6, 1), ((36, 44, 40), 3, 2)])
def test_a_smooth_warp_is_recovered(method, shape, longest, seed):
    template, target, field = warped_texture(shape, longest, seed)
    found = itk_pgreg.align(template, target, method=method)
    assert mistake(found, field).mean() < 0.5
    assert is_free_of_folds(found)


@pytest.mark.parametrize("method", ["cascade", "viscous"])
def test_a_rectangle_becomes_a_cross(method):
    found = itk_pgreg.align(box(Y, X, 18, 30), cross(Y, X), method=method)
    assert found.errors[-1] < 0.03 * found.errors[0]
    assert is_free_of_folds(found)
    if method == "cascade":  # no global deformation explains it
        assert found.bands[1].errors[-1] > 0.8 * found.errors[0]


def test_a_moved_and_turned_cross_needs_only_the_lowest_bands_but_viscous_alignment_uses_high_ones():
    turn = affine.rotation(0.4, 2)
    target = cross(*np.tensordot(turn, [Y - 8, X + 10], 1))
    cascade, viscous = (itk_pgreg.align(cross(Y, X), target, method=method) for method in ("cascade", "viscous"))
    assert cascade.bands[1].errors[-1] < 0.05 * cascade.errors[0]
    assert viscous.errors[-1] < 0.05 * viscous.errors[0]

    def high_share(found):
        """The share of the field's energy above two cycles, once it explains 95 % of the error."""
        warp = next(band.warp for band in found.bands if band.errors[-1] < 0.05 * found.errors[0])
        energy = fft.dctn(warp.field(X.shape) - np.indices(X.shape), axes=(1, 2), norm="ortho") ** 2
        return energy[:, np.hypot(*np.indices(X.shape)) / 2 > 2].sum() / energy.sum()

    assert high_share(viscous) > 10 * high_share(cascade)


def test_ring_0_only_translates():
    found = itk_pgreg.align(cross(Y, X), cross(Y - 7, X + 4), rings=0)
    assert np.abs(found.displacement(0) - np.array([-7, 4])[:, None, None]).max() < 0.1


def test_the_divergence_term_resists_a_change_of_area():
    def spread(divergence):
        found = itk_pgreg.align(
            box(Y, X, 20, 20), box(Y, X, 26, 20), method="viscous", divergence=divergence, iterations=2
        )
        dy, dx = found.bands[0].warp.displacement
        return np.std(np.gradient(dy, axis=0) + np.gradient(dx, axis=1)) / np.std(np.gradient(dy))

    assert spread(50) < 0.7 * spread(0)


def test_unrelated_images_cause_no_folds():
    template, target = (warped_texture((80, 80), 1, seed)[0] for seed in (0, 1))
    assert is_free_of_folds(itk_pgreg.align(template, target))


def test_an_image_stays_on_itself():
    found = itk_pgreg.align(cross(Y, X), cross(Y, X))
    assert np.abs(found.bands[-1].warp.displacement).max() < 1e-3


def test_a_mask_hides_what_would_mislead():
    template, target, field = warped_texture((128, 128), 5, 3)
    target[:, 80:] = np.roll(template, 6, 0)[:, 80:]
    masked = mistake(itk_pgreg.align(template, target, mask=X < 12, rings=3), field)
    unmasked = mistake(itk_pgreg.align(template, target, rings=3), field)
    assert masked[:, 50:76].mean() < min(0.4, 0.6 * unmasked[:, 50:76].mean())


def test_a_change_of_exposure_is_not_taken_for_a_change_of_shape():
    template, target, field = warped_texture((128, 128), 5, 4)
    template[:4, :30] = 3 * template.min()  # a label, which sets the range of one image only
    assert np.median(mistake(itk_pgreg.align(template, target), field)) < 0.4
