"""What is compared between images: local structure, free of exposure and contrast."""

import numpy as np

from itk_pgreg.core.filters import as_volumes, gaussian, gradient, smooth_into
from itk_pgreg.core.jit import kernel
from itk_pgreg.core.lanes import LANES, filled, load, store

# In pixels of the view. Wider bands let an object's outline outweigh its inner structure.
INNER, OUTER, ENERGY = 0.5, 1.25, 1.8
PATCH_BAND, PATCH_ENERGY = (0.84, 1.62), 2.16
"""Patches are sampled at every second pixel, so their band is wider, or it would alias."""
SLOPE = 2.4
FLOOR = 0.3


@kernel
def _energy(channels: np.ndarray, energy: np.ndarray) -> None:
    count = energy.size
    for i in range(0, count, LANES):
        power = filled(0)
        for at in range(i, channels.size, count):
            value = load(channels, at, count - i)
            power += value * value
        store(energy, i, count - i, power)


@kernel
def _normalise(channels: np.ndarray, inside: np.ndarray, weights: np.ndarray, floor: float, sparse: bool) -> None:
    raw, smoothed = np.empty_like(channels[:1]), np.empty_like(channels[:1])
    _energy(channels, raw)
    smooth_into(raw, weights, np.intp(1), smoothed)
    energy, count, amount, area = smoothed.reshape(-1), smoothed.size, 0.0, 0.0
    for i in range(0, count, 1 + 2 * (count // 8000)):
        amount, area = amount + (energy[i] if sparse else np.sqrt(energy[i])) * inside[i], area + inside[i]
    typical = amount / max(area, 1.0)
    least = np.float32(floor * floor * (typical if sparse else typical * typical) + 1e-12)
    for i in range(count):
        energy[i] = inside[i] / np.sqrt(energy[i] + least)
    for first in range(0, channels.size, count):
        for i in range(0, count, LANES):
            store(channels, first + i, count - i, load(channels, first + i, count - i) * load(energy, i, count - i))


@kernel
def _subtract_blur(values: np.ndarray, inner: np.ndarray, outer: np.ndarray, band: np.ndarray) -> None:
    blurred, count = np.empty_like(band), band.size
    smooth_into(values, inner, np.intp(1), band)
    smooth_into(band, outer, np.intp(1), blurred)
    for i in range(0, count, LANES):
        store(band, i, count - i, load(band, i, count - i) - load(blurred, i, count - i))


def energy_of(channels: np.ndarray) -> np.ndarray:
    """The sum of squares over channels, as a one-channel image."""
    energy = np.empty((1, *channels.shape[1:]), np.float32)
    _energy(as_volumes(channels), as_volumes(energy))
    return energy


def normalise(channels: np.ndarray, inside: np.ndarray, sigma: float, floor: float, sparse: bool = False) -> np.ndarray:
    """Divide in place by the local energy. Structure under `floor` times the typical amplitude fades out.

    That is the mean amplitude, or the root mean square if the object may be `sparse`. In a volume that is mostly
    empty, the mean is the noise's.
    """
    _normalise(as_volumes(channels), inside.ravel(), gaussian(sigma), floor, sparse)
    return channels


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
