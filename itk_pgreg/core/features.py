"""What is compared between images: local structure, free of exposure and contrast."""

import numpy as np

from itk_pgreg.core.filters import gradient, smooth
from itk_pgreg.core.jit import kernel

# In pixels of the view. Wider bands let an object's outline outweigh its inner structure.
INNER, OUTER, ENERGY = 0.5, 1.25, 1.8
PATCH_BAND, PATCH_ENERGY = (0.84, 1.62), 2.16
"""Patches are sampled at every second pixel, so their band is wider, or it would alias."""
SLOPE = 2.4
FLOOR = 0.3


@kernel
def _energy(channels: np.ndarray, energy: np.ndarray) -> None:
    energy[:] = 0
    for channel in range(len(channels)):
        for i in range(len(energy)):
            energy[i] += channels[channel, i] * channels[channel, i]


@kernel
def _divide(channels: np.ndarray, energy: np.ndarray, floor: float, inside: np.ndarray) -> None:
    for i in range(len(energy)):
        energy[i] = inside[i] / np.sqrt(energy[i] + floor)
    for channel in range(len(channels)):
        for i in range(len(energy)):
            channels[channel, i] *= energy[i]


def energy_of(channels: np.ndarray) -> np.ndarray:
    """The sum of squares over channels, as a one-channel image."""
    energy = np.empty((1, *channels.shape[1:]), np.float32)
    _energy(channels.reshape(len(channels), -1), energy.ravel())
    return energy


def normalise(channels: np.ndarray, inside: np.ndarray, sigma: float, floor: float) -> np.ndarray:
    """Divide in place by the local energy. Structure under `floor` times the typical amplitude fades out."""
    energy = smooth(energy_of(channels), sigma).ravel()
    some = slice(None, None, 1 + 2 * (energy.size // 8000))
    typical = np.sqrt(energy[some]) @ inside.ravel()[some] / max(inside.ravel()[some].sum(), 1)
    _divide(channels.reshape(len(channels), -1), energy, np.float32((floor * typical) ** 2 + 1e-12), inside.ravel())
    return channels


def describe(values: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """A view band-passed and divided by its local energy, and zero outside the image."""
    return normalise(_band(values, INNER, OUTER), inside, ENERGY, FLOOR)


def describe_for_patches(values: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Like `describe`, with the grey band's slopes as further channels, which make a patch more distinctive."""
    band = _band(values, *PATCH_BAND)
    slopes = np.float32(SLOPE) * gradient(band[:1])[:, 0]
    return normalise(np.concatenate([band, slopes]), inside, PATCH_ENERGY, FLOOR)


def _band(values: np.ndarray, inner: float, outer: float) -> np.ndarray:
    fine = smooth(values, inner)
    return fine - smooth(fine, outer)
