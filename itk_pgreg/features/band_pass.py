"""What is compared between images: local structure, free of exposure and contrast."""

import numpy as np

from itk_pgreg.compute.jit import kernel
from itk_pgreg.compute.simd import LANES, load, store
from itk_pgreg.imaging.contrast import normalise
from itk_pgreg.imaging.filters import as_volumes, gaussian, gradient, smooth_into

# In pixels of the view. Wider bands let an object's outline outweigh its inner structure.
INNER, OUTER, ENERGY = 0.5, 1.25, 1.8
PATCH_BAND, PATCH_ENERGY = (0.84, 1.62), 2.16
"""Patches are sampled at every second pixel, so their band is wider, or it would alias."""
SLOPE = 2.4
FLOOR = 0.3


@kernel
def _subtract_blur(values: np.ndarray, inner: np.ndarray, outer: np.ndarray, band: np.ndarray) -> None:
    blurred, count = np.empty_like(band), band.size
    smooth_into(values, inner, np.intp(1), band)
    smooth_into(band, outer, np.intp(1), blurred)
    for i in range(0, count, LANES):
        store(band, i, count - i, load(band, i, count - i) - load(blurred, i, count - i))


def describe(values: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """A view band-passed and divided by its local energy, and zero outside the image."""
    return normalise(_band(values, INNER, OUTER), inside, ENERGY, FLOOR, inside.ndim == 3)


def describe_for_patches(values: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Like `describe`, with the grey band's slopes as further channels, which make a patch more distinctive."""
    band = _band(values, *PATCH_BAND)
    slopes = np.float32(SLOPE) * gradient(band[:1])[:, 0]
    return normalise(np.concatenate([band, slopes]), inside, PATCH_ENERGY, FLOOR, inside.ndim == 3)


def _band(values: np.ndarray, inner: float, outer: float) -> np.ndarray:
    band = np.empty(values.shape, np.float32)
    _subtract_blur(as_volumes(values), gaussian(inner), gaussian(outer), as_volumes(band))
    return band
